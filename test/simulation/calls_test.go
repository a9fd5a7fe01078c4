package simulation

import (
	"context"
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/model/policy"
)

// counted is the calls that do makes, by kind. Their budgets are checked on the real adapters, in package localstack.
func (w *world) counted(do func()) map[string]int {
	clear(w.calls)
	do()
	return maps.Clone(w.calls)
}

func TestAnUnchangedTableCostsOneCatalogCall(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCron("often", "merge", "*/5 * * * *"))
	w.minutes(6)
	w.queues.stopped[queue.Cron] = true
	w.minutes(5)
	calls := w.counted(func() {
		w.queues.open(queue.Cron)
		w.advance(time.Second)
	})
	w.wantStory("a", "cron: not-needed | cron: not-needed")
	equal(t, "catalog calls and samples", [2]int{calls["catalog"], calls["sample"]}, [2]int{1, 0})

	w.write("a", 3)
	w.minutes(5)
	w.wantStory("a", "cron: not-needed | cron: not-needed | cron: done")
}

// fleet is a world whose tables have each had one turn of a nightly cron, by an expansion that met its
// deadline after every page. It returns the calls of that expansion.
func fleet(t *testing.T, tables int, worked bool) (*world, map[string]int) {
	w := newWorld(t, 1)
	for i := range tables {
		w.create(fmt.Sprintf("t%06d", i))
	}
	w.apply(onCron("nightly", "merge", "1 12 * * *"), with(onCommit("expire", "expire"), func(p *policy.Policy) { p.Group = "team" }))
	w.queues.stopped[queue.Expand], w.queues.stopped[queue.Cron] = true, true
	w.minutes(2)
	passes := 0
	calls := w.counted(func() {
		for must(w.state.Timers(t.Context()))[0].Expansion != nil {
			before := len(w.queues.held[queue.Cron])
			if err := w.expand(overdue{t.Context()}, w.queues.held[queue.Expand][0]); err != nil {
				t.Fatal(err)
			}
			if passes++; len(w.queues.held[queue.Cron])-before > 100 {
				t.Fatal("a pass held more than one page of tables")
			}
		}
	})
	equal(t, "tasks", len(w.queues.held[queue.Cron]), tables)
	equal(t, "passes", passes, tables/100+1)
	if worked {
		for _, body := range w.queues.held[queue.Cron] {
			w.spawn(func(ctx context.Context) error { return w.scheduler().Dispatch(ctx, body) }, nil)
			w.advance(time.Millisecond)
		}
		w.advance(time.Minute)
		equal(t, "runs", len(must(w.state.Recent(t.Context(), 0))), tables)
	}
	return w, calls
}

func TestExpandingAHundredThousandTablesIsLinearAcrossDeadlines(t *testing.T) {
	_, few := fleet(t, 1_000, false)
	_, many := fleet(t, 100_000, false)
	t.Logf("1,000 tables: %v; 100,000: %v", few, many)
	for kind, n := range many {
		if n > 100*few[kind] {
			t.Errorf("%d %s calls for 100,000 tables, and %d for 1,000", n, kind, few[kind])
		}
	}
}

func TestSoakAnIdleMinuteCostsTheSameForAnyNumberOfTables(t *testing.T) {
	idle := func(tables int) string {
		w, _ := fleet(t, tables, true)
		return fmt.Sprint(w.counted(func() { w.minutes(1) }))
	}
	many := 2_000
	if os.Getenv("ICETENDER_SOAK") != "" {
		many = 100_000
	}
	few := idle(10)
	equal(t, "calls", idle(many), few)
	t.Logf("an idle minute with 10 tables or %d: %s", many, few)
}
