package compaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// smallDeletes is 75% of Iceberg's default target for a delete file.
const smallDeletes = 48 << 20

// withDeleteMerges extends a recommendation to merge the position deletes that have piled up on data files which are
// not worth rewriting, if the executor can do that. Only format 2 needs it, because in format 3 a data file has at most
// one deletion vector.
func withDeleteMerges(in input, p *plan, r recommendation) (recommendation, error) {
	if !in.Executor.Can(engine.MergeDeletes) || p.table.Metadata.Version() != 2 {
		return r, nil
	}
	rewritten := map[*table.Entry]bool{}
	for _, g := range p.groups {
		for _, f := range g.files {
			rewritten[f.Entry] = true
		}
	}
	m := &merging{plan: p, first: r.Action, piles: map[partitionKey]bool{}}
	var files int64
	for _, partition := range p.partitions {
		pile := p.pile(partition, p.settings, rewritten)
		if cool := partition.written.Add(p.settings.quiet); len(pile) > 0 && p.settings.quiet > 0 && cool.After(in.Now) {
			if r.Revisit.IsZero() || cool.Before(r.Revisit) {
				r.Revisit, r.ValidUntil = cool, cool
			}
		} else if len(pile) > 0 {
			m.piles[partitionKey{partition.spec.ID, partition.tuple}] = true
			files, r.Bytes = files+int64(len(pile)), r.Bytes+engine.Group{Inputs: pile}.Bytes()
		}
	}
	if files == 0 {
		return r, nil
	}
	why := outcome.Because(outcome.CodeSmallDeletes, "picked %d of %s to merge (small position deletes)", files, units.Count(len(p.deletes.All()), "delete file"))
	if r.Action != nil {
		why = outcome.Because(r.Reason.Code, "%s; %s", r.Reason.Text, why.Text)
	}
	r.Action, r.Check, r.Reason, r.Files, r.ValidUntil = m, m.check, why, r.Files+files, time.Time{}
	return r, nil
}

// pile returns the position delete files to merge in a partition. They are the small ones of each data file that has at
// least min-input-files of them, and is not in except.
func (v *survey) pile(p *partition, s settings, except map[*table.Entry]bool) (pile []*table.Entry) {
	enough, seen := max(2, s.minInputs), map[*table.Entry]bool{}
	for _, f := range p.files {
		if f.deleteFiles < enough || except[f.Entry] {
			continue
		}
		small := slices.DeleteFunc(slices.Clone(v.deletes.For(f.Entry)), func(d *table.Entry) bool {
			return d.Content != manifest.PositionDeletes || d.Size >= smallDeletes || !mayApply(d, f.Entry) ||
				d.SpecID != f.SpecID || d.Partition != f.Partition || native.Readable(d) != nil
		})
		for _, d := range small {
			if len(small) >= enough && !seen[d] {
				seen[d], pile = true, append(pile, d)
			}
		}
	}
	return pile
}

// merging is the Action that merges position deletes. It first carries out the rewrite of data files, if there is one.
type merging struct {
	plan  *plan
	first maintenance.Action[*table.Table]
	piles map[partitionKey]bool
	// firstResult is what the rewrite of data files did. The other fields count only the merges of delete files.
	firstResult maintenance.Result
	snapshots   []int64
	in, out     int64
}

func (m *merging) check(executor engine.Executor) error {
	if len(m.plan.groups) > 0 {
		if err := m.plan.check(executor); err != nil {
			return err
		}
	}
	return executor.Check(m.plan.table, engine.Plan{Base: m.plan.table.Location, Operation: engine.MergeDeletes})
}

// Work implements maintenance.Action.
func (m *merging) Work(ctx context.Context, job maintenance.Job) (result maintenance.Result, err error) {
	if m.first != nil {
		if m.firstResult, err = m.first.Work(ctx, job); err != nil || m.firstResult.Left != nil {
			return m.firstResult, err
		}
	}
	result = m.firstResult
	result.Left, err = m.merge(ctx, job)
	result.Snapshots = slices.Concat(result.Snapshots, m.snapshots)
	if result.Figures == nil {
		result.Figures = map[string]int64{}
	} else {
		result.Summary += "; "
	}
	result.Summary += fmt.Sprintf("merged %s into %d", units.Count(m.in, "position delete file"), m.out)
	result.Figures["deleteFilesRewritten"], result.Figures["deleteFilesWritten"] = m.in, m.out
	return result, err
}

