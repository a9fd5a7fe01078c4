// Package orphans is the type orphan-cleanup. It deletes old files under a table's location that the table does
// not reach, and refuses wherever such a file might be someone else's, or the table's own under another name.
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
	// ratioFloor is the most files that a table may have and be too small for a share of them to mean much.
	ratioFloor = 1000
)

type cleanup struct{ owners *ownership.Index }

// New is the type.
func New(owners *ownership.Index) maintenance.Type[*table.Table] { return cleanup{owners} }

func (cleanup) Spec() policy.Spec {
	options := []policy.Option{
		{Key: olderThan, Kind: policy.Duration, Default: (3 * units.Day).String(),
			Doc: "Files younger than this are kept, since a write may be about to commit them."},
		{Key: allowRecent, Kind: policy.Bool, Default: "false", Doc: "Allow an older-than under 24h."},
		{Key: maxDeleteRatio, Kind: policy.Ratio, Default: "0.5",
			Doc: "Refuse to delete more than this share of the files of a table that has over 1,000."},
		ownership.IgnoreOption(),
	}
	return policy.Spec{
		Name: "orphan-cleanup", Doc: "Deletes old files under the table's location that nothing in the table names.",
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

// Recommend lists the table's folder every time: orphans come and age without a commit, so no answer holds.
// For the same reason it has no use for a stored plan, whose files it finds again.
func (c cleanup) Recommend(ctx context.Context, in maintenance.Input[*table.Table]) (rec maintenance.Recommendation[*table.Table], err error) {
	if key, err := checkAge(in.Options.Options); err != nil {
		return rec, outcome.Refuse(outcome.CodeBadOption, "%s: %v", key, err)
	}
	s, err := newSurvey(in)
	if err != nil {
		return rec, err
	}
	if err := s.run(ctx, c.owners, in); err != nil {
		return rec, err
	}
	p := &plan{table: s.table, left: s.left, Sweep: gc.Sweep{Files: s.orphans, Live: s.live, Contents: true, Namesakes: s.copies}}
	text := fmt.Sprintf("%d of %s are unreferenced and older than %s", len(p.Files), units.Count(s.listed, "file"), units.FormatDuration(in.Options.Duration(olderThan)))
	if len(p.Files) == 0 {
		rec.Reason = outcome.Because(outcome.CodeNoOrphans, "%s", strings.Join(append([]string{text}, s.notes()...), "; "))
		return rec, nil
	}
	rec.Action, rec.Files, rec.Bytes = p, int64(len(p.Files)), p.Bytes()
	text += " (" + units.FormatSize(rec.Bytes) + ")"
	rec.Reason = outcome.Because(outcome.CodeOrphans, "%s", strings.Join(append([]string{text}, s.notes()...), "; "))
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
		result.Summary += fmt.Sprintf("; kept %d that a new commit names", swept.Spared)
	}
	if result.Left == nil {
		result.Left = p.left
	}
	return result, err
}

func (p *plan) Validate(ctx context.Context, after *table.Table, _ maintenance.Result) error {
	return p.Sweep.Validate(ctx, after)
}
