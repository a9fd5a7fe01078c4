// Package compaction rewrites a table's small, oversized and heavily deleted data files.
//
// A survey reads the manifests into partitions, a pure planner picks groups of files from those, an executor
// writes each group, and the groups are committed in batches as they finish. The deletes of the files that stay are
// restated: each file gets one vector or position delete file, in place of equality deletes and piles of others.
package compaction

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
	// now is when it was made.
	now time.Time
	// order is nil for bin-packing.
	order *order
	// limit, unless 0, is the most bytes to rewrite, and deferred is how many bytes did not fit in it.
	limit, deferred int64
	// sliced is set when the limit is the worker's and not the policy's. The step then ends as partial, so that another
	// run takes the rest at once.
	sliced bool
	// removed and fewer are what Validate expects of each snapshot that Work commits: the number of deleted rows that
	// it left out, and how many fewer data files it has than its parent.
	removed, fewer map[int64]int64
}

// Recommend implements maintenance.Type.
func (Type) Recommend(ctx context.Context, in input) (recommendation, error) {
	s, err := settingsOf(in.Options.Options)
	if err != nil {
		return recommendation{}, err
	}
	s.tiered, s.alone, s.skipUnreadable = in.Trigger == run.OnCommit, in.Alone, in.SkipUnreadable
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
	found, err := newSurvey(ctx, in.Table, s, nil)
	if err != nil {
		return recommendation{}, err
	}
	p := &plan{survey: found, settings: s, limit: s.maxBytes, now: in.Now}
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
	return p.withRestating(r), nil
}

func (p *plan) recommend(ctx context.Context, in input) (recommendation, error) {
	c := choose(p.partitions, p.settings, in.Now, p.limit)
	r := recommendation{Revisit: c.revisit}
	if len(c.groups) == 0 && c.deferred > 0 && p.sliced {
		// No group fits in the worker's limit, so obeying that limit would never make progress.
		c = choose(p.partitions, p.settings, in.Now, p.settings.maxBytes)
		p.limit, p.sliced = p.settings.maxBytes, false
	}
	if p.take(c); len(p.groups) > 0 {
		r.Action, r.Check, r.Reason = p, p.check, p.reason(c)
		r.Files, r.Bytes = c.totals()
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
	r.Reason, r.ValidUntil = p.whyNot(c), cmp.Or(c.revisit, maintenance.Forever)
	return r, nil
}

func (p *plan) take(c choice) {
	p.groups, p.deferred, p.due = c.groups, c.deferred, p.withGlobal(c.due)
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
	written := slices.Clone(p.due)
	for _, g := range p.groups {
		written = append(written, g.partition)
	}
	for _, partition := range written {
		if err := partition.spec.Writable(); err != nil {
			return outcome.Refuse(outcome.CodeUnwritableSpec, "icetender cannot write manifests for the new files: %v", err)
		}
	}
	return nil
}

// reason says "picked" because the plan may leave out files that meet the same conditions, such as the small files
// of a partition that has too few of them.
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
	add := func(n int, as, verb, condition string) {
		if n > 0 {
			code = cmp.Or(code, as)
			parts = append(parts, fmt.Sprintf("picked %d of %s to %s (%s%s)",
				n, units.Count(p.dataFiles, "data file"), verb, units.Plural(n, "", "each "), condition))
		}
	}
	add(small, outcome.CodeSmallFiles, "merge", "under "+units.FormatSize(s.sizes.Min))
	add(heavy, outcome.CodeDeletedRows, "rewrite", "with too many deletes")
	add(oversized, outcome.CodeOversizedFiles, "split", "over "+units.FormatSize(s.sizes.Max))
	if n := p.aside.count(); n > 0 {
		parts = append(parts, fmt.Sprintf("%s that only Spark can read %s left out", units.Count(n, "file"), units.Plural(n, "is", "are")))
	}
	if c.hot > 0 {
		parts = append(parts, p.hotText(c))
	}
	if c.deferred > 0 {
		parts = append(parts, p.deferredText())
	}
	return outcome.Reason{Code: code, Text: strings.Join(parts, "; ")}
}

func (p *plan) hotText(c choice) string {
	return fmt.Sprintf("%s must wait, because %s written to in the last %s; %s ready at %s",
		units.Count(c.hot, "partition"), units.Plural(c.hot, "it was", "they were"), units.FormatDuration(p.settings.quiet),
		units.Plural(c.hot, "it is", "the first is"), c.revisit.UTC().Format(time.RFC3339))
}

func (p *plan) deferredText() string {
	return fmt.Sprintf("another %s is left for a later run, because this run may rewrite only %s", units.FormatSize(p.deferred), units.FormatSize(p.limit))
}

// whyNot explains a plan that has no groups.
func (p *plan) whyNot(c choice) outcome.Reason {
	switch {
	case c.hot > 0:
		return outcome.Because(outcome.CodeHotPartitions, "%s", p.hotText(c))
	case c.deferred > 0:
		return outcome.Because(outcome.CodeOverLimit, "%s is worth rewriting, but no useful part of it fits in %s, which is %s; raise that option",
			units.FormatSize(c.deferred), keyMaxBytes, units.FormatSize(p.limit))
	case p.matching == 0 && p.dataFiles > 0:
		return outcome.Because(outcome.CodeNoMatch, "the where filter matches 0 of %s", units.Count(p.dataFiles, "data file"))
	}
	return outcome.Because(outcome.CodeCompact, "nothing to merge: %s%s", p.whyNoMerge(), p.whyKeysStay())
}

func (p *plan) whyNoMerge() string {
	if p.dataFiles < 2 {
		return "the table has " + units.Count(p.dataFiles, "data file")
	}
	s := p.settings
	most, candidates := 0, false
	for _, partition := range p.partitions {
		n := 0
		for _, f := range partition.files {
			if s.small(f) {
				n++
			}
		}
		most, candidates = max(most, n), candidates || len(s.pick(partition.files)) > 0
	}
	switch enough := max(2, s.minInputs); {
	case p.small == 0:
		return p.smallText()
	case most < enough:
		return fmt.Sprintf("%s, but a merge starts at %d in one partition, and none has more than %d", p.smallText(), enough, most)
	case s.tiered && !candidates:
		return fmt.Sprintf("%s, but no partition has %d of similar size; only a cron or manual run merges files of very different sizes", p.smallText(), enough)
	}
	return p.smallText() + ", but merging them would not leave fewer files"
}

// smallText counts the small files that could be merged, and says which others it leaves out.
func (p *plan) smallText() string {
	verb := units.Plural(p.small, "is", "are")
	if p.settings.where != nil {
		verb = units.Plural(p.small, "matches", "match") + " the where filter and " + verb
	}
	text := fmt.Sprintf("%d of %s %s under %s", p.small, units.Count(p.dataFiles, "data file"), verb, units.FormatSize(p.settings.sizes.Min))
	if p.smallSorted > 0 {
		text += fmt.Sprintf(" (not counting %s, which bin-packing leaves alone)", units.Count(p.smallSorted, "sorted file"))
	}
	return text
}
