package run

import "time"

// Figure is an amount of finished work out of a total. Total is 0 when it is not known.
type Figure struct {
	Done      int64 `json:"done"`
	Total     int64 `json:"total"`
	Estimated bool  `json:"estimated"`
}

// Progress is one report of how far a step has come. Only a run's latest is kept.
type Progress struct {
	Attempt  int       `json:"attempt"`
	Sequence int       `json:"sequence"`
	At       time.Time `json:"at"`
	// Step indexes the run's steps.
	Step int `json:"step"`
	// Phase is a word or two, such as "rewriting" or "deleting".
	Phase string `json:"phase"`
	Files Figure `json:"files"`
	Bytes Figure `json:"bytes"`
}

// After reports whether p is a later report than q.
func (p Progress) After(q Progress) bool {
	return p.Attempt > q.Attempt || p.Attempt == q.Attempt && p.Sequence > q.Sequence
}
