package compaction

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"icetender/internal/engine"
)

// This file plans the steps of a merge that is too large for one group.

// step plans to merge a tangle from its lowest key on, as far as the budget goes. The rows past that key become a run of
// their own, which the next step takes. It reports false if it can make no headway.
func (m *merger) step(tangle []*stretch) bool {
	if files := filesOf(tangle); m.order.curved() && (m.hasDrifted(files) || slices.ContainsFunc(files, func(f file) bool { return !m.onCurve(f) })) {
		return m.sharedCurves && m.redraw(tangle)
	}
	n := 0
	for room := m.budget; sizeOf(tangle[n].files) <= room; n++ {
		room -= sizeOf(tangle[n].files)
	}
	cut, into := tangle[n].Lo, runsOf(tangle)[0].id
	taken := slices.DeleteFunc(slices.Clone(tangle[:n]), func(s *stretch) bool { return s.Lo == cut })
	// The files of a run that has been put on another curve may overlap one another.
	if len(runsOf(taken)) < 2 && (!m.order.curved() || len(taken) < 3) {
		return false
	}
	m.add(filesOf(taken), engine.Sorting{Run: into, Cut: []byte(cut), CutField: m.lead, Tail: uuid.NewString()})
	m.later -= sizeOf(filesOf(taken))
	return true
}

// newCurve names a curve after the newest rows that it is drawn over. The names of later curves sort after it.
func newCurve(files []file, after string) string {
	return fmt.Sprintf("%012dx%08x", max(newestIn(files), drawnAt(after)+1), rand.Uint32())
}

func drawnAt(curve string) int64 {
	text, _, _ := strings.Cut(curve, "x")
	at, _ := strconv.ParseInt(text, 10, 64)
	return at
}

// hasDrifted reports whether the shared curve would be a poor fit, because an eighth of the rows came after it was drawn.
func (m *merger) hasDrifted(files []file) bool {
	var newer, all int64
	for _, f := range files {
		if all += f.Records; !m.onCurve(f) && f.name.Written > drawnAt(m.curve) {
			newer += f.Records
		}
	}
	return newer > all/8
}

// redraw plans to put some files of one run on the shared curve, since only positions on one curve can be merged by range.
func (m *merger) redraw(tangle []*stretch) bool {
	all := filesOf(tangle)
	sorting := engine.Sorting{Curve: m.curve}
	if at := slices.IndexFunc(m.partition.files, m.onCurve); at >= 0 && !m.hasDrifted(all) {
		sorting.CurveIn = m.partition.files[at].Entry
	} else {
		sorting.Curve = newCurve(all, m.curve)
		for _, f := range all {
			sorting.CurveOver = append(sorting.CurveOver, f.Entry)
		}
	}
	off := slices.DeleteFunc(all, func(f file) bool { return f.name.Curve == sorting.Curve })
	// Files that were written one after another lie near one another.
	slices.SortStableFunc(off, func(a, b file) int {
		return cmp.Or(cmp.Compare(a.name.Run, b.name.Run), cmp.Compare(a.name.Curve, b.name.Curve), cmp.Compare(a.name.From, b.name.From),
			cmp.Compare(a.name.Series, b.name.Series), cmp.Compare(a.name.Number, b.name.Number))
	})
	n := 0
	for room := m.budget; n < len(off) && off[n].name.Run == off[0].name.Run && off[n].Size <= room; n++ {
		room -= off[n].Size
	}
	if n > 0 {
		sorting.Run, sorting.Written = off[0].name.Run, newestIn(off[:n])
		m.groups = append(m.groups, group{m.partition, off[:n], &sorting})
	}
	return n > 0
}
