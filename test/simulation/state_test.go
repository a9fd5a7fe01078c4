package simulation

import (
	"context"
	"testing"
	"time"

	"icetender/internal/control/state"
)

func TestAnUpdateNeverRestsOnARecordThatHasMoved(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		change := func(ctx context.Context, mine, other string) error {
			return w.state.Update(ctx, func(tx *state.Tx) error {
				if l := tx.Ledger(tableName(mine)); tx.Ledger(tableName(other)).Failures == 0 {
					l.Failures = 1
				}
				return nil
			})
		}
		must(0, w.state.Update(t.Context(), func(tx *state.Tx) error {
			tx.Ledger(tableName("a")).Tasks, tx.Ledger(tableName("b")).Tasks = 1, 1
			return nil
		}))
		w.spawn(func(ctx context.Context) error { return change(ctx, "a", "b") }, nil)
		w.spawn(func(ctx context.Context) error { return change(ctx, "b", "a") }, nil)
		w.advance(time.Second)
		equal(t, "ledgers changed", w.ledger("a").Failures+w.ledger("b").Failures, 1)
	}
}
