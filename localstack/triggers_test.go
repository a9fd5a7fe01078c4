package localstack_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"icetender/internal/testkit/restcatalog"
)

func webhookCompacts(t *testing.T, w *world) {
	w.fragment(t, "hooked.orders")
	body := plain("hooked.orders")
	if status, answer := w.Post(t, "lake", body, signed(t, w.secret, body, time.Now())); status != 202 {
		t.Fatalf("the webhook answered %d %s", status, answer)
	}
	w.Quiet(t)
	w.wantRuns(t, "lake.hooked.orders", "commit succeeded done")
	w.wantCompacted(t, "hooked.orders", 3)
}

func glueEventCompacts(t *testing.T, w *world) {
	const table = "lake.evented.orders"
	release := w.Hold("CommitQueue")
	w.fragment(t, "evented.orders")
	w.Quiet(t)
	release()
	w.Quiet(t)
	w.wantRuns(t, table, "commit succeeded done")
	w.wantCompacted(t, "evented.orders", 3)

	if len(w.ledger(t, table).Marks) != 1 {
		t.Fatal("the compaction's own commit raised no event")
	}
	for range 3 {
		w.advance(pastCooldown)
		w.Quiet(t, "Reconcile")
	}
	runs := w.wantRuns(t, table, "commit succeeded done", "commit succeeded not-needed")
	if step := runs[0].Steps[0]; step.AfterSnapshotID != runs[1].Steps[0].AfterSnapshotID {
		t.Errorf("the second run moved the table: %+v", step)
	}
	if l := w.ledger(t, table); !l.DueAt().IsZero() {
		t.Errorf("the table is to be looked at again at %s", l.DueAt())
	}
}

func pollCompacts(t *testing.T, w *world) {
	const table = "quiet.polled.orders"
	poll := func() {
		w.advance(pastCooldown)
		w.Quiet(t, "Tick")
	}
	w.fragment(t, "polled.orders")
	poll()
	w.wantRuns(t, table, "commit succeeded done")
	w.wantCompacted(t, "polled.orders", 3)

	// The first of these sees our own commit, and the second no change.
	poll()
	poll()
	w.wantRuns(t, table, "commit succeeded done", "commit succeeded not-needed")
}

func restCatalogIsReached(t *testing.T, w *world) {
	w.do(t, write{Table: "logs.app", Bucket: w.Bucket, Appends: 3, REST: w.rest.Properties()})
	w.advance(time.Minute)
	w.Quiet(t, "Tick")
	stored, err := json.Marshal(w.wantRuns(t, "edge.logs.app", "commit succeeded done"))
	must(t, err)
	if got := w.do(t, write{Table: "logs.app", REST: w.rest.Properties()}); got.Files != 1 || len(got.IDs) != 3*rowsPerAppend {
		t.Errorf("the table is %+v, want one file and every row", got)
	}
	if _, password, _ := strings.Cut(restcatalog.Credential, ":"); strings.Contains(string(stored)+w.Log(), password) {
		t.Error("the secret is in the run or in the log")
	}
}

func cronCompacts(t *testing.T, w *world) {
	w.fragment(t, "nightly.orders")
	for _, table := range []string{"batched.a", "batched.b"} {
		w.do(t, write{Table: table, Bucket: w.Bucket, Appends: 2})
	}
	w.Quiet(t, "Tick")
	w.wantRuns(t, "lake.nightly.orders")

	w.advance(3 * 24 * time.Hour)
	w.Quiet(t, "Tick", "Tick")
	w.advance(time.Minute)
	w.Quiet(t, "Tick", "Reconcile")
	w.wantRuns(t, "lake.nightly.orders", "cron succeeded done")
	w.wantCompacted(t, "nightly.orders", 3)

	a, b := w.wantRuns(t, "lake.batched.a", "cron succeeded done")[0], w.wantRuns(t, "lake.batched.b", "cron succeeded done")[0]
	if a.JobID != b.JobID {
		t.Errorf("the batch had two jobs, %s and %s", a.JobID, b.JobID)
	}
	if got := w.do(t, write{Table: "batched.b"}); got.Snapshots != 1 || len(got.IDs) != 2*rowsPerAppend {
		t.Errorf("after expiry the table is %+v, want one snapshot and every row", got)
	}
}

func lateCommitIsKept(t *testing.T, w *world) {
	const table = "lake.hooked.late"
	w.fragment(t, "hooked.late")
	w.notify(t, "hooked.late")
	w.Quiet(t)

	// SQS still remembers the first task's deduplication id when the second is sent.
	w.advance(time.Second)
	late := w.do(t, write{Table: "hooked.late", Appends: 1}).Snapshot
	w.notify(t, "hooked.late")
	w.Quiet(t, "Reconcile")
	w.wantRuns(t, table, "commit succeeded done")

	w.advance(pastCooldown)
	w.Quiet(t, "Reconcile")
	if got := w.wantRuns(t, table, "commit succeeded done", "commit succeeded done")[0].Steps[0].BeforeSnapshotID; got != late {
		t.Errorf("the second run sampled snapshot %d, want %d", got, late)
	}
	w.wantCompacted(t, "hooked.late", 4)
}
