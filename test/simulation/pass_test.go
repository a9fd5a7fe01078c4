package simulation

import (
	"context"
	"testing"
	"time"

	"icetender/internal/control/ops"
	"icetender/internal/control/queue"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

func TestTheRunsOfOneFireBelongToOnePass(t *testing.T) {
	w := newWorld(t, 1, "a", "b")
	w.apply(eager(manual("merge", "merge"), "takes", "100s"), onCron("expire", "expire", "1 12 * * *"))
	began := map[string]time.Time{}
	w.inPass = func(_ context.Context, table string, pass maintenance.Pass) { began[table] = pass.Began }
	// Table b is busy at the fire, and gets its turn a minute later.
	w.write("b", 3)
	w.claim("b", "merge")
	w.minutes(2)
	equal(t, "tables begun", len(began), 1)
	w.minutes(5)
	w.wantStory("b", "manual: done | cron: not-needed")
	equal(t, "the late table's pass", began["b"].UTC(), began["a"].UTC())
	if fire := time.Date(2041, 3, 4, 12, 1, 0, 0, time.UTC); began["a"].Before(fire) || began["a"].After(fire.Add(time.Minute)) {
		t.Errorf("the pass began at %s, and the cron fired at %s", began["a"], fire)
	}
}

func TestATurnAtSharedWorkEndsWithItsRunsLease(t *testing.T) {
	w := newWorld(t, 1, "a", "b")
	w.apply(eager(onCommit("expire", "expire")))
	got := map[string]bool{}
	w.inPass = func(ctx context.Context, table string, pass maintenance.Pass) {
		got[table] = must(pass.Turn(ctx, "index")) != nil
		if table == "a" {
			w.sleep(ctx, time.Hour)
		}
	}
	w.queues.stopped[queue.CommitWork] = true
	w.write("a", 1)
	w.event("a")
	w.advance(time.Second)
	job := w.work(nil)
	w.advance(time.Second)
	equal(t, "the first run has the turn", got["a"], true)

	w.claim("b")
	w.advance(time.Second)
	equal(t, "another run has it meanwhile", got["b"], false)

	job.dead = true
	w.advance(3 * time.Minute)
	w.claim("b")
	w.advance(time.Second)
	equal(t, "another run has it once the first is dead", got["b"], true)
}

func TestACronComesBackForWorkThatWasPostponed(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCron("nightly", "merge", "1 12 * * *"))
	w.write("a", 3)
	w.busyUntil = w.now.Add(30 * time.Minute)
	w.minutes(29)
	w.wantStory("a", "cron: not-needed")
	w.minutes(60)
	w.wantStory("a", "cron: not-needed | cron: done")
}

func TestTwoCommandsInOneInstantGetRunsOfTheirOwn(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(manual("merge", "merge"))
	var runs [2]run.Run
	claim := func(i int) {
		runs[i] = *must(w.operator().Claim(context.Background(), w.cfg, ops.Order{Table: tableName("a"), Salt: int64(i+1) << 32}))
	}
	w.store.beforeSwap = func() { claim(0) }
	claim(1)
	equal(t, "the winner's run", runs[0].State, run.Claimed)
	equal(t, "the loser's step", runs[1].Steps[0].Code, "busy")
}
