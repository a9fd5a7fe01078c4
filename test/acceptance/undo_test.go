package acceptance

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/testkit/testbed"
)

// historian is testdata/histories.py on one catalog.
type historian struct {
	t      *testing.T
	in     io.Writer
	out    *bufio.Reader
	stderr bytes.Buffer
	wait   func()
}

// moment is a table as PyIceberg reads it. Snapshots has a digest of each one's rows, and Files a hash of each file.
type moment struct {
	Snapshots, Files map[string]string
	Main, Metadata   string
	Live             []string
}

func newHistorian(t *testing.T, properties map[string]string) *historian {
	h, cmd := &historian{t: t}, testbed.PythonCommand(t, "testdata/histories.py", asJSON(properties))
	cmd.Stderr = &h.stderr
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	h.in, h.out, h.wait = in, bufio.NewReader(out), func() { _ = cmd.Wait() }
	t.Cleanup(h.wait)
	return h
}

func (h *historian) ask(request ...any) (answer moment) {
	h.t.Helper()
	_, _ = fmt.Fprintln(h.in, asJSON(request)) // A script that has died gives no answer.
	line, err := h.out.ReadBytes('\n')
	if err != nil {
		h.wait()
		h.t.Fatalf("PyIceberg could not %v:\n%s", request, &h.stderr)
	}
	check(h.t, json.Unmarshal(line, &answer))
	return answer
}

// write returns once what it wrote is in the past, which S3 tells only in whole seconds.
func (h *historian) write(table string, seed, operations int) moment {
	h.ask("write", table, seed, operations)
	written, m := time.Now(), h.ask("read", table)
	testbed.Eventually(h.t, "the next second", func() bool { return time.Since(written) > time.Second })
	return m
}

// lacks lists the keys of want that got does not have with the same value.
func lacks(got, want map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(key string) bool { return got[key] == want[key] })
}

func sqlCatalog(t *testing.T, warehouse string, more map[string]string) map[string]string {
	properties := map[string]string{"type": "sql", "uri": "sqlite:///" + t.TempDir() + "/catalog.db", "warehouse": warehouse}
	maps.Copy(properties, more)
	return properties
}

func TestSoakUndoingEachRunInReverseGivesBackEveryFileAndSnapshot(t *testing.T) {
	t.Parallel()
	server, seeds := testbed.NewMinIO(t), 2
	if os.Getenv("ICETENDER_SOAK") != "" {
		seeds = 40
	}
	for i, store := range []struct {
		name       string
		properties map[string]string
	}{
		{"disk", sqlCatalog(t, "file://"+t.TempDir(), nil)},
		{"bucket", sqlCatalog(t, server.Bucket(t, "plain", false), server.Properties())},
		{"versioned bucket", sqlCatalog(t, server.Bucket(t, "versioned", true), server.Properties())},
	} {
		t.Run(store.name, func(t *testing.T) {
			h := newHistorian(t, store.properties)
			for seed := i * seeds; seed < (i+1)*seeds; seed++ {
				undoInReverse(t, h, newProject(t, store.properties, "0s", "0s"), seed)
			}
		})
	}
}

// undoInReverse runs all four types three times, with writes in between, and undoes the runs with no state to go by.
func undoInReverse(t *testing.T, h *historian, p project, seed int) {
	table, all := fmt.Sprint("t", seed), moment{Snapshots: map[string]string{}, Files: map[string]string{}}
	var ids []string
	var last moment
	for round := range 3 {
		last = h.write(table, 3*seed+round, 3)
		maps.Copy(all.Snapshots, last.Snapshots)
		maps.Copy(all.Files, last.Files)
		ids = append(ids, p.expect(t, 0, "run", "lake.db."+table)[0].ID)
	}
	if maintained := h.ask("read", table); len(lacks(maintained.Files, all.Files)) < 10 || len(lacks(maintained.Snapshots, all.Snapshots)) < 3 {
		t.Fatalf("seed %d: maintenance removed too little to test an undo", seed)
	}
	check(t, os.RemoveAll(filepath.Join(p.dir, ".icetender")))

	for i, id := range slices.Backward(ids) {
		// A later delete or overwrite may have replaced a compaction's output, which then stays compacted.
		runs, code := p.command(t, "undo", id)
		if step := runs[0].Steps[0]; code != 0 && (i == len(ids)-1 || code != 3 || !regexp.MustCompile(`^the compaction of .* a later commit removed`).MatchString(*step.Reason)) {
			t.Fatalf("seed %d: the undo of run %d exits with %d", seed, i+1, code)
		}
		if now := h.ask("read", table); now.Main != last.Main || i == len(ids)-1 && !slices.Equal(now.Live, last.Live) {
			t.Errorf("seed %d: after the undo of run %d, main reads %s from %q, and read %s from %q", seed, i+1, now.Main, now.Live, last.Main, last.Live)
		}
	}
	p.expect(t, 0, "verify", "lake.db."+table, "--deep")
	p.expect(t, 3, "run", "lake.db."+table, "--only", "snapshot-expiry,orphan-cleanup")
	end := h.ask("read", table)
	if files, snapshots := lacks(end.Files, all.Files), lacks(end.Snapshots, all.Snapshots); len(files)+len(snapshots) > 0 {
		t.Errorf("seed %d: these are not as they were: the files %q, and the snapshots %q", seed, files, snapshots)
	}
}

