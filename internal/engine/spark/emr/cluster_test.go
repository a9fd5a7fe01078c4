package emr_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"pgregory.net/rapid"

	"icetender/internal/engine/spark/emr"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/testkit/testbed"
	standin "icetender/localstack/emr"
)

type fixture struct {
	*emr.Cluster
	service *standin.Server
	s3      *testbed.S3
}

// newFixture runs jobs whose runner is a shell script. Its spark-submit goes straight to the runner.
func newFixture(t *testing.T, runner string, now func() time.Time) fixture {
	dir := t.TempDir()
	script := func(name, body string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}
	f := fixture{s3: testbed.NewS3(t, "stack")}
	routes := http.NewServeMux()
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	cfg := aws.Config{
		Region: testbed.Region, BaseEndpoint: &server.URL, RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		Credentials: credentials.NewStaticCredentialsProvider(testbed.AccessKey, testbed.SecretKey, ""),
		Retryer:     func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Microsecond) },
	}
	f.service = standin.New(standin.Options{Dir: dir, AWS: cfg, Now: now, SparkSubmit: script("spark-submit", `for last; do :; done; exec "$last"`)})
	t.Cleanup(f.service.Close)
	routes.Handle("/applications/", f.service)
	routes.Handle("/", f.s3)
	f.Cluster = emr.New(cfg, emr.Settings{
		ApplicationID: "app", RoleARN: "arn:aws:iam::123456789012:role/job", Bucket: "stack",
		Env: map[string]string{"ICETENDER_TABLE": "state"}, Executable: script("runner", runner),
	})
	return f
}

func spec(token string) run.JobSpec {
	return run.JobSpec{
		Ticket: run.Ticket{Run: "r-1", Attempt: 2}, Token: token, Files: 10, Bytes: 1 << 20, Timeout: time.Minute,
		Task: run.Task{
			Trigger: run.OnCommit,
			Tables:  []name.Table{{Catalog: "lake", Namespace: []string{"a b"}, Name: `x'; --conf "y".é` + strings.Repeat("z", 300)}},
			Steps:   []run.TaskStep{{Policy: "compact", Type: "compaction", Options: policy.Options{"where": "note = 'in the filter'"}}},
			Access:  policy.Access{Catalog: policy.Catalog{Name: "lake"}, Auth: policy.Auth{"credential": "${secretsmanager:hidden}"}},
		},
	}
}

