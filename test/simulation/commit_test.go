package simulation

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

func TestACommitRunsItsChainInOrderAsOneRun(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("expire", "expire"), onCommit("merge", "merge"), onCron("nightly", "merge", "@daily"))
	w.write("a", 5)
	equal(t, "reason", w.event("a").Code, "enqueued")
	w.minutes(1)

	w.wantStory("a", "commit: done not-needed")
	step := w.runs("a")[0].Steps[0]
	equal(t, "first step", step.Policy, "merge")
	equal(t, "files before and after", [2]int64{step.Before.DataFiles, step.After.DataFiles}, [2]int64{5, 1})
	equal(t, "snapshot after", step.AfterSnapshotID, w.tables["a"].head())
}

func TestAThousandCommitsInOneCooldownMakeTwoRunsAndTheLastIsSampled(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"))
	for i := range 1000 {
		if i%120 == 0 {
			w.scheduled()
		}
		w.write("a", 1)
		w.event("a")
		if l := w.ledger("a"); len(l.Pending) > 1 {
			t.Fatalf("pending tasks: %v", l.Pending)
		}
		w.advance(500 * time.Millisecond)
	}
	last := w.tables["a"].head()
	w.minutes(30)
	equal(t, "runs", len(w.runs("a")), 2)
	equal(t, "last snapshot sampled", w.seen["merge"+w.tables["a"].uuid], last)
	equal(t, "files", w.tables["a"].files, 1)
}

func TestACommitOneSecondAfterARunWaitsOutTheCooldown(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"))
	w.write("a", 3)
	w.event("a")
	w.advance(7 * time.Second)
	w.wantStory("a", "commit: done")

	w.write("a", 1)
	equal(t, "reason", w.event("a").Code, "cooldown")
	w.minutes(9)
	w.wantStory("a", "commit: done")
	w.minutes(3)
	w.wantStory("a", "commit: done | commit: done")
}

func TestOurOwnCommitsDoNotKeepItRunning(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(eager(onCommit("merge", "merge"), "min-files", "1"))
	w.committed = func(t table) {
		w.spawn(func(ctx context.Context) error { _, err := w.scheduler().Commit(ctx, t.name); return err }, nil)
	}
	w.tables["a"].files = 2
	w.write("a", 1)
	w.minutes(60)
	w.wantStory("a", "commit: done | commit: not-needed")
	equal(t, "reason", w.runs("a")[1].Steps[0].Code, "no-new-commits")
}

func TestFiftyDispatchersStartOneJob(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"))
	w.queues.stopped[queue.Commit] = true
	w.write("a", 3)
	w.event("a")
	for range 50 {
		w.queues.deliver(queue.Commit, w.queues.held[queue.Commit][0], 1)
	}
	w.minutes(1)
	w.wantStory("a", "commit: done")
	equal(t, "attempts", w.runs("a")[0].Attempt, 1)
}

func TestPoliciesThatDisagreeOnAuthEnqueueNothing(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"), with(onCommit("expire", "expire"), func(p *policy.Policy) { p.Auth = "other" }))
	w.write("a", 3)
	equal(t, "reason", w.event("a").Code, "auth-disagrees")
	w.minutes(30)
	w.wantStory("a", "")
	contains(t, "explain", fmt.Sprint(w.explain("a").Problems), "merge and expire would share one job but use different auth profiles")
}

func TestAQueuedTaskKeepsItsSnapshotWithMergedJobOptions(t *testing.T) {
	w := newWorld(t, 1, "a")
	merging, expiring := onCommit("merge", "merge"), onCommit("expire", "expire")
	merging.JobOptions = map[string]string{"spark.executor.memory": "4096m", "spark.sql.adaptive.enabled": "true"}
	expiring.JobOptions = map[string]string{"spark.executor.memory": "8g", "spark.sql.adaptive.enabled": "false"}
	w.apply(merging, expiring)
	w.queues.stopped[queue.Commit] = true
	w.write("a", 3)
	w.event("a")

	w.apply(eager(merging, "min-files", "100"))
	w.queues.open(queue.Commit)
	w.advance(time.Minute)
	w.wantStory("a", "commit: done not-needed")
	equal(t, "jobOptions", fmt.Sprint(w.runs("a")[0].Task.JobOptions), "map[spark.executor.memory:8g spark.sql.adaptive.enabled:true]")
}

func TestALostTaskOnlyDelaysItsWorkAndALateOneIsDropped(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"))
	w.queues.stopped[queue.Commit] = true
	w.write("a", 3)
	w.event("a")
	w.queues.stopped[queue.Commit] = false
	w.minutes(17)
	w.wantStory("a", "commit: done")

	w.write("a", 3)
	w.queues.open(queue.Commit)
	w.minutes(2)
	w.wantStory("a", "commit: done")
}

func TestACommitWithNoPolicyOrCatalogWritesNothing(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCron("nightly", "merge", "@daily"))
	clear(w.calls)
	equal(t, "reason", w.event("a").Code, "no-policy")
	_, err := w.scheduler().Commit(t.Context(), name.Table{Catalog: "other", Namespace: []string{"db"}, Name: "a"})
	equal(t, "unknown catalog", errors.Is(err, policy.ErrUnknownCatalog), true)
	equal(t, "writes and sends", w.calls["write"]+w.calls["send"], 0)
}

func TestAChangedPolicyIsLookedAtAfresh(t *testing.T) {
	w := newWorld(t, 1, "a")
	patient := onCommit("merge", "merge")
	patient.Options = policy.Options{"min-files": "100"}
	w.apply(patient)
	w.write("a", 3)
	w.event("a")
	w.minutes(1)
	w.apply(onCommit("merge", "merge"))
	w.minutes(2)
	w.wantStory("a", "commit: not-needed | commit: done")
}

func TestAMessageThatCannotBeReadIsMalformed(t *testing.T) {
	w := newWorld(t, 1)
	newer := fmt.Sprintf(`{"format":%d,"value":{}}`, state.Format+1)
	for q, handle := range w.queues.handlers {
		for _, body := range []string{"", "{", "[]", `{"value":{}}`, `{"format":1,"value":{}}`, newer} {
			if err := handle(t.Context(), body); !errors.Is(err, queue.ErrMalformed) {
				t.Errorf("%s given %q: %v", q, body, err)
			}
		}
	}
	contains(t, "a later format", w.scheduler().Dispatch(t.Context(), newer).Error(), "written by a newer icetender")
}

func TestOnCommitWorkCannotStarveACron(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(eager(onCommit("merge", "merge"), "takes", "50s"), onCron("expire", "expire", "5 12 * * *"))
	for range 10 {
		w.scheduled()
		for range 20 {
			w.write("a", 1)
			w.event("a")
			w.advance(3 * time.Second)
		}
	}
	for _, r := range w.runs("a") {
		if r.Task.Trigger == run.OnCron && r.State == run.Succeeded {
			return
		}
	}
	t.Fatalf("the cron never ran: %s", w.story("a"))
}
