package localstack_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"icetender/internal/model/run"
)

func burstCoalesces(t *testing.T, w *world) {
	const table, senders = "lake.hooked.burst", 3
	burst := func() {
		var sending sync.WaitGroup
		for range senders {
			sending.Go(func() {
				for range 111 {
					w.notify(t, "hooked.burst")
				}
			})
		}
		sending.Wait()
	}
	w.fragment(t, "hooked.burst")
	before := w.Calls("CommitRole")

	// A third arrive while the task is queued, a third while its run is claimed, and the rest as it runs and after.
	dispatch, work := w.Hold("CommitQueue"), w.Hold("CommitWorkQueue")
	burst()
	w.wantDepth(t, "CommitQueue", 1)
	dispatch()
	w.Quiet(t)
	burst()
	w.wantDepth(t, "CommitWorkQueue", 1)
	work()
	burst()
	w.Quiet(t)
	last := w.do(t, write{Table: "hooked.burst", Appends: 1}).Snapshot
	w.notify(t, "hooked.burst")

	after := w.Calls("CommitRole")
	sent, writes := after["sqs:SendMessage"]-before["sqs:SendMessage"], after["dynamodb:PutItem"]-before["dynamodb:PutItem"]
	if t.Logf("1,000 events: %d sent to the queue, %d writes to the state", sent, writes); sent != 1 || writes > 10*senders {
		t.Error("want one message, and a few writes")
	}
	for range 3 {
		w.advance(pastCooldown)
		w.Quiet(t, "Reconcile")
	}
	if got := w.wantRuns(t, table, "commit succeeded done", "commit succeeded done")[0].Steps[0].BeforeSnapshotID; got != last {
		t.Errorf("the last run sampled snapshot %d, want %d", got, last)
	}
	w.wantCompacted(t, "hooked.burst", 4)
}

func dispatchersRace(t *testing.T, w *world) {
	race := func(function string, instances int, batch events.SQSEvent) {
		var racing sync.WaitGroup
		for range instances {
			racing.Go(func() {
				if answer, err := w.Invoke(t.Context(), function, batch); err != nil || string(answer) != `{"batchItemFailures":[]}` {
					t.Errorf("%s answered %s, %v", function, answer, err)
				}
			})
		}
		racing.Wait()
		w.advance(0)
	}
	w.fragment(t, "hooked.raced")
	defer w.Hold("CommitQueue")()
	defer w.Hold("CommitWorkQueue")()
	w.notify(t, "hooked.raced")
	commits := w.Calls("WorkerRole")["glue:UpdateTable"]

	race("Dispatch", 50, w.take(t, "CommitQueue"))
	w.wantRuns(t, "lake.hooked.raced", "commit claimed pending")
	w.wantDepth(t, "CommitWorkQueue", 1)
	// The queue may still deliver that one message several times.
	race("Worker", 5, w.take(t, "CommitWorkQueue"))

	r := w.wantRuns(t, "lake.hooked.raced", "commit succeeded done")[0]
	if commits = w.Calls("WorkerRole")["glue:UpdateTable"] - commits; r.Attempt != 1 || commits != 1 {
		t.Errorf("%d jobs started and made %d commits, want one of each", r.Attempt, commits)
	}
}

// skewed runs a test with the functions' clocks an hour ahead of the store's, and an hour behind.
func skewed(t *testing.T, w *world, test func(t *testing.T, table string)) {
	defer func(skew time.Duration) { w.advance(skew - w.skew) }(w.skew)
	for _, side := range []struct {
		name string
		skew time.Duration
	}{{"ahead", -time.Hour}, {"behind", time.Hour}} {
		w.advance(side.skew - w.skew)
		t.Run(side.name, func(t *testing.T) { test(t, side.name) })
	}
}

func leaseFollowsTheStore(t *testing.T, w *world) {
	skewed(t, w, func(t *testing.T, table string) {
		table = "hooked." + table
		w.fragment(t, table)
		release := w.Hold("CommitWorkQueue")
		w.notify(t, table)
		w.Quiet(t)
		ticket := w.take(t, "CommitWorkQueue")
		release()

		doomed, kill := context.WithCancel(t.Context())
		dead := make(chan struct{})
		w.meanwhile.Store(new(func() { kill(); <-dead }))
		_, err := w.Invoke(doomed, "Worker", ticket)
		if close(dead); err == nil {
			t.Fatal("the worker was not killed")
		}
		kill()

		w.Quiet(t, "Reconcile")
		w.wantRuns(t, "lake."+table, "commit running pending")

		w.advance(3 * time.Minute)
		w.Quiet(t, "Reconcile")
		if r := w.runs(t, "lake."+table)[0]; r.State != run.Failed || r.Failure().Code != "worker-died" {
			t.Fatalf("past its lease the run is %s: %s", r.State, r.Error)
		}
		w.advance(pastCooldown)
		w.Quiet(t, "Reconcile")
		w.wantCompacted(t, table, 3)
	})
}

func cutOffFollowsTheStore(t *testing.T, w *world) {
	skewed(t, w, func(t *testing.T, table string) {
		table = "aged." + table
		// The policy keeps 30 minutes. By the store's clock, three snapshots are 10 minutes old in the
		// first case and an hour old in the second. By the caller's they are 70 minutes old, and new.
		age, want := 70*time.Minute, 3
		if w.skew > 0 {
			age, want = 0, 1
		}
		w.do(t, write{Table: table, Bucket: w.Bucket, Appends: 3, AgeSeconds: int(age.Seconds())})
		w.CLI(t, "run", "lake."+table)
		if got := w.do(t, write{Table: table}).Snapshots; got != want {
			t.Errorf("%d snapshots are left, want %d", got, want)
		}
	})
}
