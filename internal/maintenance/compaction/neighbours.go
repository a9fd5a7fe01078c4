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

// wholeKey is a file's range in all of the order from the leading field on. A later field counts where the earlier have one value.
func wholeKey(ranges []keyrange.Range, lead int) (whole keyrange.Range) {
	for i, r := range ranges[lead:] {
		if whole.Lo, whole.Hi = whole.Lo+r.Lo, whole.Hi+r.Hi; r.Lo != r.Hi && lead+i < len(ranges)-1 {
			return keyrange.Range{Lo: whole.Lo, Hi: whole.Hi + keyrange.Any.Hi}
		}
	}
	return whole
}

// arranged returns the files in the order of their ranges, and otherwise in that of their commits.
func arranged(files []file, lead int) []file {
	files = slices.Clone(files)
	for i := range files {
		if f := &files[i]; f.ranges != nil {
			f.key = wholeKey(f.ranges, lead)
		}
	}
	slices.SortStableFunc(files, func(a, b file) int {
		return cmp.Or(cmp.Compare(a.key.Lo, b.key.Lo), cmp.Compare(a.key.Hi, b.key.Hi), cmp.Compare(a.Sequence, b.Sequence))
	})
	return files
}

// landscape is the files of a partition that stay as they are.
type landscape struct {
	// keys are in the order of their lower ends, and each has the highest upper end so far.
	keys []keyrange.Range
	// divided are the values of the leading field within which a later field tells files apart.
	divided map[string]bool
}

func newLandscape(standing [][]keyrange.Range, lead int) landscape {
	l := landscape{divided: map[string]bool{}}
	for _, ranges := range standing {
		if l.keys = append(l.keys, wholeKey(ranges, lead)); ranges[lead].Lo == ranges[lead].Hi && lead < len(ranges)-1 {
			l.divided[ranges[lead].Lo] = true
		}
	}
	slices.SortFunc(l.keys, func(a, b keyrange.Range) int { return cmp.Compare(a.Lo, b.Lo) })
	for i := 1; i < len(l.keys); i++ {
		l.keys[i].Hi = max(l.keys[i].Hi, l.keys[i-1].Hi)
	}
	return l
}

// parts reports whether a file that had both of these would be read along with one that stays, where neither is now. Bounds are
// kept for each column, so a file with two values of the leading field spans the later fields of both.
func (l landscape) parts(last, next file, lead int) bool {
	if last.ranges[lead] == keyrange.None || next.key.Lo <= last.key.Hi {
		return false
	}
	before := sort.Search(len(l.keys), func(i int) bool { return l.keys[i].Lo >= next.key.Lo })
	from, to := last.ranges[lead].Hi, next.ranges[lead].Lo
	return before > 0 && l.keys[before-1].Hi > last.key.Hi || from != to && (l.divided[from] || l.divided[to])
}

// gapShare is the share of the target size from which files are no longer merged across a gap.
const gapShare = 16

// neighbourhoods divides a partition's files so that no merged file would span a gap in which a large file lies, and
// be read along with it. Files that are tiny together do span it, since they cost a reader less as one.
func (s settings) neighbourhoods(p *partition, lead int) (all [][]file) {
	if len(s.order.keys) == 0 {
		return [][]file{p.files}
	}
	standing := slices.Clone(p.standing)
	files := slices.DeleteFunc(arranged(p.files, lead), func(f file) bool {
		stays := !s.small(f) && !s.urgent(f)
		if stays {
			standing = append(standing, f.ranges)
		}
		return stays
	})
	around := newLandscape(standing, lead)
	var size int64
	var spans bool
	var furthest file
	for i, f := range files {
		if spans = spans || i > 0 && around.parts(furthest, f, lead); i == 0 || spans && size+f.Size >= s.sizes.Target/gapShare {
			all, size, spans = append(all, nil), 0, false
		}
		if all[len(all)-1], size = append(all[len(all)-1], f), size+f.Size; size == f.Size || f.key.Hi > furthest.key.Hi {
			furthest = f
		}
	}
	return all
}

// keepOrder puts a group's files in the table's order. It has their rows sorted if outputs could otherwise overlap.
func (s settings) keepOrder(g group, lead int) group {
	if len(s.order.keys) == 0 {
		return g
	}
	g.files = arranged(g.files, lead)
	size := sizeOf(g.files)
	overlap := s.sizes.Files(size) > 1 && slices.ContainsFunc(g.files, func(f file) bool {
		// It may be divided between two outputs.
		return f.Size >= s.sizes.Min && !s.order.claimedBy(f)
	})
	for i := 1; i < len(g.files) && !overlap; i++ {
		overlap = g.files[i-1].key.Hi > g.files[i].key.Lo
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
