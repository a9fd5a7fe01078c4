package emr_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/control/store/dynamo"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/testkit/testbed"
	"icetender/localstack/emr"
	"icetender/localstack/emulator"
	"icetender/localstack/stacktest"
)

// world is a stack with the real functions, the stand-in with a real Spark behind it, and PyIceberg beside them.
type world struct {
	*stacktest.Stack
	*pyIceberg
	service *emr.Server
	// intercept, if set, sees each call that a job makes to AWS, and reports whether it has answered.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func deploy(t *testing.T, parameters map[string]string) *world {
	testbed.Tool(t, "spark/jars")
	w, backend := &world{}, stacktest.Backend(t)
	w.Stack = stacktest.Start(t, emulator.Options{
		Parameters: parameters,
		Backend: http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
			intercept := w.intercept.Load()
			if intercept == nil || !strings.Contains(r.Header.Get("Authorization"), "=SparkJobRole/") || !(*intercept)(answer, r) {
				backend.ServeHTTP(answer, r)
			}
		}),
		Services: map[string]http.Handler{"emr-serverless": http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
			w.service.ServeHTTP(answer, r)
		})},
		// Only one database has Glue's events, so that the other scenarios choose when their tables run.
		Lose: func(event []byte) bool {
			return bytes.Contains(event, []byte("aws.glue")) && !bytes.Contains(event, []byte("evented"))
		},
	})
	w.service = emr.New(emr.Options{Dir: t.TempDir(), AWS: w.AWS("SparkJobRole"), Env: w.Env("SparkJobRole"), Emit: w.Emit})
	t.Cleanup(w.service.Close)
	// By the store's clock, every snapshot is then old enough to expire.
	w.Advance(2 * time.Hour)
	w.pyIceberg = startPyIceberg(t, w.Env(emulator.Admin))
	return w
}

// table is a table, and how PyIceberg reaches its catalog.
type table struct {
	name.Table
	catalog map[string]string
}

func (w *world) glue(database, tableName string) table {
	return table{name.Table{Catalog: "lake", Namespace: []string{database}, Name: tableName}, map[string]string{"type": "glue", "s3.endpoint": w.URL, "s3.region": emulator.Region}}
}

// fragment makes a Glue table of small files.
func (w *world) fragment(t *testing.T, database, tableName string, files int) (table, contents) {
	t.Helper()
	made := w.glue(database, tableName)
	return made, w.write(t, made, "s3://"+w.Bucket+"/"+database+"/"+tableName, files, 10)
}

// notify tells the webhook of a commit, and waits until the functions have done what they can.
func (w *world) notify(t *testing.T, of table) {
	t.Helper()
	body, err := json.Marshal(map[string]any{"namespace": of.Namespace, "table": of.Name})
	must(t, err)
	if status, answer := w.Post(t, of.Catalog, string(body), nil); status != http.StatusAccepted {
		t.Fatalf("the webhook answered %d %s", status, answer)
	}
	w.Quiet(t)
}

// awaitJobs waits for every job to end, and for the functions to deal with that.
func (w *world) awaitJobs(t *testing.T) {
	t.Helper()
	for seen := -1; seen != len(w.service.Jobs()); w.Quiet(t) {
		seen = len(w.service.Jobs())
		w.service.Wait()
	}
}

// jobsOf are the jobs that were started for a run.
func (w *world) jobsOf(r run.Run) []emr.Job {
	return slices.DeleteFunc(w.service.Jobs(), func(j emr.Job) bool { return !strings.HasPrefix(j.Request.Name, r.ID+".") })
}

// state has no memory of the store's clock, which the scenarios move.
func (w *world) state() *state.State {
	return state.New(dynamo.New(w.AWS(emulator.Admin), w.Outputs["StateTable"]))
}

// wantRuns takes a line for each of a table's runs, oldest first: its state and its steps' outcomes. It returns
// the last. Slots must be held by an open run, and by nothing else.
func (w *world) wantRuns(t *testing.T, of table, want ...string) run.Run {
	t.Helper()
	runs, err := w.state().Runs(t.Context(), of.Table, 0)
	must(t, err)
	var got []string
	var story strings.Builder
	for _, r := range slices.Backward(runs) {
		line := string(r.State)
		for _, step := range r.Steps {
			line += " " + string(step.Outcome)
			fmt.Fprintf(&story, "\n%s: %s", step.Type, step.Text)
		}
		got = append(got, line)
		fmt.Fprintf(&story, "\n%s%s", r.Error, r.Waits)
		for _, job := range w.jobsOf(r) {
			log, _ := os.ReadFile(job.Log)
			fmt.Fprintf(&story, "\njob %s is %s %s\n%s", job.ID, job.State, job.Details, log[max(0, len(log)-6000):])
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s has the runs %q, want %q%s", of, got, want, &story)
	}
	l, err := w.state().Ledger(t.Context(), of.Table)
	if must(t, err); (l.Open != nil) != runs[0].State.Open() {
		t.Errorf("the run of %s is %s, and its slots are held by %+v", of, runs[0].State, l.Open)
	}
	return runs[0]
}

// wantJob returns a run's one job, which must have ended in the given state.
func (w *world) wantJob(t *testing.T, r run.Run, state string) emr.Job {
	t.Helper()
	jobs := w.jobsOf(r)
	if len(jobs) != 1 || jobs[0].State != state || jobs[0].ID != r.JobID {
		t.Fatalf("run %s is bound to %q and has the jobs %+v, want one that is %s", r.ID, r.JobID, jobs, state)
	}
	return jobs[0]
}

// pyIceberg is kept running, because it is slow to start.
type pyIceberg struct {
	requests *json.Encoder
	answers  *json.Decoder
}

// contents is what PyIceberg finds in a table.
type contents struct {
	Snapshot                    int64
	Snapshots, Manifests, Files int
	FileBytes                   int
	// Rows is a count and a digest.
	Rows, Metadata string
	// ReadForX and ReadForY count the files that a narrow range of that column cannot skip.
	ReadForX, ReadForY int
}

func startPyIceberg(t *testing.T, env []string) *pyIceberg {
	t.Helper()
	cmd := testbed.PythonCommand(t, "testdata/tables.py")
	cmd.Env, cmd.Stderr = testbed.Env(env...), os.Stderr
	requests, err := cmd.StdinPipe()
	must(t, err)
	answers, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &pyIceberg{json.NewEncoder(requests), json.NewDecoder(answers)}
}

// write appends files of so many rows, to a new table if a location is given.
func (p *pyIceberg) write(t *testing.T, to table, location string, appends, rows int) (found contents) {
	t.Helper()
	must(t, p.requests.Encode(map[string]any{"Catalog": to.catalog, "Name": to.Parts()[1:], "Location": location, "Appends": appends, "Rows": rows}))
	must(t, p.answers.Decode(&found))
	return found
}

// wantRows reads a table, which must hold the rows that it held before.
func (p *pyIceberg) wantRows(t *testing.T, of table, before contents) contents {
	t.Helper()
	after := p.write(t, of, "", 0, 0)
	if after.Rows != before.Rows {
		t.Errorf("%s held %s, and now holds %s", of, before.Rows, after.Rows)
	}
	return after
}

func needSuite(t *testing.T) {
	t.Helper()
	if os.Getenv("ICETENDER_SPARK_SUITE") == "" {
		t.Skip("`make test-spark` runs this")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
