package compaction

import (
	"slices"
	"time"
)

// joinNeighbours merges old small files that follow one another, which a time-ordered key would otherwise leave for ever.
func (m *merger) joinNeighbours(now time.Time) {
	isSmall := func(s *stretch) bool { return !s.planned && s.files[0].Size < m.sizes.Min }
	var row []*stretch
	for _, s := range append(slices.SortedStableFunc(slices.Values(m.open), byLo), &stretch{planned: true}) {
		if isSmall(s) {
			row = append(row, s)
			continue
		}
		old := slices.DeleteFunc(slices.Clone(row), func(s *stretch) bool { return s.files[0].written().Add(m.settle).After(now) })
		// The policy wakes when all of them are old, and not for each.
		if len(row) > 0 {
			m.isDue(time.Unix(newestIn(filesOf(row)), 0), now, func() bool { return len(m.similar(row)) > 0 })
		}
		for _, some := range m.similar(old) {
			m.join(some)
		}
		row = nil
	}
}

// similar divides a row of small files into those that are worth joining. As in tier, no file may make up much of a
// result that is still small.
func (m *merger) similar(row []*stretch) (all [][]*stretch) {
	if len(row) < max(2, m.minInputs) {
		return nil
	}
	files := filesOf(row)
	size, largest := sizeOf(files), slices.MaxFunc(files, bySize)
	if size > m.budget {
		return append(m.similar(row[:len(row)/2]), m.similar(row[len(row)/2:])...)
	}
	if size < m.sizes.Target && float64(size) < m.growth()*float64(largest.Size) {
		at := slices.IndexFunc(files, func(f file) bool { return f.Entry == largest.Entry })
		return append(m.similar(row[:at]), m.similar(row[at+1:])...)
	}
	if len(runsOf(row)) < max(2, m.minInputs) || int64(len(row)) < 2*m.sizes.Files(size) {
		return nil
	}
	return [][]*stretch{row}
}
