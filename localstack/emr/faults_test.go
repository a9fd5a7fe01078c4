package emr_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icetender/internal/model/policy"
	"icetender/internal/testkit/testbed"
	"icetender/localstack/emr"
	"icetender/localstack/emulator"
	"icetender/localstack/stacktest"
)

// faultsConfiguration takes a daily cron expression. Expiry costs a job no Spark session, so the scenarios
// that are about a job's life and not its work use that.
const faultsConfiguration = `
catalogs:
  lake: {type: glue}
policies:
  - {name: compact, type: compaction, attach: [lake.rewritten], commitTrigger: true, minInterval: 30d, engine: spark, options: {min-input-files: 2}}
  - {name: auto, type: compaction, attach: [lake.auto], commitTrigger: true, minInterval: 30d, options: {min-input-files: 2}}
  - {name: expire, type: snapshot-expiry, attach: [lake.rewritten, lake.expired], commitTrigger: true, minInterval: 30d, engine: spark, options: {older-than: 1h, retain-last: 1}}
  - {name: batch, type: snapshot-expiry, attach: [lake.batched], timeTrigger: "%s", batchSize: 5, engine: spark, options: {older-than: 1h, retain-last: 1}}
`

func TestSparkSuiteJobsEndWell(t *testing.T) {
	needSuite(t)
	w := deploy(t, map[string]string{"SparkMaxJobs": "1"})
	w.Apply(t, fmt.Sprintf(faultsConfiguration, fmt.Sprintf("0 %d * * *", time.Now().UTC().Add(12*time.Hour).Hour())))
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *world)
	}{
		{"auto starts no job for a small plan or for none", autoStartsNoJob},
		{"a commit between sample and work is a drift", commitDrifts},
		{"a lost state event is reconciled, and the next job waits its turn", eventIsLost},
		{"a submit whose reply was lost finds its job", replyIsLost},
		{"a job that starts after a takeover does nothing", claimIsTakenOver},
		{"cancel stops the job", cancelStopsTheJob},
		{"a job killed midway changes nothing", jobIsKilled},
		{"a failed job shows its error and its logs", jobFails},
		{"a refused submit frees the slots", submitIsRefused},
		{"one table's failure does not fail its batch", batchGoesOn},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			defer func() {
				w.intercept.Store(nil)
				w.service.SetFaults(emr.Faults{})
				w.awaitJobs(t)
			}()
			scenario.run(t, w)
		})
	}
}

// reconcile runs it once every open run is due a look.
func (w *world) reconcile(t *testing.T) {
	t.Helper()
	w.Advance(3 * time.Minute)
	w.Quiet(t, "Reconcile")
}

// stallAt holds the nth of a job's calls that matches until resume is called.
func (w *world) stallAt(t *testing.T, n int64, matches func(*http.Request) bool) (await, resume func()) {
	var seen atomic.Int64
	reached, resumed := make(chan struct{}), make(chan struct{})
	w.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if matches(r) && seen.Add(1) == n {
			close(reached)
			select {
			case <-resumed:
			case <-t.Context().Done():
			}
		}
		return false
	}))
	return func() {
		t.Helper()
		select {
		case <-reached:
		case <-time.After(3 * time.Minute):
			t.Fatalf("the job never got that far: %+v", w.service.Jobs())
		}
	}, func() { close(resumed) }
}

func getsTable(r *http.Request) bool { return r.Header.Get("X-Amz-Target") == "AWSGlue.GetTable" }

func autoStartsNoJob(t *testing.T, w *world) {
	jobs := len(w.service.Jobs())
	tidy, _ := w.fragment(t, "auto", "tidy", 1)
	small, _ := w.fragment(t, "auto", "small", 3)
	w.notify(t, tidy)
	w.notify(t, small)
	w.wantRuns(t, tidy, "succeeded not-needed")
	if step := w.wantRuns(t, small, "succeeded done").Steps[0]; step.Engine != policy.Native || !strings.Contains(step.EngineReason, "within the native limit") {
		t.Errorf("the small plan ran on %s because %q", step.Engine, step.EngineReason)
	}
	if started := w.service.Jobs()[jobs:]; len(started) > 0 {
		t.Errorf("jobs were started: %+v", started)
	}
}

