package compaction

import (
	"context"
	"errors"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/outcome"
)

// Validate implements maintenance.Action. It reads our snapshots back, and counts them against their parents.
func (p *plan) Validate(ctx context.Context, after *table.Table, result maintenance.Result) error {
	var odd error
	for _, id := range result.Snapshots {
		parent, ours, err := after.Compare(ctx, id)
		if errors.Is(err, table.ErrExpired) {
			continue
		} else if err != nil {
			return err
		}
		if lost := parent.Records - ours.Records; lost != p.removed[id] {
			return outcome.Fail(outcome.CodeRecordsMissing, "snapshot %d has %d fewer records than its parent, where %d were deleted rows: roll back to its parent",
				id, lost, p.removed[id])
		}
		if fewer := parent.DataFiles - ours.DataFiles; fewer != p.fewer[id] {
			odd = outcome.Fail(outcome.CodeRewriteCheckFailed, "snapshot %d has %d fewer data files than its parent, and should have %d fewer", id, fewer, p.fewer[id])
		}
	}
	return odd
}
