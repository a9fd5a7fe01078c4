package web

import (
	"cmp"

	"icetender/internal/control/state"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
)

// grade sums up a table's health in a word.
type grade string

const (
	parked     grade = "parked"
	failing    grade = "failing"
	refused    grade = "refused"
	fragmented grade = "fragmented"
	unsampled  grade = "unsampled"
	healthy    grade = "healthy"
)

// grades are in the fleet's order, worst first.
var grades = []grade{parked, failing, refused, fragmented, unsampled, healthy}

// A table is fragmented when it has at least fragmentedFiles fragments, and they are at least fragmentedShare of all
// its files. A fragment is a small file or a delete file that compaction could remove.
const (
	fragmentedFiles = 10
	fragmentedShare = 0.25
)

// Label is the grade as the pages write it. The grade itself is also a CSS class and a value in addresses.
func (g grade) Label() string {
	if g == unsampled {
		return "not read yet"
	}
	return string(g)
}

// tableHealth is a table as the pages show it.
type tableHealth struct {
	state.Health
	Name   string
	Grade  grade
	Excess int64
	// Why says what is wrong, if it is more than the figures show.
	Why string
}

func isFragmented(s *sample.Sample) bool {
	fragments := min(s.SmallFiles+s.DeleteFiles, s.ExcessFiles)
	return fragments >= fragmentedFiles && float64(fragments) >= fragmentedShare*float64(s.DataFiles+s.DeleteFiles)
}

func judge(h state.Health) tableHealth {
	t := tableHealth{Health: h, Name: h.Table.String(), Grade: healthy, Why: cmp.Or(h.Parked, h.LastRun.Trouble)}
	if h.Sample != nil {
		t.Excess = h.Sample.ExcessFiles
	}
	switch {
	case h.Parked != "":
		t.Grade = parked
	case h.LastRun.State == run.Failed:
		t.Grade = failing
	case h.LastRun.Trouble != "":
		t.Grade = refused
	case h.Sample == nil:
		t.Grade = unsampled
	case isFragmented(h.Sample):
		t.Grade = fragmented
	}
	return t
}