func commitDrifts(t *testing.T, w *world) {
	busy, sampled := w.fragment(t, "rewritten", "busy", 3)
	// The first call loads the table, and the second looks for drift.
	await, resume := w.stallAt(t, 2, getsTable)
	w.notify(t, busy)
	await()
	before := w.write(t, busy, "", 1, 10)
	resume()
	w.awaitJobs(t)
	r := w.wantRuns(t, busy, "succeeded drifted done")
	if r.Steps[0].BeforeSnapshotID != sampled.Snapshot || r.Steps[1].BeforeSnapshotID != before.Snapshot {
		t.Errorf("the steps sampled %d and %d", r.Steps[0].BeforeSnapshotID, r.Steps[1].BeforeSnapshotID)
	}
	if after := w.wantRows(t, busy, before); after.Files != 4 || after.Snapshots != 1 {
		t.Errorf("the table is %+v, want its 4 files in 1 snapshot", after)
	}
}

func eventIsLost(t *testing.T, w *world) {
	first, _ := w.fragment(t, "expired", "unheard", 2)
	second, _ := w.fragment(t, "expired", "next", 2)
	w.service.SetFaults(emr.Faults{LoseEvents: true})
	w.notify(t, first)
	w.notify(t, second)
	w.awaitJobs(t)
	w.wantRuns(t, first, "running done")
	if r := w.wantRuns(t, second, "waiting pending"); len(w.jobsOf(r)) > 0 {
		t.Error("a job was started past the cap of one")
	}
	w.service.SetFaults(emr.Faults{})
	w.reconcile(t)
	w.wantJob(t, w.wantRuns(t, first, "succeeded done"), "SUCCESS")
	w.awaitJobs(t)
	w.wantJob(t, w.wantRuns(t, second, "succeeded done"), "SUCCESS")
}

func replyIsLost(t *testing.T, w *world) {
	unanswered, _ := w.fragment(t, "expired", "unanswered", 2)
	w.service.SetFaults(emr.Faults{LoseReplies: true, Hold: true})
	w.notify(t, unanswered)
	if r := w.wantRuns(t, unanswered, "submitted pending"); r.JobID != "" {
		t.Fatalf("the run knows of job %s", r.JobID)
	}
	w.service.SetFaults(emr.Faults{Hold: true})
	w.reconcile(t)
	w.wantJob(t, w.wantRuns(t, unanswered, "submitted pending"), "SCHEDULED")
	w.service.SetFaults(emr.Faults{})
	w.awaitJobs(t)
	w.wantJob(t, w.wantRuns(t, unanswered, "succeeded done"), "SUCCESS")
}

func claimIsTakenOver(t *testing.T, w *world) {
	taken, _ := w.fragment(t, "expired", "taken", 2)
	// With its id unknown, nobody can cancel the first job.
	w.service.SetFaults(emr.Faults{LoseReplies: true, Hold: true})
	w.notify(t, taken)
	w.CLI(t, "release", taken.String(), "--force")
	old := w.wantRuns(t, taken, "cancelled skipped")
	w.service.SetFaults(emr.Faults{Hold: true})
	jobs, cmd := len(w.service.Jobs()), w.Command(t, stacktest.Operator, "run", taken.String())
	must(t, cmd.Start())
	testbed.Eventually(t, "the second job", func() bool { return len(w.service.Jobs()) > jobs })
	w.service.SetFaults(emr.Faults{})
	w.awaitJobs(t)
	must(t, cmd.Wait())
	w.wantJob(t, w.wantRuns(t, taken, "cancelled skipped", "succeeded done"), "SUCCESS")
	if late := w.jobsOf(old); len(late) != 1 || !strings.Contains(readLog(t, late[0]), "so this Spark job skips the table") {
		t.Errorf("the first run's jobs are %+v, want one that did nothing", late)
	}
}

func cancelStopsTheJob(t *testing.T, w *world) {
	unwanted, before := w.fragment(t, "expired", "unwanted", 2)
	await, resume := w.stallAt(t, 1, getsTable)
	defer resume()
	w.notify(t, unwanted)
	await()
	w.CLI(t, "cancel", w.wantRuns(t, unwanted, "running pending").ID)
	w.Quiet(t, "Reconcile")
	w.awaitJobs(t)
	w.wantJob(t, w.wantRuns(t, unwanted, "cancelled skipped"), "CANCELLED")
	if after := w.wantRows(t, unwanted, before); after != before {
		t.Errorf("the table went from %+v to %+v", before, after)
	}
}

