package cli_test

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"icetender/internal/app/cli"
	"icetender/internal/app/demo"
	"icetender/internal/model/run"
	"icetender/internal/testkit/testbed"
)

// Each test table has this many commits, and three files for each.
const commits = 6

// project is a user's folder: a configuration, and a SQL catalog with fragmented tables in demo.sales.
type project struct {
	*testing.T
	dir string
}

func newProject(t *testing.T, tables ...string) *project {
	t.Helper()
	p := &project{T: t, dir: t.TempDir()}
	t.Chdir(p.dir)
	for _, variable := range testbed.Env("HOME="+p.dir, "PYICEBERG_HOME=", "ICETENDER_SPARK_SUBMIT=", "TERM=xterm", "NO_COLOR=") {
		key, value, _ := strings.Cut(variable, "=")
		t.Setenv(key, value)
	}
	for _, table := range tables {
		p.must(demo.Build(t.Context(), p.dir, table, commits))
	}
	if len(tables) > 0 {
		p.write("icetender.yaml", demo.Config(p.dir))
	}
	return p
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) write(file, text string) {
	p.Helper()
	p.must(os.WriteFile(filepath.Join(p.dir, file), []byte(text), 0o600))
}

func (p *project) read(file string) string {
	p.Helper()
	text, err := os.ReadFile(filepath.Join(p.dir, file))
	p.must(err)
	return string(text)
}

// edit replaces text in the configuration.
func (p *project) edit(old, with string) {
	p.Helper()
	text := p.read("icetender.yaml")
	p.mentions(text, old)
	p.write("icetender.yaml", strings.Replace(text, old, with, 1))
}

// catalog opens the SQL catalog's database for the length of the test.
func (p *project) catalog() *sql.DB {
	p.Helper()
	db, err := sql.Open("sqlite", filepath.Join(p.dir, "catalog.db")+"?_pragma=busy_timeout(10000)")
	p.must(err)
	p.Cleanup(func() { _ = db.Close() })
	return db
}

// files maps every file under a folder to a hash of its content.
func (p *project) files(folder string) map[string]string {
	p.Helper()
	files := map[string]string{}
	p.must(filepath.WalkDir(filepath.Join(p.dir, folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = fmt.Sprintf("%x", sha256.Sum256(content))
		return err
	}))
	return files
}

func (p *project) mentions(text string, wanted ...string) {
	p.Helper()
	squeezed := strings.Join(strings.Fields(text), " ")
	for _, want := range wanted {
		if !strings.Contains(squeezed, want) {
			p.Fatalf("%q is missing from:\n%s", want, text)
		}
	}
}

// stream is output that can be read while it is written.
type stream struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *stream) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(text)
}

func (s *stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// process is one icetender. One that has a cmd is the real binary, and is killed when the test ends.
type process struct {
	p        *project
	cmd      *exec.Cmd
	out, err stream
}

func (p *project) command(args ...string) *process {
	p.Helper()
	c := &process{p: p, cmd: exec.CommandContext(p.Context(), testbed.Binary(p), args...)}
	c.cmd.Stdout, c.cmd.Stderr = &c.out, &c.err
	p.Cleanup(func() { _ = c.cmd.Wait() })
	return c
}

func (p *project) start(args ...string) *process {
	p.Helper()
	c := p.command(args...)
	p.must(c.cmd.Start())
	return c
}

// exits waits for the process, which must end with the code.
func (c *process) exits(code int) *process {
	c.p.Helper()
	if _ = c.cmd.Wait(); c.cmd.ProcessState.ExitCode() != code {
		c.p.Fatalf("icetender %q: %v, want exit code %d\n%s%s", c.cmd.Args[1:], c.cmd.ProcessState, code, &c.out, &c.err)
	}
	return c
}

// call runs a command through the entry point, which spares the start of a process.
func (p *project) call(args ...string) (*process, int) {
	c := &process{p: p}
	return c, cli.Main(p.Context(), args, strings.NewReader(""), &c.out, &c.err)
}

func (p *project) expect(code int, args ...string) *process {
	p.Helper()
	c, got := p.call(args...)
	if got != code {
		p.Fatalf("icetender %q: exit code %d, want %d\n%s%s", args, got, code, &c.out, &c.err)
	}
	return c
}

// ok is the stdout of a command that must succeed.
func (p *project) ok(args ...string) string {
	p.Helper()
	return p.expect(0, args...).out.String()
}

func decode[T any](p *project, text string) (value T) {
	p.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		p.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// runs reads what run --json or runs --json printed.
func (c *process) runs() []run.Report {
	c.p.Helper()
	return decode[struct{ Runs []run.Report }](c.p, c.out.String()).Runs
}

func (p *project) history(table ...string) []run.Report {
	p.Helper()
	return p.expect(0, append([]string{"runs", "--json"}, table...)...).runs()
}

// ends checks a run's state and its steps' outcomes: "succeeded: done not-needed".
func (p *project) ends(r run.Report, want string) {
	p.Helper()
	got := string(r.State) + ":"
	for _, step := range r.Steps {
		got += " " + string(step.Outcome)
	}
	if got != want {
		whole, _ := json.MarshalIndent(r, "", " ")
		p.Fatalf("the run is %q, want %q:\n%s", got, want, whole)
	}
}
