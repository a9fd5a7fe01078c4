package compaction

import (
	"cmp"
	"slices"
	"time"

	"icetender/internal/engine"
	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
)

// file is a live data file, as the planner sees it.
type file struct {
	*manifest.Entry
	// deleteFiles counts the delete files that may apply to it. deletedRows is how many rows they are known to delete,
	// or an estimate if the native engine cannot find out.
	deleteFiles int
	deletedRows float64
	// sorted marks a sort's output, which is not merged or split.
	sorted bool
	// ranges are those of the order's first fields. It is nil if there is no order, or a curve.
	ranges []keyrange.Range
	// key is their wholeKey, once the file has been arranged.
	key keyrange.Range
	// name has a Run if the file is in the policy's order already.
	name engine.SortedFile
}

// partition is the files of one partition of one spec that `where` lets through.
type partition struct {
	spec  *manifest.Spec
	tuple manifest.Partition
	files []file
	// standing has the ranges of the large files that bin-packing has no other use for.
	standing [][]keyrange.Range
	// deletes is the state of all of its files' deletes, whether or not `where` lets them through.
	deletes partitionDeletes
	// candidates counts the files that the planner might be given, and need weighs those that call for work.
	candidates, need int
	// written is when someone last changed its rows. It is zero if that snapshot has expired.
	written time.Time
}

// group is files that are rewritten together.
type group struct {
	partition *partition
	files     []file
	// sorting is nil if the rows keep their order.
	sorting *engine.Sorting
}

func (g group) moves() bool { return g.sorting != nil && g.sorting.IntoSpec != nil }

func sizeOf(files []file) (bytes int64) {
	for _, f := range files {
		bytes += f.Size
	}
	return bytes
}

func (s settings) small(f file) bool { return f.Size < s.sizes.Min && !f.sorted }

func (s settings) oversized(f file) bool { return f.Size > s.sizes.Max && f.Records > 1 && !f.sorted }

func (s settings) deleteHeavy(f file) bool {
	return f.deleteFiles > 0 && (f.deleteFiles >= s.deleteFiles || f.deletedRows >= s.deleteRatio*float64(f.Records))
}

// urgent files are rewritten even if they are alone.
func (s settings) urgent(f file) bool { return s.oversized(f) || s.deleteHeavy(f) }

// gain is how many fewer data and delete files a reader opens after a rewrite. Splitting a file counts as a gain too. A
// rewrite that gains nothing is never planned, so that no file is rewritten again and again.
func (s settings) gain(files []file) int64 {
	var gain int64
	for _, f := range files {
		gain += int64(f.deleteFiles)
		if s.oversized(f) {
			gain += s.sizes.Files(f.Size)
		}
	}
	if slices.ContainsFunc(files, s.urgent) {
		return max(1, gain+int64(len(files))-s.sizes.Files(sizeOf(files)))
	}
	return gain + int64(len(files)) - s.sizes.Files(sizeOf(files))
}

// pick chooses the files of a partition that are worth rewriting now.
func (s settings) pick(files []file) []file {
	var urgent, small []file
	for _, f := range files {
		if s.urgent(f) {
			urgent = append(urgent, f)
		} else if s.small(f) {
			small = append(small, f)
		}
	}
	if s.tiered {
		return append(urgent, s.tier(small)...)
	}
	if len(urgent) > 0 || len(small) >= s.minInputs || sizeOf(small) >= s.sizes.Target {
		return append(urgent, small...)
	}
	return nil
}

// growth is the least factor by which a commit-triggered merge makes a file grow. The number of times that a byte is
// rewritten is therefore logarithmic in the target size.
func (s settings) growth() float64 { return min(3, 0.75*float64(max(2, s.minInputs))) }

// tier returns as many of the smallest files as can be merged without one of them making up most of the result.
func (s settings) tier(small []file) []file {
	slices.SortStableFunc(small, bySize)
	var total int64
	var best int
	for i, f := range small {
		total += f.Size
		if i+1 >= s.minInputs && float64(total) >= s.growth()*float64(f.Size) || total >= s.sizes.Target {
			best = i + 1
		}
	}
	return small[:best]
}

func bySize(a, b file) int { return cmp.Compare(a.Size, b.Size) }

// A group makes about groupTargets output files, so that a remainder can be spread over full files and a failure loses
// little work. It has at most groupFiles inputs.
const (
	groupTargets = 2
	groupFiles   = 20_000
)

