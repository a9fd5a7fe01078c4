package ledger

import (
	"time"

	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// How a failing table is slowed down: the wait doubles from FirstRetry, and at MaxFailures the table is parked.
const (
	FirstRetry  = time.Minute
	MaxFailures = 8
	// ParkedRetry lets a table that was parked by an outage come back by itself.
	ParkedRetry = 24 * time.Hour
	// RemindEvery is how often reconcile counts a parked table, which keeps its alarm raised.
	RemindEvery = 30 * time.Minute
)

// Parked says why a table's maintenance has stopped until a person looks at it.
type Parked struct {
	At time.Time `json:"at"`
	outcome.Reason
	// Unsafe is set when records went missing. Only cures run then, until the table is resumed.
	Unsafe bool      `json:"unsafe,omitempty"`
	Remind time.Time `json:"remind"`
}

// Unpark forgets the table's failures.
func (l *Ledger) Unpark() { l.Failures, l.RetryAt, l.Parked = 0, time.Time{}, nil }

// count adds a finished run to the table's failures, or clears them if it went well. It reports whether the run parked
// the table.
func (l *Ledger) count(r run.Run, now time.Time) bool {
	why := r.Failure()
	switch {
	case why.Code == outcome.CodeRecordsMissing:
		l.Parked = &Parked{At: now, Reason: why, Unsafe: true, Remind: now}
		return true
	case why.Code == outcome.CodeNeverStarted, l.Parked != nil && l.Parked.Unsafe:
	case r.State == run.Succeeded && r.Ended(outcome.Done, outcome.NotNeeded, outcome.Partial):
		l.Unpark()
	case r.State == run.Failed && r.Task.Trigger != run.Manual:
		l.Failures++
		if l.Failures < MaxFailures {
			l.RetryAt = now.Add(FirstRetry << (l.Failures - 1))
			return false
		}
		l.RetryAt = now.Add(ParkedRetry)
		l.Parked = &Parked{At: now, Reason: why, Remind: now}
		return true
	}
	return false
}
