package runner

import (
	"context"
	"slices"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/run"
)

// TrashContents is what a table's trash holds.
type TrashContents struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Bins have one step's files each, oldest first. Their Until allows for the table's present policies.
	Bins []*trash.Bin `json:"bins"`
	// Undone are the runs whose undo has stopped deletions.
	Undone []trash.Hold `json:"undone,omitempty"`
	// Error is set if the trash could not be listed.
	Error string `json:"error,omitempty"`
}

func trashOf(ctx context.Context, t *table.Table, steps []run.TaskStep) TrashContents {
	contents := TrashContents{Bins: []*trash.Bin{}}
	listed, err := trash.Of(ctx, t.Loaded)
	if err != nil {
		contents.Error = err.Error()
		return contents
	}
	for _, bin := range listed.Bins {
		if i := slices.IndexFunc(steps, func(s run.TaskStep) bool { return s.Type == bin.Type }); i >= 0 {
			bin.Until = gc.DueAt(bin, t.Name, gc.TrashPeriod(steps[i].Options))
		}
		contents.Files, contents.Bytes, contents.Bins = contents.Files+bin.Files, contents.Bytes+bin.Bytes, append(contents.Bins, bin)
	}
	contents.Undone = listed.Holds
	return contents
}
