package compaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// commitOptions have a snapshot say that the table had no lost deletes left at the given version.
func commitOptions(job maintenance.Job, checked *table.Table) table.CommitOptions {
	options := job.CommitOptions()
	options.Summary = maps.Collect(maps.All(options.Summary))
	if checked.Metadata.Version() > 1 {
		options.Summary[table.SummaryChecked] = strconv.FormatInt(checked.Metadata.LastSequenceNumber(), 10)
	}
	return options
}

// revival is the Action that puts a table's lost deletes back, and then compacts it as usual.
type revival struct {
	in       input
	settings settings
	lost     []*table.Entry
	then     maintenance.Action[*table.Table]
	rest     maintenance.Result
}

// recommendRevival has no Action unless the table has lost deletes.
func recommendRevival(ctx context.Context, in input, s settings) (r recommendation, err error) {
	lost, err := in.Table.LostDeletes(ctx)
	if err != nil || len(lost) == 0 {
		return r, err
	}
	why := "another engine's compaction left out deletes that icetender had restated while it was running, so deleted rows have come back"
	for _, e := range lost {
		if _, err := in.Table.Files.Stat(ctx, e.Path); errors.Is(err, fs.ErrNotExist) {
			return r, outcome.Fail(outcome.CodeLostDeletes, "%s; %s is needed to delete them again, so undo the expiry that removed it", why, e.Path)
		} else if err != nil {
			return r, err
		}
	}
	r.Action, r.Files = &revival{in: in, settings: s, lost: lost}, int64(len(lost))
	r.Reason = outcome.Because(outcome.CodeLostDeletes, "%s; %s must apply again. Let only one tool compact this table", why, units.Count(len(lost), "equality delete file"))
	return r, nil
}

// Work implements maintenance.Action.
func (v *revival) Work(ctx context.Context, job maintenance.Job) (maintenance.Result, error) {
	replaced, err := v.in.Table.Replace(ctx, commitOptions(job, v.in.Table), []table.Group{{Revived: v.lost}}, native.ReadPaths)
	if err != nil {
		return maintenance.Result{}, err
	} else if replaced.SnapshotID == 0 {
		return maintenance.Result{Left: new(outcome.Because(outcome.CodeConflict, "%s", replaced.Conflicts[0]))}, nil
	}
	v.in.Table = replaced.Table
	r, err := recommend(ctx, v.in, v.settings)
	if err == nil && r.Action != nil && (r.Check == nil || r.Check(job.Executor) == nil) {
		v.then = r.Action
		v.rest, err = r.Action.Work(ctx, job)
	}
	result := v.rest
	result.Snapshots = slices.Concat([]int64{replaced.SnapshotID}, result.Snapshots)
	result.Summary = strings.TrimSuffix(fmt.Sprintf("put %s back; %s", units.Count(len(v.lost), "equality delete file"), result.Summary), "; ")
	return result, err
}

// Validate implements maintenance.Action.
func (v *revival) Validate(ctx context.Context, after *table.Table, _ maintenance.Result) error {
	if v.then == nil {
		return nil
	}
	return v.then.Validate(ctx, after, v.rest)
}
