package state

import (
	"context"

	"icetender/internal/control/store"
	"icetender/internal/model/run"
)

// Reservation is the capacity that one Spark job holds from its admission to its end.
type Reservation struct {
	VCPUs  int      `json:"vcpus"`
	Groups []string `json:"groups,omitempty"`
	// Runs counts the job's open runs, so that closing one of them need not read the others.
	Runs int `json:"runs"`
}

// Capacity is the reservations in force, by task.
type Capacity map[string]Reservation

// Leave takes one run off its task's reservation, and ends the reservation with the last.
func (c Capacity) Leave(task string) {
	held := c[task]
	held.Runs--
	if c[task] = held; held.Runs <= 0 {
		delete(c, task)
	}
}

// Capacity is the reservations in force.
func (tx *Tx) Capacity() Capacity {
	return *track(tx, store.Key{Partition: "capacity", Sort: "capacity"}, Capacity{}, nil)
}

func spendPartition(group, day string) string { return "spend#" + day + "#" + group }

// Charge adds a run's cost to what a group has spent on a day. The sum is spread over several records, so that runs
// which end together seldom write the same one.
func (tx *Tx) Charge(group, day, runID string, usd float64) {
	key := store.Key{Partition: spendPartition(group, day), Sort: "spend#" + run.Digest(1, runID)}
	*track(tx, key, 0.0, func(_ *float64, item *store.Item) { item.Expires = tx.Now().Add(HistoryAge) }) += usd
}

// Spent is what a group's runs that ended on a day, written 2006-01-02, have cost in US dollars.
func (s *State) Spent(ctx context.Context, group, day string) (usd float64, err error) {
	parts, err := values[float64](s.store.List(ctx, store.Range{In: spendPartition(group, day)}))
	for _, part := range parts {
		usd += part
	}
	return usd, err
}
