package compaction

import (
	"cmp"
	"slices"
	"sort"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine"
	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
)

// This file keeps bin-packing from undoing a table's sort order.

// mostLeads is how many of an order's fields the planner has ranges for.
const mostLeads = 3

// leadIn is the first field of the order that has more than one value in a partition.
func (o *order) leadIn(p *partition) int {
	last := min(len(o.keys), mostLeads) - 1
	for i := 0; i < last && !o.curved(); i++ {
		hull := keyrange.None
		for _, f := range p.files {
			hull = hull.Hull(f.ranges[i])
		}
		for _, ranges := range p.standing {
			hull = hull.Hull(ranges[i])
		}
		fixed := slices.ContainsFunc(p.spec.Fields, func(f manifest.PartitionField) bool {
			return f.SourceID() == o.keys[i].ID && (f.Transform.Equals(o.keys[i].Transform) || f.Transform.Equals(iceberg.IdentityTransform{}))
		})
		if hull.Lo != hull.Hi && !fixed {
			return i
		}
	}
	return max(last, 0)
}

// arranged returns the files in the order of their ranges, and otherwise in that of their commits.
func (o *order) arranged(files []file, lead int) []file {
	return slices.SortedStableFunc(slices.Values(files), func(a, b file) int {
		if a.ranges == nil {
			return cmp.Compare(a.Sequence, b.Sequence)
		}
		return cmp.Or(cmp.Compare(a.ranges[lead].Lo, b.ranges[lead].Lo), cmp.Compare(a.ranges[lead].Hi, b.ranges[lead].Hi), cmp.Compare(a.Sequence, b.Sequence))
	})
}

// gapShare is the share of the target size from which files are no longer merged across a gap.
const gapShare = 16

// neighbourhoods divides a partition's files so that no merged file would span a gap in which a large file lies, and
// be read along with it. Files that are tiny together do span it, since they cost a reader less as one.
func (s settings) neighbourhoods(p *partition, lead int) (all [][]file) {
	if len(s.order.keys) == 0 {
		return [][]file{p.files}
	}
	var standing []keyrange.Range
	for _, ranges := range p.standing {
		standing = append(standing, ranges[lead])
	}
	var files []file
	for _, f := range s.order.arranged(p.files, lead) {
		if s.small(f) || s.urgent(f) {
			files = append(files, f)
		} else {
			standing = append(standing, f.ranges[lead])
		}
	}
	slices.SortFunc(standing, func(a, b keyrange.Range) int { return cmp.Compare(a.Lo, b.Lo) })
	for i := 1; i < len(standing); i++ {
		standing[i].Hi = max(standing[i].Hi, standing[i-1].Hi)
	}
	var size int64
	var reach string
	for _, f := range files {
		r := f.ranges[lead]
		before := sort.Search(len(standing), func(i int) bool { return standing[i].Lo >= r.Lo })
		occupied := reach > keyrange.None.Hi && r.Lo > reach && before > 0 && standing[before-1].Hi > reach
		if len(all) == 0 || occupied && size+f.Size >= s.sizes.Target/gapShare {
			all, size = append(all, nil), 0
		}
		all[len(all)-1], size, reach = append(all[len(all)-1], f), size+f.Size, max(reach, r.Hi)
	}
	return all
}

// keepOrder puts a group's files in the table's order. It has their rows sorted if outputs could otherwise overlap.
func (s settings) keepOrder(g group, lead int) group {
	if len(s.order.keys) == 0 {
		return g
	}
	g.files = s.order.arranged(g.files, lead)
	size := sizeOf(g.files)
	overlap := s.sizes.Files(size) > 1 && slices.ContainsFunc(g.files, func(f file) bool {
		// It may be divided between two outputs.
		return f.Size >= s.sizes.Min && !s.order.claimedBy(f)
	})
	for i := 1; i < len(g.files) && !overlap; i++ {
		last, next := g.files[i-1].ranges[lead], g.files[i].ranges[lead]
		// Files that hold one value of this field may be told apart by the next.
		shares := lead < len(s.order.keys)-1 && (last.Lo == last.Hi || next.Lo == next.Hi)
		overlap = last.Hi > next.Lo || last.Hi == next.Lo && shares
	}
	if overlap && size <= s.sortBytes {
		g.sorting = &engine.Sorting{}
	} else if s.order.fields[lead].Direction == descending {
		slices.Reverse(g.files)
	}
	return g
}

// claimedBy reports whether a file's manifest entry says that it is in this order.
func (o *order) claimedBy(f file) bool {
	return o.id != nil && f.SortOrderID != nil && *f.SortOrderID == *o.id
}
