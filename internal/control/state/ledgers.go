package state

import (
	"context"
	"fmt"
	"iter"
	"math"
	"time"

	"icetender/internal/control/store"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
)

const pageSize = 200

// Ledger is a table's, or an empty one.
func (s *State) Ledger(ctx context.Context, table name.Table) (ledger.Ledger, error) {
	l := ledger.Ledger{Table: table}
	_, err := get(ctx, s, tableKey("ledger", table), &l)
	return l, err
}

// Ledger is a table's, or an empty one.
func (tx *Tx) Ledger(table name.Table) *ledger.Ledger {
	return track(tx, tableKey("ledger", table), ledger.Ledger{Table: table}, func(l *ledger.Ledger, item *store.Item) {
		// The hash keeps ranks apart, so that a page can start after any of them.
		suffix := "#" + item.Partition
		switch wake := l.DueAt(); {
		case l.Open != nil && l.Open.AwaitsCapacity():
			item.Index, item.Rank = waitingIndex, QueuePosition(l.Open)+suffix
		case l.Open != nil:
			item.Index, item.Rank = openIndex, rank(wake)+suffix
		case !wake.IsZero():
			item.Index, item.Rank = wakeIndex, rank(wake)+suffix
		default:
			item.Expires = tx.Now().Add(idleAge)
		}
	})
}

// QueuePosition is a waiting run's place in line, lowest first: overdue runs by age, then the rest by priority and age.
func QueuePosition(o *ledger.Open) string {
	if o.Overdue {
		return "0#" + rank(o.Since)
	}
	priority := max(min(int64(o.Run.Task.Priority), math.MaxInt32), math.MinInt32)
	return fmt.Sprintf("1#%010d#%s", math.MaxInt32-priority, rank(o.Since))
}

// Due nominates the ledgers with no open run that need attention by now, a page at a time.
func (s *State) Due(ctx context.Context, now time.Time) iter.Seq2[[]ledger.Ledger, error] {
	return pages[ledger.Ledger](ctx, s, store.Range{In: wakeIndex, To: rank(now) + "$"})
}

// Lapsed nominates the ledgers whose open run is to be looked at by now.
func (s *State) Lapsed(ctx context.Context, now time.Time) iter.Seq2[[]ledger.Ledger, error] {
	return pages[ledger.Ledger](ctx, s, store.Range{In: openIndex, To: rank(now) + "$"})
}

// WaitingForSpark nominates the ledgers whose run waits for Spark capacity, in the order of their Place.
func (s *State) WaitingForSpark(ctx context.Context) iter.Seq2[[]ledger.Ledger, error] {
	return pages[ledger.Ledger](ctx, s, store.Range{In: waitingIndex})
}

// pages walks an index. A record that cannot be read is reported after its page, and holds up no other.
func pages[T any](ctx context.Context, s *State, r store.Range) iter.Seq2[[]T, error] {
	r.Limit = pageSize
	return func(yield func([]T, error) bool) {
		for {
			items, err := s.store.Lookup(ctx, r)
			if err != nil {
				yield(nil, fmt.Errorf("reading the %s index: %w", r.In, err))
				return
			}
			page := make([]T, 0, len(items))
			for _, item := range items {
				var value T
				if bad := Decode(item.Body, &value); bad != nil {
					err = fmt.Errorf("reading %s from the state: %w", item.Sort, bad)
					continue
				}
				page = append(page, value)
			}
			if len(items) == 0 || !yield(page, err) || len(items) < r.Limit {
				return
			}
			if r.From = items[len(items)-1].Rank + "!"; r.To != "" && r.From >= r.To {
				return
			}
		}
	}
}