// pack splits files into even groups. Neighbours in the table's order stay together, or else files that were written
// together, which keeps bounds tight.
func (s settings) pack(p *partition, files []file, lead int) (groups []group) {
	files = arranged(files, lead)
	// Small targets would make many groups, each of which reads the partition's delete files.
	ideal := max(groupTargets*s.sizes.Target, 64<<20)
	for left := sizeOf(files); len(files) > 0; {
		share := left / max(1, (left+ideal/2)/ideal)
		n, size := 0, int64(0)
		for n < min(len(files), groupFiles) && (size < share || share == left) {
			n, size = n+1, size+files[n].Size
		}
		if n = max(n, 1); s.gain(files[:n]) > 0 {
			groups = append(groups, group{partition: p, files: files[:n:n]})
		}
		files, left = files[n:], left-size
	}
	return groups
}

// choice is what the planner decided.
type choice struct {
	groups []group
	// due are the partitions whose deletes are to be restated.
	due []*partition
	// hot counts the partitions that were left out because they were written to within partition-quiet-period. revisit
	// is when that period ends for the first of them.
	hot     int
	revisit time.Time
	// wake, unless zero, is when sorted runs will have been left alone for long enough to be merged.
	wake time.Time
	// limit, unless 0, is the most bytes that a run may rewrite, and room is what is left of it.
	limit, room int64
	// deferred bytes were worth rewriting, and did not fit the limit or must wait for a later round.
	deferred int64
	// waiting are the partitions of a sort that have such bytes.
	waiting []*partition
}

func (c choice) totals() (files, bytes int64) {
	for _, g := range c.groups {
		files, bytes = files+int64(len(g.files)), bytes+sizeOf(g.files)
	}
	return files, bytes
}

// isReady reports whether a partition has work that need not wait for partition-quiet-period. It notes the partition as hot,
// or its deletes as due.
func (c *choice) isReady(p *partition, rewrites bool, s settings, now time.Time) bool {
	if !rewrites && !p.deletes.due {
		return false
	}
	if cool := p.written.Add(s.quiet); s.quiet > 0 && cool.After(now) {
		if c.hot++; c.hot == 1 || cool.Before(c.revisit) {
			c.revisit = cool
		}
		return false
	}
	if p.deletes.due {
		c.due = append(c.due, p)
	}
	return true
}

// choose plans a round, as a pure function of its arguments. A limit of 0 means no limit, and spent is what earlier rounds
// have rewritten.
func choose(partitions []*partition, s settings, now time.Time, limit, spent int64) choice {
	c := choice{limit: limit, room: limit - spent}
	if partitions = c.chooseMoves(partitions, s, now); s.sorts() {
		c.chooseSorts(partitions, s, now)
	} else {
		c.choosePacks(partitions, s, now)
	}
	return c
}

func (c *choice) choosePacks(partitions []*partition, s settings, now time.Time) {
	type candidate struct {
		groups []group
		worth  float64
		lead   int
	}
	var candidates []candidate
	for _, p := range partitions {
		var picked []file
		next := candidate{lead: s.order.leadIn(p)}
		for _, files := range s.neighbourhoods(p, next.lead) {
			files = s.pick(files)
			picked, next.groups = append(picked, files...), append(next.groups, s.pack(p, files, next.lead)...)
		}
		if next.worth = float64(s.gain(picked)) / float64(max(1, sizeOf(picked))); c.isReady(p, len(next.groups) > 0, s, now) {
			candidates = append(candidates, next)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.worth, a.worth) })
	for _, candidate := range candidates {
		for _, g := range candidate.groups {
			if size := sizeOf(g.files); c.limit > 0 && size > c.room {
				g.files = s.trim(g.files, c.room)
				c.deferred += size - sizeOf(g.files)
			}
			if len(g.files) > 0 {
				c.admit([]group{s.keepOrder(g, candidate.lead)})
			}
		}
	}
}

// trim keeps the smallest files that fit in room, if those still gain something.
func (s settings) trim(files []file, room int64) []file {
	files = slices.SortedStableFunc(slices.Values(files), bySize)
	n := 0
	for n < len(files) && files[n].Size <= room {
		n, room = n+1, room-files[n].Size
	}
	if n == 0 || s.gain(files[:n]) <= 0 {
		return nil
	}
	return files[:n]
}
