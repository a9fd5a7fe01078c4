package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"icetender/internal/engine/spark/submit"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

// lake is a table of PyIceberg's in a REST catalog. Only the credentials that the catalog vends reach its files, and the
// executors have no others.
type lake struct {
	*spark
	t       *testing.T
	home    string
	s3      *testbed.S3
	catalog *restcatalog.Server
	before  contents

	mu sync.Mutex
	// tokens are the vended session tokens that requests have carried.
	tokens map[string]bool
	// hold is called before each upload of a data file.
	hold func()
}

type contents struct {
	Rows    string
	Files   []string
	Overlap bool
}

// The table has about 700 KB, so this sort is divided into a range for each executor.
const (
	sorting = "{strategy: sort, sort-order: id, target-file-size-bytes: 64KiB}"
	packing = "{min-input-files: 2}"
)

func newLake(t *testing.T, s *spark, options string) *lake {
	l := &lake{spark: s, t: t, home: t.TempDir(), s3: testbed.NewS3(t, "lake"), tokens: map[string]bool{}}
	own := l.s3.Properties()
	own["s3.access-key-id"] = "server"
	l.catalog = restcatalog.New(t, restcatalog.Options{Warehouse: "s3://lake/wh", S3: own, Vend: time.Hour})
	l.before = l.read("6")
	l.s3.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		l.mu.Lock()
		hold := l.hold
		l.tokens[r.Header.Get("X-Amz-Security-Token")] = true
		l.mu.Unlock()
		if hold != nil && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".parquet") {
			hold()
		}
		return l.catalog.Guard(w, r)
	})
	must(t, os.WriteFile(filepath.Join(l.home, "icetender.yaml"), fmt.Appendf(nil, `
catalogs:
  lake: {type: rest, uri: "%s", s3.endpoint: "%s", s3.region: us-east-1, auth: client}
auth:
  client: {credential: "${env:LAKE_CLIENT}"}
policies:
  - {name: compact, type: compaction, attach: [lake], engine: spark, options: %s, jobOptions: {spark.executor.memory: 600m}}
`, l.catalog.URL, l.s3.URL, options), 0o600))
	return l
}

func (l *lake) read(files ...string) (c contents) {
	properties := l.catalog.Properties()
	maps.Copy(properties, l.s3.Properties())
	text, err := json.Marshal(properties)
	must(l.t, err)
	must(l.t, json.Unmarshal(testbed.Python(l.t, append([]string{"testdata/table.py", string(text), "t"}, files...)...), &c))
	return c
}

// holdUploads stalls the uploads of data files that are picked, by their number from 1, until resume is called.
// Stalled is closed at the first.
func (l *lake) holdUploads(picked func(number int) bool) (stalled <-chan struct{}, resume func()) {
	reached, resumed, number := make(chan struct{}), make(chan struct{}), 0
	reach, resume := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(resumed) })
	l.t.Cleanup(resume)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hold = func() {
		l.mu.Lock()
		number++
		holds := picked(number)
		l.mu.Unlock()
		if holds {
			reach()
			<-resumed
		}
	}
	return reached, resume
}

// running is an `icetender run`.
type running struct {
	*lake
	cmd           *exec.Cmd
	out, warnings bytes.Buffer
	ended         chan struct{}
}

func (l *lake) start(arguments ...string) *running {
	r := &running{lake: l, ended: make(chan struct{})}
	r.cmd = exec.CommandContext(l.t.Context(), testbed.Binary(l.t), append([]string{"run", "--json", "--spark-submit", testbed.Tool(l.t, "spark/home/bin/spark-submit")}, arguments...)...)
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr, r.cmd.WaitDelay = l.home, &r.out, &r.warnings, time.Minute
	r.cmd.Env = append(slices.Clip(l.env), "LAKE_CLIENT="+restcatalog.Credential, submit.JarsVariable+"=none", submit.MasterVariable+"="+l.master)
	r.cmd.Cancel = func() error { return r.cmd.Process.Signal(os.Interrupt) }
	must(l.t, r.cmd.Start())
	go func() {
		_ = r.cmd.Wait() // The report says more.
		close(r.ended)
	}()
	l.t.Cleanup(func() { <-r.ended })
	return r
}

func (r *running) await(event <-chan struct{}) {
	r.t.Helper()
	select {
	case <-event:
	case <-r.ended:
		r.t.Fatalf("the run ended too soon: %s%s\n%s", &r.out, &r.warnings, r.log())
	}
}

func (l *lake) log() string {
	log := textUnder(l.t, l.home, "log")
	return log[max(0, len(log)-6000):]
}

// want waits for the run, whose step must end in this way, and returns the step's reason and the table. Whatever the
// ending, the table must have the rows that it had, and no secret may have been written anywhere.
func (r *running) want(ending outcome.Outcome) (reason string, after contents) {
	r.t.Helper()
	<-r.ended
	var printed struct{ Runs []run.Report }
	if json.Unmarshal(r.out.Bytes(), &printed) != nil || len(printed.Runs) != 1 || printed.Runs[0].Steps[0].Outcome != ending {
		r.t.Fatalf("want a step that is %s, got %s%s\n%s", ending, &r.out, &r.warnings, r.log())
	}
	step := printed.Runs[0].Steps[0]
	if ending == outcome.Done && *step.Engine != policy.Spark {
		r.t.Errorf("the step ran on %s", *step.Engine)
	}
	if after = r.read(); after.Rows != r.before.Rows || (ending == outcome.Done) == slices.Contains(after.Files, r.before.Files[0]) {
		r.t.Errorf("the table went from %+v to %+v", r.before, after)
	}
	_, secret, _ := strings.Cut(restcatalog.Credential, ":")
	written := r.written(r.t, "") + textUnder(r.t, r.home, "") + r.out.String() + r.warnings.String()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, secret := range append(slices.Collect(maps.Keys(r.tokens)), secret) {
		if at := strings.Index(written, secret); secret != "" && at >= 0 {
			r.t.Errorf("a secret was written: %q", written[max(0, at-300):at+len(secret)])
		}
	}
	if step.Reason != nil {
		reason = *step.Reason
	}
	return reason, after
}

// wantEvents looks in the event logs.
func (l *lake) wantEvents(texts ...string) {
	l.t.Helper()
	events := l.written(l.t, "app-")
	for _, text := range texts {
		if !strings.Contains(events, text) {
			l.t.Errorf("Spark's event log has no %s", text)
		}
	}
}
