package simulation

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"icetender/internal/control/supervisor"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

func onSpark(p policy.Policy) policy.Policy {
	p.Engine = policy.Spark
	return p
}

// withSpark is a world with a cluster, in which each table has three small files. Auto takes on four.
func withSpark(t *testing.T, tables ...string) *world {
	w := newWorld(t, 1, tables...)
	w.spark, w.settings.NativeMaxBytes = w.cluster, 4*fileBytes
	for _, short := range tables {
		w.write(short, 3)
	}
	return w
}

func TestAutoSendsSparkOnlyWhatNeedsIt(t *testing.T) {
	w := withSpark(t, "small", "large", "sorted", "unsafe")
	w.create("healthy")
	sorting := with(eager(onCommit("sort", "merge"), "sort", "true"), func(p *policy.Policy) { p.Attach = []string{"lake.db.sorted", "lake.db.healthy"} })
	w.apply(onCommit("merge", "merge"), sorting)
	w.write("large", 7)
	w.write("unsafe", 7)
	for short, want := range map[string]string{
		"healthy": "not-needed native ", "unsafe": "refused native ", "sorted": "done spark the strategy is sort",
		"small": "done native the plan's 192 MiB are within the native limit of 256 MiB",
		"large": "done spark the plan's 640 MiB are over the native limit of 256 MiB",
	} {
		w.event(short)
		w.minutes(2)
		step := w.runs(short)[0].Steps[0]
		equal(t, short, fmt.Sprintf("%s %s %s", step.Outcome, step.Engine, step.EngineReason), want)
	}
	equal(t, "jobs", len(w.cluster.jobs), 2)
}

func TestWithNoSparkALargePlanGoesOnInSlices(t *testing.T) {
	w := withSpark(t, "a")
	w.spark = supervisor.NoSpark{}
	w.apply(onCommit("merge", "merge"))
	w.write("a", 7)
	w.event("a")
	w.minutes(5)
	w.wantStory("a", "commit: partial | commit: partial | commit: done")
}

func TestEveryMishapOfASubmitEndsInOneJobAndOneRun(t *testing.T) {
	for mishap, arrange := range map[string]func(*cluster){
		"throttled":   func(c *cluster) { c.answers = []error{errThrottled, errThrottled} },
		"lost reply":  func(c *cluster) { c.answers, c.silent, c.startsIn = []error{errNoReply}, true, 5*time.Minute },
		"lost events": func(c *cluster) { c.silent = true },
		"a long job":  func(c *cluster) { c.startsIn = 25 * time.Minute },
	} {
		t.Run(mishap, func(t *testing.T) {
			w := withSpark(t, "a")
			arrange(w.cluster)
			w.apply(onSpark(onCommit("merge", "merge")), onCommit("expire", "expire"))
			w.event("a")
			w.minutes(30)
			equal(t, "jobs", len(w.cluster.jobs), 1)
			equal(t, "runs", len(w.runs("a")), 1)
			r := w.runs("a")[0]
			equal(t, "run", fmt.Sprint(r.State, " ", r.JobID, " ", r.Steps[0].Outcome), "succeeded job-1 done")
		})
	}
}

func TestARejectedSubmitReleasesTheSlots(t *testing.T) {
	w := withSpark(t, "a")
	w.cluster.answers = []error{fmt.Errorf("%w: no such application", run.ErrRejected)}
	w.apply(onSpark(onCommit("merge", "merge")))
	w.event("a")
	w.advance(time.Second)
	contains(t, "error", w.runs("a")[0].Error, "no such application")
	equal(t, "slots are free", w.ledger("a").Open == nil, true)
}

func TestAKilledJobShowsItsErrorAndItsLogs(t *testing.T) {
	w := withSpark(t, "a")
	w.apply(onSpark(onCommit("merge", "merge")))
	w.event("a")
	w.advance(42 * time.Second)
	w.cluster.jobs[0].process.dead = true
	w.minutes(4)
	w.wantStory("a", "commit: failed | commit: done")
	r := w.runs("a")[0]
	contains(t, "error", r.Error, errDead.Error())
	equal(t, "logs", r.Logs, "s3://logs/job-1")
}

