package state

import (
	"context"
	"time"

	"icetender/internal/control/store"
)

// TimerKind is what a timer's expansions do with each table.
type TimerKind string

// The kinds of timer.
const (
	// CronTimer triggers a policy on its tables.
	CronTimer TimerKind = "cron"
	// PollTimer treats a catalog's changed metadata locations as commits.
	PollTimer TimerKind = "poll"
	// ChangeTimer has a changed commit policy look at its tables again.
	ChangeTimer TimerKind = "change"
)

// TimerID names a timer by its policy or, for a poll, its catalog.
type TimerID struct {
	Kind TimerKind `json:"kind"`
	Name string    `json:"name"`
}

// Timer is when something last fired, and the expansion of that fire while it is open.
type Timer struct {
	TimerID
	Fired     time.Time  `json:"fired,omitzero"`
	Expansion *Expansion `json:"expansion,omitempty"`
}

// Expansion is how far the listing of a fire's tables has come.
type Expansion struct {
	// Scopes is a hash of the listings. If the configuration changes them, the expansion starts over.
	Scopes string `json:"scopes,omitempty"`
	Scope  int    `json:"scope,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Error is why the last try stopped.
	Error string `json:"error,omitempty"`
}

// Timers are all that have ever fired.
func (s *State) Timers(ctx context.Context) ([]Timer, error) {
	return values[Timer](s.store.List(ctx, store.Range{In: "timers"}))
}

// Timer is the one named, or one that has never fired.
func (tx *Tx) Timer(id TimerID) *Timer {
	key := store.Key{Partition: "timers", Sort: string(id.Kind) + "#" + id.Name}
	return track(tx, key, Timer{TimerID: id}, func(_ *Timer, item *store.Item) {
		item.Expires = tx.Now().Add(idleAge)
	})
}
