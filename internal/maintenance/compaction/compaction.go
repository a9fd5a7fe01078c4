// Package compaction rewrites a table's small, oversized and heavily deleted data files, or keeps them in sorted runs.
//
// A survey reads the manifests into partitions, a pure planner picks groups of files from those, an executor
// writes each group, and the groups are committed in batches as they finish. The deletes of the files that stay are
// restated: each file gets one vector or position delete file, in place of equality deletes and piles of others.
package compaction

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Type implements maintenance.Type for compaction.
type Type struct{}

// Name is the type's.
const Name = "compaction"

// New returns the type.
func New() maintenance.Type[*table.Table] { return Type{} }

type (
	input          = maintenance.Input[*table.Table]
	recommendation = maintenance.Recommendation[*table.Table]
)

// plan is the groups to rewrite in one version of a table.
type plan struct {
	*survey
	settings settings
	groups   []group
	// due are the partitions whose deleted rows are to be found, and restated for the files that are not rewritten.
	due []*partition
	// found has those rows while the plan is carried out.
	found *found
	// narrowed is set if the survey passed over files because their partitions have not changed.
	narrowed bool
	// now is when it was made.
	now time.Time
	// limit, unless 0, is the most bytes to rewrite, and spent is what earlier rounds have. deferred and waiting are as in choice.
	limit, spent, deferred int64
	waiting                []*partition
	// sliced is set when the limit is the worker's and not the policy's. The step then ends as partial, so that another
	// run takes the rest at once.
	sliced bool
	// removed and fewer are what Validate expects of each snapshot that Work commits: the number of deleted rows that
	// it left out, and how many fewer data files it has than its parent.
	removed, fewer map[int64]int64
}

// Recommend implements maintenance.Type.
func (Type) Recommend(ctx context.Context, in input) (recommendation, error) {
	branch := branchOf(in.Options.Options)
	if in.Table = in.Table.OnBranch(branch); in.Table.Head() == nil && branch != icetable.MainBranch {
		return recommendation{Reason: outcome.Because(outcome.CodeNoBranch, "the table has no branch named %q", branch), ValidUntil: maintenance.Forever}, nil
	}
	s, err := settingsOf(in, in.Table.Metadata)
	if err != nil {
		return recommendation{}, err
	}
	r, err := recommendRevival(ctx, in, s)
	if err == nil && r.Action == nil {
		r, err = recommend(ctx, in, s)
	}
	if err != nil || r.Action == nil {
		return r, err
	}
	why, until := in.Table.Unpublished(in.Now)
	if until.IsZero() && in.Trigger != run.Manual {
		why, until = mergesUnderWay(in.Table, s, in.Now)
	}
	if !until.IsZero() {
		return maintenance.Postpone[*table.Table](why, until), nil
	}
	return r, nil
}

func recommend(ctx context.Context, in input, s settings) (recommendation, error) {
	changed, wake, err := changedPartitions(ctx, in)
	if err != nil {
		return recommendation{}, err
	}
	found, err := newSurvey(ctx, in.Table, s, changed)
	if err != nil {
		return recommendation{}, err
	}
	p := &plan{survey: found, settings: s, limit: s.maxBytes, now: in.Now, narrowed: changed != nil && found.unseen > 0}
	if in.MaxBytes > 0 && (p.limit == 0 || in.MaxBytes < p.limit) {
		p.limit, p.sliced = in.MaxBytes, true
	}
	r, err := p.recommend(ctx, in, wake)
	if err != nil {
		return recommendation{}, err
	}
	return p.withRestating(r), nil
}

// recommend takes the time, unless zero, at which the partitions that were not surveyed will have work.
func (p *plan) recommend(ctx context.Context, in input, wake time.Time) (recommendation, error) {
	c := choose(p.partitions, p.settings, in.Now, p.limit, 0)
	if len(c.groups) == 0 && c.deferred > 0 && p.sliced {
		// No group fits in the worker's limit, so obeying that limit would never make progress.
		c = choose(p.partitions, p.settings, in.Now, p.settings.maxBytes, 0)
		p.limit, p.sliced = p.settings.maxBytes, false
	}
	if !wake.IsZero() && (c.wake.IsZero() || wake.Before(c.wake)) {
		c.wake = wake
	}
	r := recommendation{Revisit: c.revisit, Wake: c.wake, Backlog: c.deferred > 0, Bookmark: p.bookmark(in, c)}
	if p.take(c); len(p.groups) > 0 {
		r.Action, r.Check, r.Reason = p, p.check, p.reason(c)
		if r.Files, r.Bytes = c.totals(); p.settings.sorts() {
			// Later rounds go on with the merges that this one begins.
			r.Bytes = min(r.Bytes+c.deferred, cmp.Or(p.limit, mostSize))
		}
		return r, p.checkSpecs()
	}
	if len(p.due) > 0 {
		return r, p.checkSpecs()
	}
	dead, err := p.table.DeadDeletes(ctx, native.ReadPaths)
	if err != nil {
		return r, err
	}
	if len(dead) > 0 {
		r.Action, r.Files = p, int64(len(dead))
		r.Reason = outcome.Because(outcome.CodeDeadDeletes, "%d of %s no longer %s to any data file",
			len(dead), units.Count(len(p.deletes.All()), "delete file"), units.Plural(len(dead), "applies", "apply"))
		return r, nil
	}
	r.Reason, r.ValidUntil = p.whyNot(c), cmp.Or(c.revisit, c.wake, maintenance.Forever)
	return r, nil
}

func (p *plan) take(c choice) {
	p.groups, p.deferred, p.waiting, p.due = c.groups, c.deferred, c.waiting, p.withGlobal(c.due)
}

// rewrite is the plan as an executor takes it.
func (p *plan) rewrite() engine.Plan {
	s := p.settings
	rewrite := engine.Plan{Base: p.table.Location, Operation: engine.Operation(s.order.strategy), Sizes: s.sizes, Reencode: s.reencode, Order: s.order.planned()}
	rewrite.Interim = s.tiered
	for _, g := range p.groups {
		rewrite.Groups = append(rewrite.Groups, p.inputs(g))
	}
	return rewrite
}

func (p *plan) check(executor engine.Executor) error { return executor.Check(p.table, p.rewrite()) }

// checkSpecs refuses groups whose outputs no manifest could list.
func (p *plan) checkSpecs() error {
	written := map[int]bool{}
	for _, partition := range p.due {
		written[partition.spec.ID] = true
	}
	for _, g := range p.groups {
		if written[g.partition.spec.ID] = true; g.moves() {
			written[*g.sorting.IntoSpec] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(written)) {
		spec, err := p.table.Spec(id)
		if err != nil {
			return err
		}
		if err := spec.Writable(); err != nil {
			return outcome.Refuse(outcome.CodeUnwritableSpec, "icetender cannot write manifests for the new files: %v", err)
		}
	}
	return nil
}
