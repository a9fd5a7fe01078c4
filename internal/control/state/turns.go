package state

import (
	"icetender/internal/control/store"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
)

// Turn records which run is refreshing an ownership index, so that other runs do not repeat the work.
type Turn struct {
	// Table is nil while no run has the turn.
	Table   *name.Table `json:"table,omitempty"`
	Run     string      `json:"run,omitempty"`
	Attempt int         `json:"attempt,omitempty"`
}

// Fence is the fence of the run that has the turn.
func (t Turn) Fence() run.Fence { return run.Fence{Run: t.Run, Attempt: t.Attempt} }

// Turn returns the turn for the named work, for changing.
func (tx *Tx) Turn(work string) *Turn {
	return track(tx, store.Key{Partition: "turns", Sort: work}, Turn{}, func(_ *Turn, item *store.Item) {
		item.Expires = tx.Now().Add(HistoryAge)
	})
}
