package compaction

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"icetender/internal/engine"
	"icetender/internal/iceberg/keyrange"
)

// merger plans the sorting of one partition, from its files' ranges and runs alone.
type merger struct {
	settings
	partition *partition
	// budget is the most bytes that one group may have.
	budget int64
	// lead is the field of the order whose ranges are compared. curve is the newest one that several files share.
	lead  int
	curve string
	// open are the stretches that may still be merged in this round.
	open []*stretch

	groups []group
	// later is the bytes of the merges that cannot be done, or not be finished, in this round.
	later int64
	// wake, unless zero, is when time alone will bring work.
	wake time.Time
}

// mostMerges bounds the time that planning one round takes for a partition.
const mostMerges = 100

func (s settings) planSort(p *partition, now time.Time, budget int64) *merger {
	m := &merger{settings: s, partition: p, budget: budget, lead: s.order.leadIn(p)}
	var fresh []file
	written := p.written
	for _, f := range p.files {
		if f.name.Run == "" {
			fresh = append(fresh, f)
		}
		written, m.curve = latest(written, f.written()), max(m.curve, f.name.Curve)
	}
	m.addSorted()
	for _, files := range chunks(fresh, m.lead, budget) {
		m.open = append(m.open, &stretch{m.hullOf(files), uuid.NewString(), files, true})
	}
	if !s.order.curved() {
		m.joinNeighbours(now)
	}
	if paying := m.paying(m.open, mostRuns); m.isDue(written, now, func() bool { return len(paying) > 0 }) {
		for _, tangle := range paying {
			m.merge(tangle)
		}
	}
	for range mostMerges {
		key, runs := deepest(m.open)
		if len(runs) <= mostRuns {
			break
		}
		m.merge(tangleAt(m.open, runs[schedule(runs):], key))
	}
	m.close(m.open)
	return m
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// paying are the tangles that are worth merging for good. Where one is not, its smaller runs may be, up to some levels down.
func (m *merger) paying(stretches []*stretch, levels int) (all [][]*stretch) {
	for _, tangle := range tangles(stretches) {
		if pays(tangle, !m.order.curved() && m.order.floating(m.lead)) {
			all = append(all, tangle)
		} else if levels > 1 {
			all = append(all, m.paying(inRuns(tangle, runsOf(tangle)[1:]), levels-1)...)
		}
	}
	return all
}

// isDue reports whether work that waits for rows to be old can be done now. If there is such work for later, it notes when.
func (m *merger) isDue(written, now time.Time, exists func() bool) bool {
	due := written.Add(m.settle)
	if due.After(now) && (m.wake.IsZero() || due.Before(m.wake)) && exists() {
		m.wake = due
	}
	return !due.After(now)
}

// addSorted opens a stretch for each sorted file. A file on the shared curve ends where the next of its series starts.
func (m *merger) addSorted() {
	starts := map[uint64][]uint64{}
	for _, f := range m.partition.files {
		if m.onCurve(f) {
			starts[f.name.Series] = append(starts[f.name.Series], f.name.From)
		}
	}
	for _, series := range starts {
		slices.Sort(series)
	}
	for _, f := range m.partition.files {
		if f.name.Run == "" {
			continue
		}
		s := &stretch{Range: m.hullOf([]file{f}), run: f.name.Run, files: []file{f}, planned: m.deleteHeavy(f)}
		if series, end := starts[f.name.Series], f.name.End; m.onCurve(f) {
			if next, _ := slices.BinarySearch(series, f.name.From+1); next < len(series) && f.name.From < end {
				end = series[next]
			}
			s.Range = keyrange.Range{Lo: keyrange.OfNumber(f.name.From), Hi: keyrange.OfNumber(end)}
		}
		m.open = append(m.open, s)
	}
}

func (m *merger) onCurve(f file) bool { return m.curve != "" && f.name.Curve == m.curve }

// hullOf takes the runs of a curve to overlap everywhere, since a filter on one of its columns or another meets them all.
func (m *merger) hullOf(files []file) keyrange.Range {
	if m.order.curved() {
		return keyrange.Any
	}
	hull := keyrange.None
	for _, f := range files {
		hull = hull.Hull(f.ranges[m.lead])
	}
	return hull
}

func newestIn(files []file) (written int64) {
	for _, f := range files {
		written = max(written, f.name.Written)
	}
	return written
}

func (m *merger) remove(stretches []*stretch) {
	gone := map[*stretch]bool{}
	for _, s := range stretches {
		gone[s] = true
	}
	m.open = slices.DeleteFunc(m.open, func(s *stretch) bool { return gone[s] })
}

// join plans to make some stretches one, in a new run.
func (m *merger) join(stretches []*stretch) *stretch {
	joined := &stretch{stretches[0].Range, uuid.NewString(), filesOf(stretches), true}
	for _, s := range stretches {
		joined.Range = joined.Hull(s.Range)
	}
	m.remove(stretches)
	m.open = append(m.open, joined)
	return joined
}

// close takes stretches out of this round, and makes groups of those that are planned.
func (m *merger) close(stretches []*stretch) {
	for _, s := range stretches {
		if s.planned {
			m.add(s.files, engine.Sorting{Run: s.run})
		}
	}
	m.remove(stretches)
}

// add keeps files on the shared curve if they all are on it, because their run may have others that stay.
func (m *merger) add(files []file, sorting engine.Sorting) {
	if sorting.Written = newestIn(files); m.sharedCurves && !slices.ContainsFunc(files, func(f file) bool { return !m.onCurve(f) }) {
		sorting.Curve, sorting.CurveIn = m.curve, files[0].Entry
	}
	m.groups = append(m.groups, group{m.partition, files, &sorting})
}

// merge plans to make a tangle part of its largest run, whose other files lie outside it. If that is too much for one group, it
// plans the first step, or a merge of the smaller runs.
func (m *merger) merge(tangle []*stretch) {
	some := tangle
	for sizeOf(filesOf(some)) > m.budget {
		key, runs := deepest(some)
		var width int64
		for _, r := range runs {
			width += r.largest
		}
		// What is planned for this round must be written before a step can take it. A step needs room for more than
		// the files that cover its end.
		waits := slices.ContainsFunc(some, func(s *stretch) bool { return s.planned })
		if waits || (2*width <= m.budget || len(runs) == 2) && m.step(some) || len(runs) == 2 {
			m.later += sizeOf(filesOf(slices.DeleteFunc(slices.Clone(tangle), func(s *stretch) bool { return s.planned })))
			m.close(tangle)
			return
		}
		some = tangleAt(some, runs[1:], key)
	}
	m.join(some).run = runsOf(some)[0].id
}
