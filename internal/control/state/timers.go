package state

import (
	"cmp"
	"context"
	"time"

	"icetender/internal/control/store"
)

// TimerKind says what a timer does with each table when it fires.
type TimerKind string

// The kinds of timer.
const (
	// CronTimer triggers a policy on its tables.
	CronTimer TimerKind = "cron"
	// PollTimer treats a catalog's changed metadata locations as commits.
	PollTimer TimerKind = "poll"
	// ChangeTimer runs a changed commit policy again on the tables where the old version had been triggered.
	ChangeTimer TimerKind = "change"
)

// TimerID names a timer by its policy or, for a poll, its catalog.
type TimerID struct {
	Kind TimerKind `json:"kind"`
	Name string    `json:"name"`
}

// Describe names the timer in a message.
func (id TimerID) Describe() string {
	switch id.Kind {
	case PollTimer:
		return "the poll of catalog " + id.Name
	case ChangeTimer:
		return "the rerun of changed policy " + id.Name
	}
	return "the cron of policy " + id.Name
}

// Timer records when a cron, a poll or a policy change last fired. Expansion is set until all of its tables are triggered.
type Timer struct {
	TimerID
	Fired     time.Time  `json:"fired,omitzero"`
	Expansion *Expansion `json:"expansion,omitempty"`
	// Missed says what the last finished expansion could not list.
	Missed string `json:"missed,omitempty"`
}

// Expansion is the work of listing a fired timer's tables and triggering each. It records how far that has come, so
// that another invocation can continue.
type Expansion struct {
	// Scopes is a hash of the scopes to list. If the configuration changes them, the expansion starts over.
	Scopes string `json:"scopes,omitempty"`
	Scope  int    `json:"scope,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Error is why the last try stopped, and Stalls counts the tries in a row that stopped at the same place.
	Error  string `json:"error,omitempty"`
	Stalls int    `json:"stalls,omitempty"`
	// Missed is the first error that the expansion has gone on past.
	Missed string `json:"missed,omitempty"`
}

// Trouble says why the timer does not reach all of its tables, or is "".
func (t Timer) Trouble() string {
	if e := t.Expansion; e != nil {
		return cmp.Or(e.Error, e.Missed, t.Missed)
	}
	return t.Missed
}

// Timers returns every timer that has fired.
func (s *State) Timers(ctx context.Context) ([]Timer, error) {
	return values[Timer](s.store.List(ctx, store.Range{In: "timers"}))
}

// Timer returns the timer with this id, which is empty if it has never fired.
func (tx *Tx) Timer(id TimerID) *Timer {
	key := store.Key{Partition: "timers", Sort: string(id.Kind) + "#" + id.Name}
	return track(tx, key, Timer{TimerID: id}, func(_ *Timer, item *store.Item) {
		item.Expires = tx.Now().Add(idleAge)
	})
}
