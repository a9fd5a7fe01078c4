package compaction

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"icetender/internal/maintenance"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// recommendSort plans a sort or a z-order of the partitions that have new data since they were last sorted.
func recommendSort(in input, p *plan) (recommendation, error) {
	o, err := orderOf(p.settings, p.table.Metadata)
	if err != nil {
		return recommendation{}, err
	}
	// Sorts run on Spark, so the native engine's limit does not apply to them.
	p.limit, p.sliced = p.settings.maxBytes, false
	s := sorter{p.settings, "/" + o.folder() + "/"}
	c := s.choose(p.partitions, in.Now)
	p.order = &o
	by := p.rewrite().Ordered()
	p.take(c)

	r := recommendation{Revisit: c.revisit}
	considered := units.Count(len(p.partitions), "partition")
	if p.settings.where != nil {
		considered += " matching the where filter"
	}
	if len(c.groups) == 0 {
		r.Reason = outcome.Because(outcome.CodeSorted, "nothing to sort: the data in %s is already %s", considered, by)
		if c.hot > 0 || c.deferred > 0 || len(p.partitions) == 0 && p.dataFiles > 0 {
			r.Reason = p.whyNot(c)
		}
		r.ValidUntil = cmp.Or(c.revisit, maintenance.Forever)
		return p.withRestating(r), nil
	}
	if err := p.checkSpecs(); err != nil {
		return recommendation{}, err
	}
	due, partitions := 0, map[*partition]bool{}
	for _, g := range c.groups {
		due, partitions[g.partition] = due+len(s.due(g.files)), true
	}
	parts := []string{fmt.Sprintf("picked %d of %s to be %s, because %s %s too many deletes",
		len(partitions), considered, by, units.Count(due, "file"), units.Plural(due, "is not yet in that order or has", "are not yet in that order or have"))}
	if c.hot > 0 {
		parts = append(parts, p.hotText(c))
	}
	if c.deferred > 0 {
		parts = append(parts, p.deferredText())
	}
	r.Action, r.Reason, r.Check = p, outcome.Reason{Code: outcome.CodeUnsorted, Text: strings.Join(parts, "; ")}, p.check
	r.Files, r.Bytes = c.totals()
	return p.withRestating(r), nil
}

// sorter is the pure planner of sorts.
type sorter struct {
	settings
	// folder is part of the path of every file that is already in the wanted order.
	folder string
}

// due are the files that call for a sort, whatever their sizes.
func (s sorter) due(files []file) []file {
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool { return strings.Contains(f.Path, s.folder) && !s.deleteHeavy(f) })
}

// choose takes whole partitions, since new files overlap the old. Those with the largest share of new data go first.
func (s sorter) choose(partitions []*partition, now time.Time) (c choice) {
	var ready []*partition
	share := map[*partition]float64{}
	for _, p := range partitions {
		due := s.due(p.files)
		if len(due) == 0 && !p.deletes.due || c.isHot(p, s.settings, now) {
			continue
		}
		if p.deletes.due {
			c.due = append(c.due, p)
		}
		if len(due) > 0 {
			ready, share[p] = append(ready, p), float64(sizeOf(due))/float64(max(1, sizeOf(p.files)))
		}
	}
	slices.SortStableFunc(ready, func(a, b *partition) int { return cmp.Compare(share[b], share[a]) })
	room := cmp.Or(s.maxBytes, mostSize)
	most := min(room, run.MaxSortBytes)
	for _, p := range ready {
		for _, files := range s.split(p.files, most) {
			if size := sizeOf(files); size > room {
				c.deferred += size
			} else {
				c.groups, room = append(c.groups, group{p, files}), room-size
			}
		}
	}
	return c
}

// split divides a partition that is too large to sort at once. It then takes only the files that are due, because
// otherwise every run would sort the same files again.
func (s sorter) split(files []file, most int64) (groups [][]file) {
	if sizeOf(files) <= most {
		return [][]file{files}
	}
	files = s.due(files)
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.Sequence, b.Sequence) })
	for len(files) > 0 {
		n, size := 1, files[0].Size
		for n < len(files) && size+files[n].Size <= most {
			n, size = n+1, size+files[n].Size
		}
		groups, files = append(groups, files[:n:n]), files[n:]
	}
	return groups
}
