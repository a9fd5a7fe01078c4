package compaction_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"icetender/internal/config/secret"
	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/engine/spark"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/engine/spark/task"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/testkit/testbed"
)

// TestMain lets this executable do Spark's tasks, which must be of the same build as their runner.
func TestMain(m *testing.M) {
	if task.Started() {
		os.Exit(task.Main())
	}
	m.Run()
}

// sparkLab is one real Spark, which is both the product's engine and another writer and reader of the tables.
type sparkLab struct {
	dir     string
	session *spark.Session
	access  policy.Access
	catalog *catalog.Catalog

	mu         sync.Mutex
	statements *json.Encoder
	answers    *json.Decoder
}

func startSparkLab(t *testing.T) *sparkLab {
	if os.Getenv("ICETENDER_SPARK_SUITE") == "" {
		t.Skip("`make test-spark` runs this")
	}
	l := &sparkLab{dir: t.TempDir()}
	self, err := os.Executable()
	noError(t, err)
	cmd := testbed.PythonCommand(t, "testdata/spark.py", l.dir, self)
	cmd.Cancel = nil // it stops Spark when its input ends
	var log bytes.Buffer
	cmd.Stderr, cmd.Env = &log, testbed.Env("JAVA_HOME="+testbed.Tool(t, "spark/java"), "SPARK_HOME="+testbed.Tool(t, "spark/home"),
		"PYSPARK_PYTHON="+cmd.Path, "PYTHONPATH="+filepath.Join(testbed.Root(t), "infra"),
		"SPARK_LOCAL_IP=127.0.0.1", "SPARK_SUBMIT_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn400m")
	requestsIn, requests, err := os.Pipe()
	noError(t, err)
	replies, repliesOut, err := os.Pipe()
	noError(t, err)
	cmd.ExtraFiles = []*os.File{requestsIn, repliesOut}
	statements, err := cmd.StdinPipe()
	noError(t, err)
	answers, err := cmd.StdoutPipe()
	noError(t, err)
	noError(t, cmd.Start())
	_, _ = requestsIn.Close(), repliesOut.Close()
	t.Cleanup(func() {
		_, _, _ = statements.Close(), cmd.Wait(), requests.Close()
		if t.Failed() {
			t.Logf("the end of Spark's log:\n%s", log.Bytes()[max(0, log.Len()-3000):])
		}
	})
	l.statements, l.answers = json.NewEncoder(statements), json.NewDecoder(answers)
	l.session = spark.NewSession(requests, replies, secret.NewResolver(), func(error) {})
	l.sql(t, "USE lake.db")

	l.access.Catalog = policy.Catalog{Name: "lake", Kind: policy.SQL, Properties: map[string]string{"uri": "sqlite:///" + l.dir + "/catalog.db"}}
	l.catalog, err = catalog.Open(t.Context(), l.access, secret.NewResolver())
	noError(t, err)
	t.Cleanup(func() { _ = l.catalog.Close() })
	return l
}

// sql runs statements, and returns the rows of the last.
func (l *sparkLab) sql(t *testing.T, statements ...string) []string {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	var answer struct {
		Rows  []string
		Error string
	}
	for _, statement := range statements {
		noError(t, l.statements.Encode(statement))
		if noError(t, l.answers.Decode(&answer)); answer.Error != "" {
			t.Fatalf("%s: %s", statement, answer.Error)
		}
	}
	return answer.Rows
}

// want compares a query's rows, in any order.
func (l *sparkLab) want(t *testing.T, query string, want ...string) {
	t.Helper()
	if got := l.sql(t, query); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s\n got %.600q\nwant %.600q", query, got, want)
	}
}

// sparkFunc lets a test come between a type and Spark.
type sparkFunc func(context.Context, policy.Access, draft.Procedure) (string, error)

func (f sparkFunc) Rewrite(ctx context.Context, access policy.Access, p draft.Procedure) (string, error) {
	return f(ctx, access, p)
}

func (sparkFunc) Count(context.Context, policy.Access, name.Table, string) (int64, error) {
	return 0, errors.New("the rows of Parquet files are counted in Go")
}

// withTasks is Spark as the product uses it. With any other driver, Iceberg's procedures do all the work.
type withTasks struct{ *spark.Session }

