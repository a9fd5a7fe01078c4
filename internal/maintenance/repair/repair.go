// Package repair mends what package verify finds. It drops rows only when it is told to.
package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/trash"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Its options, which are the command's flags.
const (
	Deep        = "deep"
	DropMissing = "drop-missing"
	DropDeletes = "unsafe-drop-deletes"
)

// maxRounds bounds how often the table is examined again. Each mend can bring to light what lay behind it, as a
// rebuilt list does its manifests.
const maxRounds = 8

// New returns the cure. It reaches the other catalogs through the pool, to look in their tables' trash.
func New(catalogs *catalog.Pool) maintenance.Type[*table.Table] { return repair{catalogs} }

type repair struct{ catalogs *catalog.Pool }

func (repair) Spec() policy.Spec {
	return policy.Spec{Name: maintenance.Repair, Options: []policy.Option{
		{Key: Deep, Kind: policy.Bool, Default: "true"}, {Key: DropMissing, Kind: policy.Bool}, {Key: DropDeletes, Kind: policy.Bool},
	}}
}

// session is one repair, over all of its rounds.
type session struct {
	options  policy.Options
	yield    func() bool
	finder   *trash.Finder
	examiner *verify.Examiner
	// table is the newest version seen, read through its own files, and plan the latest plan.
	table *table.Table
	plan  *plan
	// restored has the paths that have been put back.
	restored map[string]bool
}

func (r repair) Recommend(ctx context.Context, in maintenance.Input[*table.Table]) (rec maintenance.Recommendation[*table.Table], err error) {
	depth := verify.Suspects
	if in.Options.Bool(Deep) {
		depth = verify.Pages
	}
	s := &session{
		options: in.Options.Options, yield: in.Pass.Yield, table: in.Table, restored: map[string]bool{},
		finder: trash.NewFinder(in.Table.Files, ownTrash(in.Table), r.otherTrashes(in)), examiner: verify.NewExaminer(depth, in.Pass.Yield, in.Report),
	}
	s.examiner.Suspect = s.finder.StandsIn
	if s.plan, err = s.planFor(ctx, in.Table); err != nil {
		return rec, err
	}
	p := s.plan
	rec.Plan = p.describe()
	switch {
	case p.hasWork():
		rec.Action, rec.Reason = s, outcome.Because(outcome.CodeDamaged, "%s can be made", units.Count(len(p.mends), "repair"))
		if len(p.remains) > 0 {
			rec.Reason.Text += "; " + p.left().Text
		}
	case p.left() != nil:
		return rec, &outcome.Ending{Outcome: outcome.Refused, Reason: *p.left()}
	default:
		checked := p.report.Checked
		rec.Reason = outcome.Because(outcome.CodeSound, "no damage was found in %s, %s and %s",
			units.Count(checked.Snapshots, "snapshot"), units.Count(checked.Manifests, "manifest"), units.Count(checked.Files, "file"))
	}
	return rec, nil
}

// Work does one kind of thing in each round, and then examines the table again. So files are back before any list is
// written, and rows are dropped only from what is still missing after that.
func (s *session) Work(ctx context.Context, job maintenance.Job) (result maintenance.Result, err error) {
	result.Figures = map[string]int64{}
	var done []string
	defer func() {
		result.Summary = summarize(result.Figures)
		result.Plan = slices.Concat(done, s.plan.remains)
	}()
	for round := 0; s.plan.hasWork() && round < maxRounds; round++ {
		var mends []mend
		switch {
		case s.plan.has(restores):
			mends, err = s.restore(ctx, job)
		case s.plan.has(listInPlace):
			mends, err = s.restoreLists(ctx, job)
		default:
			mends, err = s.commit(ctx, job)
		}
		for _, m := range mends {
			done = append(done, m.text)
			for figure, n := range m.figures {
				result.Figures[figure] += n
			}
		}
		if err == nil {
			err = s.replan(ctx)
		}
		if err != nil {
			return result, err
		}
	}
	if result.Left = s.plan.left(); result.Left == nil && s.plan.hasWork() {
		result.Left = new(outcome.Because(outcome.CodeDamageRemains, "each repair showed more damage; run %s again", table.RepairCommand(s.table.Name)))
	}
	return result, nil
}

func (s *session) replan(ctx context.Context) error {
	current, err := s.table.Reload(ctx)
	if err != nil {
		return err
	}
	s.examiner.Forget()
	next, err := s.planFor(ctx, current)
	if err == nil {
		s.table, s.plan = current, next
	}
	return err
}

func (s *session) restore(ctx context.Context, job maintenance.Job) (mends []mend, err error) {
	// The examination may have used up the time, and what it found must not go to waste.
	job.Yield = func() bool { return false }
	restored, err := trash.Restore(ctx, s.plan.copies, job)
	if err != nil {
		return nil, err
	}
	for _, path := range restored.Lost {
		s.finder.Reject(path)
	}
	for _, m := range s.plan.of(restores) {
		if s.restored[m.path] = true; !slices.Contains(restored.Lost, m.path) {
			mends = append(mends, m)
		}
	}
	return mends, nil
}

// The figures of a result, and their words in its summary.
const (
	filesRestored    = "filesRestored"
	listsRebuilt     = "manifestListsRebuilt"
	manifestsRebuilt = "manifestsRebuilt"
	corrections      = "corrections"
	filesDropped     = "filesDropped"
	rowsDropped      = "rowsDropped"
	snapshotsRemoved = "snapshotsRemoved"
)

func summarize(figures map[string]int64) string {
	var parts []string
	for _, f := range []struct{ figure, verb, noun string }{
		{filesRestored, "put back", "file"}, {listsRebuilt, "rebuilt", "manifest list"}, {manifestsRebuilt, "rebuilt", "manifest"},
		{corrections, "made", "correction"}, {snapshotsRemoved, "removed", "snapshot"}, {filesDropped, "dropped", "lost file"},
	} {
		if n := figures[f.figure]; n > 0 {
			parts = append(parts, f.verb+" "+units.Count(n, f.noun))
		}
	}
	text := cmp.Or(strings.Join(parts, ", "), "changed nothing")
	if figures[filesDropped] > 0 {
		text += fmt.Sprintf("; %s went from the current snapshot", units.Count(figures[rowsDropped], "row"))
	}
	return text
}

// Validate looks once more at a table that should now be sound, through its own files and with nothing remembered.
func (s *session) Validate(ctx context.Context, after *table.Table, result maintenance.Result) error {
	if result.Left != nil {
		return nil
	}
	report, err := verify.Current(ctx, after.Through(after.Files), verify.Shallow, nil)
	if err != nil {
		return err
	}
	if damage := report.Damage(); len(damage) > 0 {
		return outcome.Refuse(outcome.CodeDamageRemains, "the table is still damaged: %s; run %s again", damage[0], table.RepairCommand(after.Name))
	}
	return nil
}
