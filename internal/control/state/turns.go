package state

import (
	"icetender/internal/control/store"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
)

// Turn names the run that is doing some work for all, such as refreshing a catalog's ownership index.
type Turn struct {
	// Table is nil while no run has the turn.
	Table   *name.Table `json:"table,omitempty"`
	Run     string      `json:"run,omitempty"`
	Attempt int         `json:"attempt,omitempty"`
}

// Fence is that of the run.
func (t Turn) Fence() run.Fence { return run.Fence{Run: t.Run, Attempt: t.Attempt} }

// Turn is the one for the named work.
func (tx *Tx) Turn(work string) *Turn {
	return track(tx, store.Key{Partition: "turns", Sort: work}, Turn{}, func(_ *Turn, item *store.Item) {
		item.Expires = tx.Now().Add(HistoryAge)
	})
}