// merge reads the table again, because the rewrite of data files has dropped some delete files. Each commit has as many
// partitions as the executor works on at once.
func (m *merging) merge(ctx context.Context, job maintenance.Job) (left *outcome.Reason, err error) {
	t, err := m.plan.table.Reload(ctx)
	if err != nil {
		return nil, err
	}
	// Spark drops the deletes of any data file that it is not shown, so `where` must not hide any from it.
	s := m.plan.settings
	s.where = nil
	v, err := newSurvey(ctx, t, s, m.piles)
	if err != nil {
		return nil, err
	}
	rewrite := engine.Plan{Base: t.Location, Operation: engine.MergeDeletes}
	for _, p := range v.partitions {
		g := engine.Group{SpecID: p.spec.ID, Partition: p.tuple, Deletes: v.pile(p, s, nil)}
		for _, f := range p.files {
			g.Inputs = append(g.Inputs, f.Entry)
		}
		if len(g.Deletes) > 0 {
			rewrite.Groups = append(rewrite.Groups, g)
		}
	}
	writer, err := job.Executor.Start(t, rewrite, job.Access)
	if err != nil {
		return nil, err
	}
	var failure error
	for batch := range slices.Chunk(rewrite.Groups, job.Executor.Capabilities().Parallel) {
		if job.Yield() {
			return new(outcome.Because(outcome.CodeDeadline, "the run reached its time limit with position deletes still to merge; a later run continues")), failure
		}
		groups := make([]table.Group, len(batch))
		var tasks errgroup.Group
		for i, g := range batch {
			tasks.Go(func() error {
				result, err := writer.Write(ctx, g, func(int64, int64) {})
				if err == nil {
					groups[i] = table.Group{Inputs: g.Deletes, Outputs: result.Files}
				}
				return err
			})
		}
		failure = cmp.Or(failure, tasks.Wait())
		groups = slices.DeleteFunc(groups, func(g table.Group) bool { return len(g.Inputs) == 0 })
		conflict, err := m.commit(ctx, job, t, groups)
		if left = cmp.Or(left, conflict); err != nil {
			return left, err
		}
	}
	if m.in == 0 && m.first == nil && left == nil {
		left = new(outcome.Because(outcome.CodeConflict, "other writers changed the delete files first, and left nothing to merge"))
	}
	return left, failure
}

func (m *merging) commit(ctx context.Context, job maintenance.Job, t *table.Table, groups []table.Group) (conflict *outcome.Reason, err error) {
	if len(groups) == 0 {
		return nil, nil
	}
	replaced, err := t.Replace(ctx, job.CommitOptions(), groups, native.ReadPaths)
	storage.Discard(ctx, t.Files, replaced.Discard)
	if replaced.SnapshotID != 0 {
		m.snapshots = append(m.snapshots, replaced.SnapshotID)
	}
	for i, g := range groups {
		if why, lost := replaced.Conflicts[i]; lost {
			conflict = new(outcome.Because(outcome.CodeConflict, "a merge of position deletes was not committed, because %s", why))
		} else if replaced.SnapshotID != 0 {
			m.in, m.out = m.in+int64(len(g.Inputs)), m.out+int64(len(g.Outputs))
		}
	}
	return conflict, err
}

// Validate implements maintenance.Action. Merging delete files must not change the number of records.
func (m *merging) Validate(ctx context.Context, after *table.Table, _ maintenance.Result) error {
	if m.first != nil {
		if err := m.first.Validate(ctx, after, m.firstResult); err != nil {
			return err
		}
	}
	for _, id := range m.snapshots {
		parent, ours, err := after.Compare(ctx, id)
		if errors.Is(err, table.ErrExpired) {
			continue
		} else if err != nil {
			return err
		}
		if ours.Records != parent.Records {
			return outcome.Fail(outcome.CodeRecordsMissing, "snapshot %d merged only delete files, but has %s than its parent; %s",
				id, fewerOrMore(parent.Records-ours.Records, "record"), maintenance.RollBackAdvice(after, id))
		}
	}
	return nil
}
