package differential

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/name"
	model "icetender/internal/model/policy"
	"icetender/internal/testkit/testbed"
)

func (t *trial) table() string { return fmt.Sprintf("seed%d.db.t", t.seed) }

// command runs icetender on the trial's catalog, and ends the trial unless it exits with the code. Any code will do for -1.
func (t *trial) command(code int, args ...string) (string, int) {
	t.Helper()
	path := filepath.Join(t.folder, "cures.yaml")
	must(t.T, os.WriteFile(path, fmt.Appendf(nil, "catalogs: {seed%d: {type: sql, uri: 'sqlite:///%s/catalog.db'}}", t.seed, t.folder), 0o644))
	cmd := exec.CommandContext(t.Context(), t.binary, append(args, "--config", path)...)
	cmd.Env = testbed.Env()
	printed, _ := cmd.CombinedOutput()
	t.note("-- icetender %s: %q", args, printed)
	if got := cmd.ProcessState.ExitCode(); code >= 0 && got != code {
		t.Fatalf("icetender %s exits with %d, want %d:\n%s", args, got, code, printed)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}

// undoAll undoes the runs in reverse, after which Spark must read every snapshot as it did before them.
func (t *trial) undoAll(before reading) {
	for _, id := range slices.Backward(t.runs) {
		printed, code := t.command(-1, "undo", id)
		if code != 0 && !strings.Contains(printed, "its rows have been given ids since") {
			t.Fatalf("the undo exits with %d:\n%s", code, printed)
		}
		if strings.Contains(printed, "swapped") {
			t.held[nativeWork("a compaction undone")] = true
		}
	}
	after := t.read()
	if snapshots, files := without(before.Snapshots, after.Snapshots), without(before.Files, after.Files); len(snapshots)+len(files) > 0 {
		t.Errorf("the snapshots %q and the files %q did not come back", snapshots, files)
	}
	if len(before.Refs) != len(after.Refs) {
		t.Errorf("the refs were %v, and are %v", before.Refs, after.Refs)
	}
	t.sameRows(before, after)
}

// damageAndRepair loses some manifest lists and a manifest, and makes an entry's size and bounds wrong.
func (t *trial) damageAndRepair() {
	t.write(2)
	t.maintain(policy{Type: manifestRewrite, Options: arguments{"min-manifests": 2}})
	before, ctx := t.read(), t.Context()
	pool := new(catalog.Pool)
	defer pool.Close()
	properties := map[string]string{"uri": "sqlite:///" + t.folder + "/catalog.db"}
	source, err := pool.Open(ctx, model.Access{Catalog: model.Catalog{Name: fmt.Sprint("seed", t.seed), Kind: model.SQL, Properties: properties}})
	must(t.T, err)
	tableName, err := name.ParseTable(t.table())
	must(t.T, err)
	loaded, err := table.NewCatalog(source).Load(ctx, tableName)
	must(t.T, err)

	head := loaded.Metadata.CurrentSnapshot()
	list, err := loaded.Manifests(ctx)
	must(t.T, err)
	var lost []string
	undone := false
	for s := range loaded.Ancestry(head) {
		// An undo takes from a compaction its record of the files that it removed, so neither list can be worked out.
		undone = undone || s.Summary.Properties[table.SummaryCure] != ""
		if s.SnapshotID != head.SnapshotID && (!undone || s.Summary.Operation != "replace") && t.random.IntN(3) == 0 {
			lost = append(lost, s.ManifestList)
		}
	}
	// A manifest that only the parent has is one that the head merged, and so one whose entries the head holds.
	if parent := loaded.ParentOf(head); head.Summary.Operation == "replace" && head.Summary.Properties[table.SummaryCure] == "" && !slices.Contains(lost, parent.ManifestList) {
		merged, err := loaded.ListOf(ctx, parent)
		must(t.T, err)
		if merged = table.Except(merged, list); len(merged) > 0 {
			lost, t.held["a manifest rebuilt"] = append(lost, merged[t.random.IntN(len(merged))].Path), true
		}
	}
	t.misdescribe(loaded, list)
	must(t.T, drivers.New(nil).Delete(ctx, lost))

	t.command(1, "verify", t.table(), "--deep")
	t.command(0, "repair", t.table())
	t.command(0, "verify", t.table(), "--deep")
	after := t.read()
	if len(without(before.Snapshots, after.Snapshots)) > 0 {
		t.Errorf("the repair removed snapshots")
	}
	t.sameRows(before, after)
}

// misdescribe rewrites one of the head's manifests in place, with an entry that hides its file from a filter on id.
func (t *trial) misdescribe(loaded *table.Table, list []table.Manifest) {
	i := slices.IndexFunc(list, func(m table.Manifest) bool { return m.Kind == table.DataManifests && !m.Empty() })
	if i < 0 {
		return
	}
	entries, err := loaded.AllEntries(t.Context(), list[i])
	must(t.T, err)
	e := entries[slices.IndexFunc(entries, func(e *table.Entry) bool { return e.Status != manifest.Deleted })]
	stats := e.Metrics.Decode()
	stats.Upper[1] = bytes.Repeat([]byte{0xf0}, len(stats.Upper[1]))
	e.Size, e.Metrics = e.Size+1, stats.Pack()
	wrong, err := table.NewAmender().Manifest(t.Context(), loaded, list[i], entries)
	must(t.T, err)
	must(t.T, os.Rename(strings.TrimPrefix(wrong.Path, "file://"), strings.TrimPrefix(strings.TrimPrefix(list[i].Path, "file:"), "//")))
}

// survivesJavasExpiry shows that the files which an undo swapped back in are not taken for deleted ones.
func (t *trial) survivesJavasExpiry() {
	before := t.read()
	ask[any](t.T, t.spark, "expire_in_java", arguments{"seed": t.seed})
	t.command(0, "verify", t.table())
	t.sameRows(before, t.read())
}
