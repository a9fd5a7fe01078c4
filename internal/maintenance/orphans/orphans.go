// Package orphans implements orphan-cleanup. It deletes old files under a table's location that the table does not
// refer to. It refuses if such a file might belong to another table, or be one of this table's under another path.
package orphans

import (
	"context"
	"fmt"
	"strings"
	"time"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const (
	olderThan      = ownership.OlderThan
	allowRecent    = "unsafe-allow-recent"
	maxDeleteRatio = "max-delete-ratio"

	// safeAge is longer than any write should take from its first file to its commit.
	safeAge = 24 * time.Hour
	// ratioFloor exempts tables with at most this many files from max-delete-ratio, because one failed write can be
	// most of a small table.
	ratioFloor = 1000
)

// Name is the type's.
const Name = "orphan-cleanup"

type cleanup struct{ owners *ownership.Index }

// New returns the type. It asks owners which files other tables use.
func New(owners *ownership.Index) maintenance.Type[*table.Table] { return cleanup{owners} }

func (cleanup) Spec() policy.Spec {
	options := []policy.Option{
		{Key: olderThan, Kind: policy.Duration, Default: (3 * units.Day).String(),
			Doc: "Files younger than this are kept, since a write may be about to commit them."},
		{Key: allowRecent, Kind: policy.Bool, Default: "false", Doc: "Allow an older-than under 24h. This is unsafe because it can delete the files of a write that has not committed yet."},
		{Key: maxDeleteRatio, Kind: policy.Ratio, Default: "0.5",
			Doc: "If more than this share of a table's files look like orphans, none is deleted. It applies only to tables with over 1,000 files."},
		ownership.IgnoreOption(), gc.TrashOption(),
	}
	return policy.Spec{
		Name: Name, Doc: "Deletes old files under the table's location that the table's metadata does not refer to.",
		Order: 40, Options: append(options, gc.CheckpointOptions()...), Check: checkAge,
	}
}

func checkAge(options policy.Options) (string, error) {
	if options.Has(olderThan) && options.Duration(olderThan) < safeAge && !options.Bool(allowRecent) {
		return olderThan, fmt.Errorf("%s is under 24h, which could delete files that are still being written; raise it, or set %s: true",
			units.FormatDuration(options.Duration(olderThan)), allowRecent)
	}
	return "", nil
}

// Recommend lists the table's folder every time, because orphans appear and grow old without any commit. It ignores an
// earlier run's unfinished plan, because the listing finds those files again.
func (c cleanup) Recommend(ctx context.Context, in maintenance.Input[*table.Table]) (rec maintenance.Recommendation[*table.Table], err error) {
	if key, err := checkAge(in.Options.Options); err != nil {
		return rec, outcome.Refuse(outcome.CodeBadOption, "%s: %v", key, err)
	}
	s, err := newSurvey(in)
	if err != nil {
		return rec, err
	}
	if s.disposal, err = gc.NewDisposal(ctx, in, Name); err != nil {
		return rec, err
	}
	if err := s.run(ctx, c.owners, in); err != nil {
		return rec, err
	}
	p := &plan{table: s.table, left: s.left, Sweep: gc.Sweep{Disposal: s.disposal, Files: s.orphans, Live: s.live, Contents: true, Namesakes: s.copies}}
	// Other files may be unreferenced and old too, and yet be kept. The notes count those.
	text := fmt.Sprintf("%d of %s can be deleted as orphans older than %s", len(p.Files), units.Count(s.listed, "file"), units.FormatDuration(in.Options.Duration(olderThan)))
	code := outcome.CodeNoOrphans
	if len(p.Files) > 0 {
		rec.Action, rec.Files, rec.Bytes = p, int64(len(p.Files)), p.Bytes()
		code, text = outcome.CodeOrphans, text+", which frees "+units.FormatSize(rec.Bytes)
	}
	rec.Reason = outcome.Because(code, "%s", strings.Join(append([]string{text}, s.notes()...), "; "))
	p.Describe(&rec, p)
	return rec, nil
}

type plan struct {
	gc.Sweep
	table *table.Table
	// left is set if the survey itself held files back for a later run.
	left *outcome.Reason
}

func (p *plan) Work(ctx context.Context, job maintenance.Job) (maintenance.Result, error) {
	swept, err := p.Run(ctx, p.table, job)
	result := maintenance.Result{
		Summary: fmt.Sprintf("deleted %s (%s)", units.Count(swept.Files, "orphan file"), units.FormatSize(swept.Bytes)),
		Figures: map[string]int64{"filesDeleted": swept.Files, "bytesDeleted": swept.Bytes},
		Left:    swept.Left,
	}
	if swept.Spared > 0 {
		result.Summary += fmt.Sprintf("; kept %s that turned out to be in use", units.Count(swept.Spared, "planned file"))
	}
	if result.Left == nil {
		result.Left = p.left
	}
	p.Conclude(&result, swept)
	return result, err
}

func (p *plan) Validate(ctx context.Context, after *table.Table, _ maintenance.Result) error {
	return p.Sweep.Validate(ctx, after)
}