// meanwhile is Spark, with statements that commit after its first rewrite and before that is committed.
func (l *sparkLab) meanwhile(t *testing.T, statements ...string) draft.Driver {
	var once sync.Once
	return sparkFunc(func(ctx context.Context, access policy.Access, p draft.Procedure) (string, error) {
		defer once.Do(func() { l.sql(t, statements...) })
		return l.session.Rewrite(ctx, access, p)
	})
}

// maintain takes a step on a table as the runner does, natively if driver is nil. With no plan, the result's
// summary is the reason's code.
func (l *sparkLab) maintain(t *testing.T, driver draft.Driver, kind maintenance.Type[*table.Table], tbl string, options policy.Options) (maintenance.Result, error) {
	t.Helper()
	ctx := t.Context()
	loaded, err := table.NewCatalog(l.catalog).Load(ctx, name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: tbl})
	noError(t, err)
	var executor engine.Executor = native.Executor{}
	if tasks, is := driver.(withTasks); is {
		executor = spark.NewExecutor(tasks)
	} else if driver != nil {
		executor = spark.Procedures{Driver: driver}
	}
	in := maintenance.Input[*table.Table]{Table: loaded, Trigger: run.Manual, Now: time.Now(), Executor: executor.Capabilities()}
	in.Sample, err = loaded.Sample(ctx, sample.FileSizes{})
	noError(t, err)
	in.Options, err = kind.Spec().Resolve(options, loaded.Properties())
	noError(t, err)
	r, err := kind.Recommend(ctx, in)
	if err != nil || r.Action == nil {
		return maintenance.Result{Summary: r.Reason.Code}, err
	}
	job := maintenance.Job{
		Now: time.Now(), Access: l.access, Summary: map[string]string{table.SummaryRun: "r-test"},
		Fence: func(context.Context) error { return nil }, Yield: func() bool { return false }, Report: func(string, run.Figure, run.Figure) {},
	}
	if job.Executor = (native.Executor{}); r.Check != nil && r.Check(executor) == nil {
		job.Executor = executor
	}
	result, failure := r.Action.Work(ctx, job)
	if failure == nil || len(result.Snapshots) > 0 {
		after, err := loaded.Reload(ctx)
		noError(t, err)
		noError(t, r.Action.Validate(ctx, after, result))
	}
	return result, failure
}

// settle maintains a table on Spark, which must do all its work, and then finds that nothing more is needed.
func (l *sparkLab) settle(t *testing.T, kind maintenance.Type[*table.Table], table string, options policy.Options) maintenance.Result {
	t.Helper()
	result, err := l.maintain(t, l.session, kind, table, options)
	if err != nil || result.Left != nil || len(result.Snapshots) == 0 {
		t.Fatalf("maintaining %s: %+v, %v", table, result, err)
	}
	if again, err := l.maintain(t, l.session, kind, table, options); err != nil || len(again.Snapshots) > 0 {
		t.Errorf("a second run on %s: %+v, %v", table, again, err)
	}
	l.wantNoStrays(t, table)
	return result
}

// wantNoStrays fails for any file in the table's folder that no snapshot names: a draft, or an output that was not committed.
func (l *sparkLab) wantNoStrays(t *testing.T, tbl string) {
	t.Helper()
	ctx := t.Context()
	loaded, err := table.NewCatalog(l.catalog).Load(ctx, name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: tbl})
	noError(t, err)
	named := map[string]bool{}
	for _, snapshot := range loaded.Metadata.Snapshots() {
		list, err := loaded.ManifestsOf(ctx, &snapshot)
		noError(t, err)
		named[filepath.Base(snapshot.ManifestList)] = true
		for _, m := range list {
			named[filepath.Base(m.Path)] = true
			noError(t, loaded.Entries(ctx, &m, func(e *table.Entry) { named[filepath.Base(e.Path)] = true }))
		}
	}
	for file, err := range loaded.Files.List(ctx, loaded.Metadata.Location()) {
		if noError(t, err); !named[filepath.Base(file.Path)] && !strings.HasSuffix(file.Path, ".metadata.json") {
			t.Errorf("%s was left behind", file.Path)
		}
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