func TestACopyInAnUnknownCatalogIsBrokenByExpiryAndWholeAfterUndo(t *testing.T) {
	t.Parallel()
	warehouse := "file://" + t.TempDir()
	known, unknown := sqlCatalog(t, warehouse, nil), sqlCatalog(t, warehouse, nil)
	h, p := newHistorian(t, known), newProject(t, known, "0s", "30d")
	before := h.write("t", 1, 2)
	h.ask("register", "copy", before.Metadata, unknown)
	reader := newHistorian(t, unknown)

	id := p.expect(t, 0, "run")[0].ID
	if copied := reader.ask("read", "copy"); copied.Main != "broken" {
		t.Fatalf("the copy still reads %s", copied.Main)
	}
	p.expect(t, 0, "undo", id)
	p.expect(t, 3, "run")
	if diff := cmp.Diff(before.Snapshots, reader.ask("read", "copy").Snapshots); diff != "" {
		t.Errorf("the copy's snapshots (-before +after):\n%s", diff)
	}
}

func TestCuresThroughIcebergsOwnRESTServer(t *testing.T) {
	t.Parallel()
	properties := map[string]string{"type": "rest", "uri": testbed.IcebergREST(t)}
	h, p := newHistorian(t, properties), newProject(t, properties, "0s", "0s")
	before := h.write("t", 1, 0)

	// With nothing committed since, main moves back. After a commit, the inputs come back under new names.
	p.expect(t, 0, "undo", p.expect(t, 0, "run", "--only", "compaction")[0].ID)
	if now := h.ask("read", "t"); !slices.Equal(now.Live, before.Live) {
		t.Errorf("main has %q, and had %q", now.Live, before.Live)
	}
	id := p.expect(t, 0, "run", "--only", "compaction")[0].ID
	before = h.write("t", 2, 0)
	p.expect(t, 0, "undo", id)
	if now := h.ask("read", "t"); now.Main != before.Main || len(now.Live) <= len(before.Live) {
		t.Errorf("main reads %s from %q, and read %s from %q", now.Main, now.Live, before.Main, before.Live)
	}

	id = p.expect(t, 0, "run", "--only", "snapshot-expiry,orphan-cleanup")[0].ID
	later := h.write("t", 3, 0)
	metadata := regexp.MustCompile(`register the metadata file (\S+)`).FindStringSubmatch(*p.expect(t, 3, "undo", id)[0].Steps[0].Reason)
	p.expect(t, 3, "run", "--only", "snapshot-expiry,orphan-cleanup")
	h.ask("register", "restored", metadata[1], properties)
	restored := h.ask("read", "restored")
	if files, snapshots := lacks(restored.Files, before.Files), lacks(restored.Snapshots, before.Snapshots); len(files)+len(snapshots) > 0 || restored.Main != later.Main {
		t.Errorf("the registered table reads %s, and lacks the files %q and the snapshots %q", restored.Main, files, snapshots)
	}

	// Only the current snapshot can be repaired.
	lost := slices.DeleteFunc(slices.Clone(later.Live), func(file string) bool { return slices.Contains(before.Live, file) || strings.Contains(file, "/r-") })[0]
	check(t, os.Remove(strings.TrimPrefix(lost, "file:")))
	p.expect(t, 3, "repair", "lake.db.t", "--drop-missing")
	if now := h.ask("read", "t"); now.Main == "broken" || len(now.Live) != len(later.Live)-1 {
		t.Errorf("after the repair, main reads %s from %q", now.Main, now.Live)
	}
	whole := slices.DeleteFunc(slices.Sorted(maps.Keys(later.Snapshots)), func(id string) bool { return later.Snapshots[id] != before.Main })[0]
	p.expect(t, 0, "rollback", "lake.db.t", "--to", whole)
	if now := h.ask("read", "t"); now.Main != before.Main {
		t.Errorf("after the rollback, main reads %s, want %s", now.Main, before.Main)
	}
}
