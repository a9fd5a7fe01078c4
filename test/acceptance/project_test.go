package acceptance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"icetender/internal/model/run"
	"icetender/internal/testkit/testbed"
)

// policies have all four types take whatever they can.
const policies = `
policies:
  - {name: compact, type: compaction, attach: [lake], options: {min-input-files: 2}}
  - {name: manifests, type: manifest-rewrite, attach: [lake], options: {min-manifests: 2}}
  - {name: expire, type: snapshot-expiry, attach: [lake], options: {older-than: %s}}
  - {name: sweep, type: orphan-cleanup, attach: [lake], options: {older-than: %s, unsafe-allow-recent: true}}
`

var credential = regexp.MustCompile(`credential|access-key`)

// project is a folder with an icetender.yaml for the catalog "lake".
type project struct {
	dir string
	env []string
}

// newProject passes the catalog's credentials by reference, as users are told to.
func newProject(t *testing.T, properties map[string]string, expireAfter, sweepAfter string) project {
	p := project{dir: t.TempDir(), env: testbed.Env()}
	properties, auth := maps.Clone(properties), map[string]string{}
	for key, value := range properties {
		if credential.MatchString(key) {
			variable := fmt.Sprint("SECRET_", len(auth))
			auth[key], p.env = "${env:"+variable+"}", append(p.env, variable+"="+value)
			delete(properties, key)
		}
	}
	text := fmt.Sprintf(policies, expireAfter, sweepAfter)
	if len(auth) > 0 {
		properties["auth"], text = "keys", text+"auth: {keys: "+asJSON(auth)+"}\n"
	}
	text += "catalogs: {lake: " + asJSON(properties) + "}\n"
	check(t, os.WriteFile(filepath.Join(p.dir, "icetender.yaml"), []byte(text), 0o600))
	return p
}

// compactWith replaces the compaction policy's options.
func (p project) compactWith(t *testing.T, options string) {
	path := filepath.Join(p.dir, "icetender.yaml")
	text, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(text, []byte("min-input-files: 2"), []byte(options), 1), 0o600))
}

// run is `icetender run`. It returns the runs and the exit code.
func (p project) run(t *testing.T, args ...string) ([]run.Report, int) {
	t.Helper()
	return p.command(t, append([]string{"run"}, args...)...)
}

// command runs any command that takes --json. It returns the runs that this prints, if any, and the exit code.
func (p project) command(t *testing.T, args ...string) ([]run.Report, int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testbed.Binary(t), append(args, "--json")...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = p.dir, p.env, &stderr
	out, err := cmd.Output()
	var printed struct{ Runs []run.Report }
	if json.Unmarshal(out, &printed) != nil {
		t.Fatalf("icetender %s: %v\n%s%s", args, err, out, &stderr)
	}
	if cmd.ProcessState.ExitCode() == 1 {
		t.Logf("icetender %s: %v\n%s%s", args, err, out, &stderr)
	}
	return printed.Runs, cmd.ProcessState.ExitCode()
}

// expect is command, and ends the test on any other exit code.
func (p project) expect(t *testing.T, code int, args ...string) []run.Report {
	t.Helper()
	runs, got := p.command(t, args...)
	if got != code {
		t.Fatalf("icetender %s: exit code %d, want %d: %s", args, got, code, asJSON(runs))
	}
	return runs
}

func python[T any](t *testing.T, script string, args ...string) (printed T) {
	t.Helper()
	check(t, json.Unmarshal(testbed.Python(t, append([]string{"testdata/" + script}, args...)...), &printed))
	return printed
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
