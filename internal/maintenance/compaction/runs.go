package compaction

import (
	"cmp"
	"maps"
	"slices"

	"icetender/internal/iceberg/keyrange"
)

// stretch is a range of keys that one sorted run covers: a file, or files that are planned to become part of that run.
type stretch struct {
	keyrange.Range
	run   string
	files []file
	// planned is set if the files are to be rewritten together.
	planned bool
}

func (s *stretch) rows() (rows int64) {
	for _, f := range s.files {
		rows += f.Records
	}
	return rows
}

func byLo(a, b *stretch) int { return cmp.Or(cmp.Compare(a.Lo, b.Lo), cmp.Compare(a.Hi, b.Hi)) }

func filesOf(stretches []*stretch) (files []file) {
	for _, s := range stretches {
		files = append(files, s.files...)
	}
	return files
}

// sortedRun is the part of a run that is among some stretches.
type sortedRun struct {
	keyrange.Range
	id string
	// largest is the size of its largest file.
	rows, largest int64
}

// runsOf lists the runs of some stretches, largest first.
func runsOf(stretches []*stretch) []sortedRun {
	runs := map[string]sortedRun{}
	for _, s := range stretches {
		r, seen := runs[s.run]
		if !seen {
			r = sortedRun{Range: s.Range, id: s.run}
		}
		r.Range, r.rows = r.Hull(s.Range), r.rows+s.rows()
		for _, f := range s.files {
			r.largest = max(r.largest, f.Size)
		}
		runs[s.run] = r
	}
	return slices.SortedFunc(maps.Values(runs), func(a, b sortedRun) int { return cmp.Or(cmp.Compare(b.rows, a.rows), cmp.Compare(a.id, b.id)) })
}

func inRuns(stretches []*stretch, runs []sortedRun) []*stretch {
	ids := map[string]bool{}
	for _, r := range runs {
		ids[r.id] = true
	}
	return slices.DeleteFunc(slices.Clone(stretches), func(s *stretch) bool { return !ids[s.run] })
}

// tangles are the connected sets of stretches that overlap those of other runs, each in the order of its lower ends. A stretch
// that overlaps no other run is in none.
func tangles(stretches []*stretch) (all [][]*stretch) {
	stretches = slices.SortedStableFunc(slices.Values(stretches), byLo)
	// other[i] is the next stretch of another run than that of stretch i.
	other := make([]*stretch, len(stretches))
	for i := len(stretches) - 2; i >= 0; i-- {
		if other[i] = stretches[i+1]; other[i].run == stretches[i].run {
			other[i] = other[i+1]
		}
	}
	// Of the stretches so far, furthest reaches furthest, and second does so among those of other runs than its.
	furthest, second, reach := &stretch{}, &stretch{}, ""
	for i, s := range stretches {
		earlier := furthest
		if earlier.run == s.run {
			earlier = second
		}
		if earlier.Hi >= s.Lo || other[i] != nil && other[i].Lo <= s.Hi {
			if s.Lo > reach {
				all = append(all, nil)
			}
			all[len(all)-1], reach = append(all[len(all)-1], s), max(reach, s.Hi)
		}
		switch {
		case s.run == furthest.run && s.Hi > furthest.Hi:
			furthest = s
		case s.Hi > furthest.Hi:
			furthest, second = s, furthest
		case s.run != furthest.run && s.Hi > second.Hi:
			second = s
		}
	}
	return all
}

// tangleAt is the tangle of some runs that covers a key. At least two of them must cover it.
func tangleAt(stretches []*stretch, runs []sortedRun, key string) []*stretch {
	all := tangles(inRuns(stretches, runs))
	return all[slices.IndexFunc(all, func(t []*stretch) bool { return slices.ContainsFunc(t, covers(key)) })]
}

func covers(key string) func(*stretch) bool {
	return func(s *stretch) bool { return s.Lo <= key && key <= s.Hi }
}

// deepest finds the first key that the most runs cover, and lists those runs.
func deepest(stretches []*stretch) (key string, runs []sortedRun) {
	ends := slices.SortedFunc(slices.Values(stretches), func(a, b *stretch) int { return cmp.Compare(a.Hi, b.Hi) })
	open, most := map[string]int{}, 0
	for _, s := range slices.SortedFunc(slices.Values(stretches), byLo) {
		for ; ends[0].Hi < s.Lo; ends = ends[1:] {
			if open[ends[0].run]--; open[ends[0].run] == 0 {
				delete(open, ends[0].run)
			}
		}
		if open[s.run]++; len(open) > most {
			key, most = s.Lo, len(open)
		}
	}
	covering := slices.DeleteFunc(slices.Clone(stretches), func(s *stretch) bool { return !covers(key)(s) })
	if runs = runsOf(covering); most > 1 {
		// Only what a merge would rewrite counts towards their sizes.
		runs = runsOf(tangleAt(stretches, runs, key))
	}
	return key, runs
}

// mostRuns is how many sorted runs may cover one key.
const mostRuns = 5

// schedule says how many of the runs stay, when more than mostRuns overlap. They are in descending order of size, and the
// others are merged into one.
//
// This is the binomial schedule. After equal batches, the run with k-1 smaller ones below it has C(n, k) batches for some n, and it
// is merged once the smaller ones hold C(n, k-1). The bytes written then grow as the fifth root of the number of batches. n is
// found from the sizes, so nothing has to be remembered.
func schedule(runs []sortedRun) int {
	// The smallest run is usually the new batch. One that is far smaller than the usual must not set off a large merge.
	batch := max(1, float64(runs[len(runs)-1].rows), float64(runs[len(runs)-2].rows)/8)
	var smaller float64
	for _, r := range runs {
		smaller += float64(r.rows) / batch
	}
	for i, r := range runs[:mostRuns-1] {
		k, size := mostRuns-i, float64(r.rows)/batch
		if smaller -= size; smaller+0.5 >= binomial(solveBinomial(size, k), k-1) {
			return i
		}
	}
	return mostRuns - 1
}

func binomial(n float64, k int) float64 {
	c := 1.0
	for i := range k {
		c *= (n - float64(i)) / float64(i+1)
	}
	return c
}

// solveBinomial finds the n for which C(n, k) is c.
func solveBinomial(c float64, k int) float64 {
	lo, hi := float64(k), float64(k)+c
	for range 64 {
		if n := (lo + hi) / 2; binomial(n, k) < c {
			lo = n
		} else {
			hi = n
		}
	}
	return lo
}

// pays reports whether a tangle is worth merging into one run, once it is no longer written to. A filter must meet one and a half
// runs on average, and an eighth of the rows must lie outside the largest, which bounds how often a row is rewritten.
func pays(tangle []*stretch, floating bool) bool {
	runs := runsOf(tangle)
	var spans []keyrange.Span
	var rows int64
	for _, r := range runs {
		spans, rows = append(spans, keyrange.Span{Range: r.Range, Rows: r.rows, Cost: 1}), rows+r.rows
	}
	return rows-runs[0].rows >= rows/8 && keyrange.Read(spans, floating) >= 1.5
}
