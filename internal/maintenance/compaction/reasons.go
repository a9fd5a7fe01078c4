package compaction

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"icetender/internal/engine"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// reason says "picked" because the plan may leave out files that meet the same conditions, such as the small files
// of a partition that has too few of them.
func (p *plan) reason(c choice) outcome.Reason {
	var why []outcome.Reason
	moved, _ := choice{groups: slices.DeleteFunc(slices.Clone(p.groups), func(g group) bool { return !g.moves() })}.totals()
	why = p.picked(why, int(moved), outcome.CodeOldSpecs, "to move into the current partition spec", "")
	if others := slices.DeleteFunc(slices.Clone(p.groups), group.moves); p.settings.sorts() {
		why = p.whySort(why, others)
	} else {
		why = p.whyPack(why, others)
	}
	var parts []string
	for _, one := range why {
		parts = append(parts, one.Text)
	}
	if n := p.aside.count(); n > 0 {
		parts = append(parts, fmt.Sprintf("%s that only Spark can read %s left out", units.Count(n, "file"), units.Plural(n, "is", "are")))
	}
	if c.hot > 0 {
		parts = append(parts, p.hotText(c))
	}
	if _, bytes := c.totals(); p.limit > 0 && c.deferred > 0 && (!p.settings.sorts() || bytes+c.deferred > p.limit) {
		parts = append(parts, p.deferredText())
	}
	return outcome.Reason{Code: why[0].Code, Text: strings.Join(parts, "; ")}
}

// picked appends a reason for some files, unless there are none.
func (p *plan) picked(why []outcome.Reason, n int, code, purpose, condition string) []outcome.Reason {
	if n == 0 {
		return why
	} else if condition != "" {
		purpose += " (" + units.Plural(n, "", "each ") + condition + ")"
	}
	return append(why, outcome.Because(code, "picked %d of %s %s", n, units.Count(p.dataFiles, "data file"), purpose))
}

// tallyOf counts the groups' files: those of which is is true, those with too many deletes, and the others.
func (p *plan) tallyOf(groups []group, is func(file) bool) (such, heavy, others int) {
	for _, g := range groups {
		for _, f := range g.files {
			switch {
			case is(f):
				such++
			case p.settings.deleteHeavy(f):
				heavy++
			default:
				others++
			}
		}
	}
	return such, heavy, others
}

func (p *plan) whyPack(why []outcome.Reason, groups []group) []outcome.Reason {
	s := p.settings
	oversized, heavy, small := p.tallyOf(groups, func(f file) bool { return s.oversized(f) && !s.deleteHeavy(f) })
	why = p.picked(why, small, outcome.CodeSmallFiles, "to merge", "under "+units.FormatSize(s.sizes.Min))
	why = p.picked(why, heavy, outcome.CodeDeletedRows, "to rewrite", "with too many deletes")
	return p.picked(why, oversized, outcome.CodeOversizedFiles, "to split", "over "+units.FormatSize(s.sizes.Max))
}

func (p *plan) whySort(why []outcome.Reason, groups []group) []outcome.Reason {
	fresh, heavy, merged := p.tallyOf(groups, func(f file) bool { return f.name.Run == "" })
	why = p.picked(why, fresh, outcome.CodeUnsorted, "to be "+p.ordered(), "")
	why = p.picked(why, merged, outcome.CodeSortedRuns, "to merge sorted runs", "")
	return p.picked(why, heavy, outcome.CodeDeletedRows, "to rewrite", "with too many deletes")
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
	case c.deferred > 0 && p.settings.sorts() && (p.limit == 0 || p.limit > p.settings.sortBytes):
		return outcome.Because(outcome.CodeOverLimit, "%s of sorted runs is worth merging, but no useful part of it fits in the %s that can be sorted at once; give the engine more scratch space, or lower %s",
			units.FormatSize(c.deferred), units.FormatSize(p.settings.sortBytes), keyTarget)
	case c.deferred > 0:
		why := outcome.Because(outcome.CodeOverLimit, "%s is worth rewriting, but no useful part of it fits in %s, which is %s; raise that option",
			units.FormatSize(c.deferred), keyMaxBytes, units.FormatSize(p.limit))
		if p.settings.sorts() {
			why.Text += ", or see that the files' bounds for the first sort column tell them apart"
		}
		return why
	case p.narrowed && p.settings.sorts():
		return outcome.Because(outcome.CodeSorted, "nothing to sort in the partitions that have changed since the last run")
	case p.narrowed:
		return outcome.Because(outcome.CodeCompact, "nothing to merge yet in the partitions that have changed since the last run; a merge starts at %d small files of similar size", max(2, p.settings.minInputs))
	case p.matching == 0 && p.dataFiles > 0:
		return outcome.Because(outcome.CodeNoMatch, "the where filter matches 0 of %s", units.Count(p.dataFiles, "data file"))
	case p.settings.sorts():
		return p.whySorted()
	}
	return outcome.Because(outcome.CodeCompact, "nothing to merge: %s%s", p.whyNoMerge(), p.whyKeysStay())
}

func (p *plan) whyNoMerge() string {
	if p.dataFiles < 2 {
		return "the table has " + units.Count(p.dataFiles, "data file")
	}
	s := p.settings
	most, candidates, apart := 0, false, false
	for _, partition := range p.partitions {
		n := 0
		for _, f := range partition.files {
			if s.small(f) {
				n++
			}
		}
		most, candidates = max(most, n), candidates || len(s.pick(partition.files)) > 0
		apart = apart || len(s.neighbourhoods(partition, s.order.leadIn(partition))) > 1
	}
	switch enough := max(2, s.minInputs); {
	case p.small == 0:
		return p.smallText()
	case most < enough:
		return fmt.Sprintf("%s, but a merge starts at %d in one partition, and none has more than %d", p.smallText(), enough, most)
	case apart:
		return p.smallText() + ", but large files lie between them in the table's sort order, and a merged file would be read along with those"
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

func (p *plan) ordered() string {
	return engine.Plan{Operation: engine.Operation(p.settings.order.strategy), Order: p.settings.order.planned()}.Ordered()
}

func (p *plan) whySorted() outcome.Reason {
	considered := units.Count(len(p.partitions), "partition")
	if p.settings.where != nil {
		considered += " matching the where filter"
	}
	return outcome.Because(outcome.CodeSorted, "nothing to sort: the data in %s is already %s%s", considered, p.ordered(), p.whyKeysStay())
}
