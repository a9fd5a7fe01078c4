// Package compaction rewrites a table's small, oversized and heavily deleted data files.
//
// A survey reads the manifests into partitions, a pure planner picks groups of files from those, an executor
// writes each group, and the groups are committed in batches as they finish.
package compaction

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Type is compaction, as the chain registers it.
type Type struct{}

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
	// order is nil for bin-packing.
	order *order
	// limit, unless 0, is the most to rewrite. deferred bytes did not fit.
	limit, deferred int64
	// sliced is set when the limit is the job's and not the policy's, so that the rest is due at once.
	sliced bool
	// removed is how many deleted rows each of Work's snapshots left out, and fewer how many data files it saved.
	removed, fewer map[int64]int64
}

// Recommend implements maintenance.Type.
func (Type) Recommend(ctx context.Context, in input) (recommendation, error) {
	s, err := settingsOf(in.Options.Options)
	if err != nil {
		return recommendation{}, err
	}
	s.tiered = in.Trigger == run.OnCommit
	r, err := recommend(ctx, in, s)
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
	found, err := newSurvey(ctx, in.Table, s, nil)
	if err != nil {
		return recommendation{}, err
	}
	p := &plan{survey: found, settings: s, limit: s.maxBytes}
	if in.MaxBytes > 0 && (p.limit == 0 || in.MaxBytes < p.limit) {
		p.limit, p.sliced = in.MaxBytes, true
	}
	if s.strategy != strategyBinpack {
		return recommendSort(in, p)
	}
	r, err := p.recommend(ctx, in)
	if err != nil {
		return recommendation{}, err
	}
	return withDeleteMerges(in, p, r)
}

func (p *plan) recommend(ctx context.Context, in input) (recommendation, error) {
	c := choose(p.partitions, p.settings, in.Now, p.limit)
	r := recommendation{Revisit: c.revisit}
	if len(c.groups) == 0 && c.deferred > 0 && p.sliced {
		// No group is small enough for a slice, so slicing would never make progress.
		c = choose(p.partitions, p.settings, in.Now, p.settings.maxBytes)
		p.limit, p.sliced = p.settings.maxBytes, false
	}
	p.groups, p.deferred = c.groups, c.deferred
	if len(p.groups) > 0 {
		r.Action, r.Check, r.Reason = p, p.check, p.reason(c)
		r.Files, r.Bytes = c.totals()
		return r, p.checkSpecs()
	}
	dead, err := p.table.DeadDeletes(ctx, native.ReadPaths)
	if err != nil {
		return r, err
	}
	if len(dead) > 0 {
		r.Action, r.Files = p, int64(len(dead))
		r.Reason = outcome.Because(outcome.CodeDeadDeletes, "%d of %d delete files apply to no data file", len(dead), len(p.deletes.All()))
		return r, nil
	}
	r.Reason, r.ValidUntil = p.whyNot(c), cmp.Or(c.revisit, maintenance.Forever)
	return r, nil
}

// rewrite is the plan as an executor takes it.
func (p *plan) rewrite() engine.Plan {
	rewrite := engine.Plan{Base: p.table.Location, Operation: engine.BinPack, Sizes: p.settings.sizes, Reencode: p.settings.reencode}
	if p.order != nil {
		rewrite.Operation, rewrite.Order = engine.Operation(p.order.strategy), p.order.planned()
	}
	for _, g := range p.groups {
		rewrite.Groups = append(rewrite.Groups, p.inputs(g))
	}
	return rewrite
}

func (p *plan) check(executor engine.Executor) error { return executor.Check(p.table, p.rewrite()) }

// checkSpecs refuses groups whose outputs no manifest could list.
func (p *plan) checkSpecs() error {
	for _, g := range p.groups {
		if err := g.partition.spec.Writable(); err != nil {
			return outcome.Refuse(outcome.CodeUnwritableSpec, "%v", err)
		}
	}
	return nil
}

func (p *plan) reason(c choice) outcome.Reason {
	s := p.settings
	var small, heavy, oversized int
	for _, g := range p.groups {
		for _, f := range g.files {
			switch {
			case s.deleteHeavy(f):
				heavy++
			case s.oversized(f):
				oversized++
			default:
				small++
			}
		}
	}
	var code string
	var parts []string
	add := func(n int, as, what string) {
		if n > 0 {
			code, parts = cmp.Or(code, as), append(parts, fmt.Sprintf("%d of %d files %s", n, p.dataFiles, what))
		}
	}
	add(small, outcome.CodeSmallFiles, "are under "+units.FormatSize(s.sizes.Min))
	add(heavy, outcome.CodeDeletedRows, "have enough deletes to be rewritten")
	add(oversized, outcome.CodeOversizedFiles, "are over "+units.FormatSize(s.sizes.Max))
	if c.hot > 0 {
		parts = append(parts, p.hotText(c))
	}
	if c.deferred > 0 {
		parts = append(parts, p.deferredText())
	}
	return outcome.Reason{Code: code, Text: strings.Join(parts, "; ")}
}

func (p *plan) hotText(c choice) string {
	return fmt.Sprintf("%d partitions were written to in the last %s, and the first is ready at %s",
		c.hot, units.FormatDuration(p.settings.quiet), c.revisit.UTC().Format(time.RFC3339))
}

func (p *plan) deferredText() string {
	return fmt.Sprintf("%s more is past this run's limit of %s", units.FormatSize(p.deferred), units.FormatSize(p.limit))
}

func (p *plan) whyNot(c choice) outcome.Reason {
	s := p.settings
	var small, most int
	for _, partition := range p.partitions {
		n := 0
		for _, f := range partition.files {
			if s.small(f) {
				n++
			}
		}
		small, most = small+n, max(most, n)
	}
	switch {
	case c.hot > 0:
		return outcome.Because(outcome.CodeHotPartitions, "%s", p.hotText(c))
	case c.deferred > 0:
		return outcome.Because(outcome.CodeOverLimit, "no part of the %s worth rewriting fits %s, %s", units.FormatSize(c.deferred), keyMaxBytes, units.FormatSize(p.limit))
	case p.matching == 0 && p.dataFiles > 0:
		return outcome.Because(outcome.CodeNoMatch, "0 of %d files can match where", p.dataFiles)
	case most < max(2, s.minInputs):
		return outcome.Because(outcome.CodeCompact, "%d of %d files are under %s; no partition has more than %d of the %d that a merge needs",
			small, p.dataFiles, units.FormatSize(s.sizes.Min), most, max(2, s.minInputs))
	case s.tiered:
		return outcome.Because(outcome.CodeCompact, "%d of %d files are under %s, but no %d in a partition are of similar size; a cron or manual run merges them",
			small, p.dataFiles, units.FormatSize(s.sizes.Min), s.minInputs)
	}
	return outcome.Because(outcome.CodeCompact, "%d of %d files are under %s, but merging them would not make fewer", small, p.dataFiles, units.FormatSize(s.sizes.Min))
}
