package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"icetender/internal/model/policy"
	"icetender/internal/testkit/testbed"
)

// full is set by `make test-interop`.
var full = os.Getenv("ICETENDER_INTEROP") != ""

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// site is a catalog named lake on some store, with a writer and a reader that are not ours.
type site struct {
	*testing.T
	properties map[string]string
	// append commits the ids from first to last, if there are any, and returns the table's metadata location.
	append func(table string, first, last int) string

	folder    string
	questions io.Writer
	answers   *json.Decoder
	stderr    bytes.Buffer
}

// newSite has PyIceberg write, unless the caller replaces append.
func newSite(t *testing.T, layers ...map[string]string) *site {
	s := &site{T: t, properties: merged(layers...), folder: t.TempDir()}
	cmd := testbed.PythonCommand(t, "testdata/lake.py", asJSON(s.properties))
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr, s.questions, s.answers = &s.stderr, in, json.NewDecoder(out)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	s.append = func(table string, first, last int) string { return ask[string](s, "append", table, first, last) }
	return s
}

func ask[T any](s *site, request ...any) (answer T) {
	s.Helper()
	_ = json.NewEncoder(s.questions).Encode(request) // A program that has died gives no answer.
	if err := s.answers.Decode(&answer); err != nil {
		s.Fatalf("PyIceberg could not %v: %v\n%s", request, err, &s.stderr)
	}
	return answer
}

// reading is a table as PyIceberg reads it. It has read every snapshot.
type reading struct {
	IDs              []int
	Files, Snapshots int
	Location         string
}

func (s *site) read(table string) reading { return ask[reading](s, "read", s.append(table, 1, 0)) }

// command prepares icetender with the site's catalog, changed as given, and these policies.
func (s *site) command(changed map[string]string, policies string, args ...string) *exec.Cmd {
	catalog, auth := map[string]string{"auth": "own"}, map[string]string{}
	for key, value := range merged(s.properties, changed) {
		if policy.CredentialShaped(key) {
			auth[key] = value
		} else {
			catalog[key] = value
		}
	}
	text := "catalogs: {lake: " + asJSON(catalog) + "}\nauth: {own: " + asJSON(auth) + "}\npolicies:" + policies
	must(s.T, os.WriteFile(filepath.Join(s.folder, "icetender.yaml"), []byte(text), 0o600))
	cmd := exec.CommandContext(s.Context(), testbed.Binary(s.T), args...)
	cmd.Dir, cmd.Env = s.folder, testbed.Env()
	return cmd
}

// expect runs a command, and ends the test unless it exits with the code and says all of the texts.
func (s *site) expect(cmd *exec.Cmd, code int, says ...string) string {
	s.Helper()
	printed, _ := cmd.CombinedOutput()
	wrong := cmd.ProcessState.ExitCode() != code
	for _, text := range says {
		wrong = wrong || !strings.Contains(string(printed), text)
	}
	if wrong {
		s.Fatalf("icetender %s exits with %d, want %d and %q:\n%s", cmd.Args[1:], cmd.ProcessState.ExitCode(), code, says, printed)
	}
	return string(printed)
}