func TestAJobThatStartsAfterItsClaimWasTakenOverDoesNothing(t *testing.T) {
	w := withSpark(t, "a")
	w.cluster.answers, w.cluster.silent = []error{errNoReply}, true
	w.apply(onSpark(onCommit("merge", "merge")))
	w.event("a")
	w.advance(time.Second)
	must(w.operator().Release(t.Context(), tableName("a")))
	w.cluster.startsIn = 5 * time.Minute
	w.minutes(2)
	equal(t, "the first job has ended", w.cluster.jobs[0].status.Ended, true)
	equal(t, "files", w.tables["a"].files, 3)
	w.minutes(8)
	w.wantStory("a", "commit: skipped | commit: done")
}

func TestCancelStopsTheSparkJob(t *testing.T) {
	w := withSpark(t, "a")
	w.apply(onSpark(onCommit("merge", "merge")))
	w.event("a")
	w.advance(10 * time.Second)
	must(w.operator().Cancel(t.Context(), w.runs("a")[0].ID))
	w.minutes(10)
	w.wantStory("a", "commit: skipped")
	equal(t, "state", w.runs("a")[0].State, run.Cancelled)
	equal(t, "files", w.tables["a"].files, 3)
}

func TestTheRunsOfABatchThatEndAtOnceFreeItsCapacity(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed, "a", "b")
		w.spark, w.cluster.startsIn = w.cluster, time.Hour
		w.apply(with(onSpark(onCron("expire", "expire", "1 12 * * *")), func(p *policy.Policy) { p.BatchSize = 2 }))
		w.minutes(2)
		equal(t, "reservations", len(w.capacity()), 1)
		for _, short := range []string{"a", "b"} {
			w.spawn(func(ctx context.Context) error { _, err := w.operator().Release(ctx, tableName(short)); return err }, nil)
		}
		w.advance(time.Second)
		equal(t, "reservations", len(w.capacity()), 0)
	}
}

func prioritised(short string, priority int) policy.Policy {
	p := onSpark(eager(onCommit(short, "merge")))
	p.Attach, p.Priority = []string{"lake.db." + short}, priority
	return p
}

func TestWaitingRunsStartByPriorityAndThenByAge(t *testing.T) {
	order := []string{"first", "old", "young", "urgent"}
	w := withSpark(t, order...)
	w.settings.MaxSparkJobs = 1
	w.apply(prioritised("first", 0), prioritised("old", 0), prioritised("young", 0), prioritised("urgent", 5))
	for _, short := range order {
		w.event(short)
		w.advance(time.Second)
	}
	equal(t, "state", w.runs("urgent")[0].State, run.Waiting)
	w.minutes(10)
	slices.SortFunc(order, func(a, b string) int { return w.runs(a)[0].FinishedAt.Compare(w.runs(b)[0].FinishedAt) })
	equal(t, "order", fmt.Sprint(order), "[first urgent old young]")
	equal(t, "jobs at once", w.cluster.peak, 1)
}

func TestALowPriorityDoesNotWaitForEver(t *testing.T) {
	w := withSpark(t, "low", "x", "y", "z")
	w.settings.MaxSparkJobs, w.cluster.startsIn = 1, 5*time.Minute
	w.apply(prioritised("low", -1), prioritised("x", 5), prioritised("y", 5), prioritised("z", 5))
	for minute := range 80 {
		for _, short := range []string{"x", "y", "z"} {
			w.write(short, 1)
			w.event(short)
		}
		if w.minutes(1); minute == 0 {
			w.event("low")
		} else if minute == 55 {
			w.wantStory("low", "commit: pending")
		}
	}
	w.wantStory("low", "commit: done")
}

func TestCapsOnVCPUsAndOnAGroupsJobsHold(t *testing.T) {
	for want, limit := range map[int]func(*world){
		2: func(w *world) { w.settings.MaxSparkVCPUs = 8; w.apply(onSpark(onCommit("merge", "merge"))) },
		1: func(w *world) { w.publish(grouped(policy.Group{MaxSparkJobs: 1}, onSpark(onCommit("merge", "merge")))) },
	} {
		tables := []string{"a", "b", "c", "d"}
		w := withSpark(t, tables...)
		limit(w)
		for _, short := range tables {
			w.event(short)
		}
		w.minutes(10)
		equal(t, "jobs at once", w.cluster.peak, want)
		for _, short := range tables {
			w.wantStory(short, "commit: done")
		}
	}
}