func jobIsKilled(t *testing.T, w *world) {
	doomed, before := w.fragment(t, "rewritten", "doomed", 3)
	await, resume := w.stallAt(t, 1, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".parquet")
	})
	w.notify(t, doomed)
	await()
	w.service.Kill(w.wantRuns(t, doomed, "running pending pending").JobID)
	resume()
	w.awaitJobs(t)
	r := w.wantRuns(t, doomed, "failed failed skipped")
	if w.wantJob(t, r, "FAILED"); !strings.Contains(r.Error, "ExitCode: 137") {
		t.Errorf("the run's error is %q", r.Error)
	}
	if after := w.wantRows(t, doomed, before); after != before {
		t.Errorf("the table went from %+v to %+v", before, after)
	}
	// It would be tried again during a later scenario.
	w.CLI(t, "pause", doomed.String())
}

func jobFails(t *testing.T, w *world) {
	const complaint = "the state table is out of this job's reach"
	unlucky, _ := w.fragment(t, "expired", "unlucky", 2)
	w.intercept.Store(new(func(answer http.ResponseWriter, r *http.Request) bool {
		refused := strings.HasPrefix(r.Header.Get("X-Amz-Target"), "DynamoDB")
		if refused {
			http.Error(answer, `{"__type": "AccessDeniedException", "message": "`+complaint+`"}`, http.StatusBadRequest)
		}
		return refused
	}))
	w.notify(t, unlucky)
	w.awaitJobs(t)
	r := w.wantRuns(t, unlucky, "failed failed")
	w.CLI(t, "pause", unlucky.String())
	if shown := string(w.CLI(t, "show", r.ID)); !strings.Contains(shown, "RunnerError") || r.Logs == "" || !strings.Contains(shown, r.Logs) {
		t.Errorf("the run is shown without its job's error or its logs, %q:\n%s", r.Logs, shown)
	}
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.Logs+"SPARK_DRIVER/stdout.gz", "s3://"), "/")
	stored, err := s3.NewFromConfig(w.AWS(emulator.Admin)).GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	must(t, err)
	defer stored.Body.Close()
	unzipped, err := gzip.NewReader(stored.Body)
	must(t, err)
	if log, _ := io.ReadAll(unzipped); !strings.Contains(string(log), complaint) {
		t.Errorf("the log at %s does not hold the cause:\n%s", r.Logs, log)
	}
}

func submitIsRefused(t *testing.T, w *world) {
	refused, _ := w.fragment(t, "expired", "refused", 2)
	w.service.SetFaults(emr.Faults{Refuse: &emr.Refusal{Status: http.StatusPaymentRequired, Code: "ServiceQuotaExceededException", Message: "no room"}})
	w.notify(t, refused)
	w.wantRuns(t, refused, "waiting pending")
	w.service.SetFaults(emr.Faults{Refuse: &emr.Refusal{Status: http.StatusBadRequest, Code: "ValidationException", Message: "no such release"}})
	w.reconcile(t)
	if r := w.wantRuns(t, refused, "failed failed"); !strings.Contains(r.Error, "no such release") {
		t.Errorf("the run's error is %q", r.Error)
	}
	w.CLI(t, "pause", refused.String())
}

func batchGoesOn(t *testing.T, w *world) {
	first, _ := w.fragment(t, "batched", "a", 2)
	broken, found := w.fragment(t, "batched", "b", 2)
	last, before := w.fragment(t, "batched", "c", 2)
	key := strings.TrimPrefix(found.Metadata, "s3://"+w.Bucket+"/")
	_, err := s3.NewFromConfig(w.AWS(emulator.Admin)).DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &w.Bucket, Key: &key})
	must(t, err)
	w.Advance(24 * time.Hour)
	w.Quiet(t, "Tick")
	w.awaitJobs(t)
	a, b, c := w.wantRuns(t, first, "succeeded done"), w.wantRuns(t, broken, "failed failed"), w.wantRuns(t, last, "succeeded done")
	if job := w.wantJob(t, a, "SUCCESS"); b.JobID != job.ID || c.JobID != job.ID {
		t.Errorf("the batch ran in the jobs %s, %s and %s", job.ID, b.JobID, c.JobID)
	}
	if after := w.wantRows(t, last, before); after.Snapshots != 1 {
		t.Errorf("the last table has %d snapshots", after.Snapshots)
	}
}