func (f fixture) prepare(t *testing.T, token string) run.Request {
	t.Helper()
	request, err := f.Prepare(t.Context(), spec(token))
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func (f fixture) submit(t *testing.T, token string) string {
	t.Helper()
	id, err := f.Submit(t.Context(), f.prepare(t, token))
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func (f fixture) ending(t *testing.T, id string) run.JobStatus {
	t.Helper()
	testbed.Eventually(t, "the job to end", func() bool { return f.service.Jobs()[0].Ended() })
	status, err := f.Status(t.Context(), id)
	if err != nil || !status.Ended {
		t.Fatalf("status is %+v, %v", status, err)
	}
	return status
}

func TestJobRunsThePublishedRunner(t *testing.T) {
	f := newFixture(t, `test "$ICETENDER_TABLE $AWS_REGION" = "state us-east-1"`, func() time.Time { return time.Unix(1e9, 0) })
	id := f.submit(t, "token")
	status := f.ending(t, id)
	// One minute of 4 vCPUs and 15 GB.
	if want := (4*run.EMRVCPUHour + 15*run.EMRGBHour) / 60; status.Error != "" || status.Cost.Estimated || math.Abs(status.Cost.USD-want) > 1e-9 {
		t.Errorf("status is %+v, want a success that cost %v", status, want)
	}
	if _, err := f.s3.Backend.HeadObject("stack", strings.TrimPrefix(status.Logs, "s3://stack/")+"SPARK_DRIVER/stdout.gz"); err != nil {
		t.Errorf("no log under %s: %v", status.Logs, err)
	}

	request := f.service.Jobs()[0].Request
	if request.Tags["icetender:policy"] != "compact" || !strings.HasPrefix(request.Tags["icetender:table"], "lake.a b._x__") {
		t.Errorf("tags are %v", request.Tags)
	}
	driver, _ := json.Marshal(request.JobDriver)
	for _, leak := range []string{"zzz", "in the filter", "hidden"} {
		if strings.Contains(string(driver), leak) {
			t.Errorf("the parameters hold %q: %s", leak, driver)
		}
	}

	f.s3.TakeCounts()
	if f.prepare(t, "another"); f.s3.TakeCounts()["PutObject"] > 0 {
		t.Error("the same programs were published twice")
	}
}

func TestFailedJobShowsItsOwnError(t *testing.T) {
	f := newFixture(t, `echo "RunnerError: no such state table"; echo shutting down; exit 1`, nil)
	if status := f.ending(t, f.submit(t, "token")); status.Crowded || !strings.Contains(status.Error, "RunnerError: no such state table") {
		t.Errorf("the error is %q", status.Error)
	}
}

func TestAJobThatTheQuotaFailsAfterItWasAcceptedIsCrowded(t *testing.T) {
	f := newFixture(t, "sleep 1000", nil)
	var last string
	for i := range 8 {
		last = f.submit(t, fmt.Sprint("token-", i))
		testbed.Eventually(t, "the job to run or end", func() bool { job := f.service.Jobs()[i]; return job.State == "RUNNING" || job.Ended() })
	}
	if status, err := f.Status(t.Context(), last); err != nil || !status.Ended || !status.Crowded {
		t.Errorf("status is %+v, %v", status, err)
	}
}

func TestCancelStopsTheJob(t *testing.T) {
	f := newFixture(t, "sleep 1000", nil)
	id := f.submit(t, "token")
	testbed.Eventually(t, "the job to run", func() bool { return f.service.Jobs()[0].State == "RUNNING" })
	if status, err := f.Status(t.Context(), id); err != nil || status.Ended {
		t.Fatalf("status is %+v, %v", status, err)
	}
	if err := f.Cancel(t.Context(), id); err != nil {
		t.Fatal(err)
	}
	if status := f.ending(t, id); !strings.Contains(status.Error, "CANCELLED") {
		t.Errorf("the error is %q", status.Error)
	}
	if err := f.Cancel(t.Context(), id); err != nil {
		t.Errorf("cancelling an ended job: %v", err)
	}
	if status, err := f.Status(t.Context(), "unknown"); err != nil || !status.Ended || status.Error == "" {
		t.Errorf("an unknown job's status is %+v, %v", status, err)
	}
}

func TestRepeatedSubmitFindsTheFirstJob(t *testing.T) {
	for _, conflict := range []bool{false, true} {
		f := newFixture(t, "", nil)
		request := f.prepare(t, "token")
		f.service.SetFaults(standin.Faults{Hold: true, LoseReplies: true})
		if _, err := f.Submit(t.Context(), request); err == nil || errors.Is(err, run.ErrBusy) || errors.Is(err, run.ErrRejected) {
			t.Fatalf("a lost reply gave %v", err)
		}
		f.service.SetFaults(standin.Faults{Hold: true, ConflictOnRepeat: conflict})
		id, err := f.Submit(t.Context(), request)
		if jobs := f.service.Jobs(); err != nil || len(jobs) != 1 || jobs[0].ID != id {
			t.Errorf("conflict %v: got %q, %v, with %d jobs", conflict, id, err, len(jobs))
		}
	}
}

func TestRefusalsAreClassified(t *testing.T) {
	f := newFixture(t, "", nil)
	request := f.prepare(t, "token")
	for _, c := range []struct {
		status        int
		code, message string
		want          error
	}{
		{402, "ServiceQuotaExceededException", "too many queued jobs", run.ErrBusy},
		{400, "ValidationException", "Application app is in STOPPING state", run.ErrBusy},
		{400, "ValidationException", "Unsupported disk type", run.ErrRejected},
		{403, "AccessDeniedException", "not authorized to perform iam:PassRole", run.ErrRejected},
		{404, "ResourceNotFoundException", "no such application", run.ErrRejected},
		{403, "ExpiredTokenException", "the token has expired", nil},
		{500, "InternalServerException", "try later", nil},
	} {
		f.service.SetFaults(standin.Faults{Refuse: &standin.Refusal{Status: c.status, Code: c.code, Message: c.message}})
		_, err := f.Submit(t.Context(), request)
		if !strings.Contains(fmt.Sprint(err), c.message) || errors.Unwrap(err) != c.want { //nolint:errorlint // the class is compared
			t.Errorf("%s gave %v, want %v", c.code, err, c.want)
		}
	}
}

func TestBurstIsThrottledAndNotRejected(t *testing.T) {
	f := newFixture(t, "", func() time.Time { return time.Unix(1e9, 0) })
	f.service.SetFaults(standin.Faults{Hold: true})
	if _, err := f.Submit(t.Context(), f.prepare(t, "a:token")); !errors.Is(err, run.ErrRejected) {
		t.Errorf("a token with a colon gave %v", err)
	}
	for i := range 24 {
		f.submit(t, fmt.Sprint("token-", i))
	}
	if _, err := f.Submit(t.Context(), f.prepare(t, "late")); !errors.Is(err, run.ErrBusy) {
		t.Errorf("the 26th call in one second gave %v", err)
	}
}

func TestEverySizeIsOneThatTheServiceTakes(t *testing.T) {
	var clock time.Time
	f := newFixture(t, "", func() time.Time { clock = clock.Add(time.Second); return clock })
	f.service.SetFaults(standin.Faults{Hold: true})
	jobs := 0
	rapid.Check(t, func(r *rapid.T) {
		jobs++
		s := spec(fmt.Sprint("token-", jobs))
		s.Files, s.Bytes = rapid.Int64Range(0, 1e7).Draw(r, "files"), rapid.Int64Range(0, 1e14).Draw(r, "bytes")
		s.MaxVCPUs, s.Timeout = rapid.IntRange(2, 500).Draw(r, "cap"), time.Duration(rapid.Int64Min(0).Draw(r, "timeout"))
		request, err := f.Prepare(t.Context(), s)
		if err == nil {
			_, err = f.Submit(t.Context(), request)
		}
		if err != nil || request.VCPUs > s.MaxVCPUs {
			r.Fatalf("%d vCPUs, %v", request.VCPUs, err)
		}
	})
}

func TestUnreachableCatalogs(t *testing.T) {
	type properties = map[string]string
	for _, c := range []struct {
		kind             string
		properties       properties
		bare, throughVPC bool
	}{
		{policy.Glue, nil, true, true},
		{policy.Glue, properties{"glue.region": "us-east-1"}, false, true},
		{policy.REST, properties{"uri": "https://glue.eu-west-1.amazonaws.com/iceberg"}, true, true},
		{policy.REST, properties{"uri": "https://catalog.example.com"}, false, true},
		{policy.REST, properties{"uri": "https://catalog.example.com", "ssl.cabundle": "ca.pem"}, false, false},
		{policy.Glue, properties{"warehouse": "s3://lake/t", "s3.region": "us-east-1"}, false, true},
		{policy.Glue, properties{"warehouse": "gs://lake/t"}, false, false},
		{policy.Hive, properties{"uri": "thrift://metastore:9083"}, false, true},
		{policy.SQL, properties{"uri": "postgresql://db/catalog"}, false, false},
	} {
		for inVPC, want := range map[bool]bool{false: c.bare, true: c.throughVPC} {
			if why := emr.Unreachable(policy.Catalog{Kind: c.kind, Properties: c.properties}, "eu-west-1", inVPC); (why == "") != want {
				t.Errorf("%s %v, VPC %v: got %q", c.kind, c.properties, inVPC, why)
			}
		}
	}
}

func TestSampleEventIsRead(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testbed.Root(t), "events", "emr-job-state.json"))
	var event struct{ Detail json.RawMessage }
	if err = errors.Join(err, json.Unmarshal(data, &event)); err != nil {
		t.Fatal(err)
	}
	if id, jobName, ended, err := emr.ParseEvent(event.Detail); id != "00g4k7m2p9r1t50b" || jobName == "" || !ended || err != nil {
		t.Errorf("got %q, %q, %v, %v", id, jobName, ended, err)
	}
	if _, _, _, err := emr.ParseEvent([]byte(`{"state": "SUCCESS"}`)); err == nil || err.Error() != "the event names no EMR Serverless job" {
		t.Errorf("an event with no job gave %v", err)
	}
}
