package runner_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

// fragmented has six files of one row in each of the partitions x and y. Change alters the entry of x's fourth.
func fragmented(t *testing.T, change func(*tabletest.Table, manifest.File) manifest.File) (m *maintainer, culprit manifest.File) {
	tbl := tabletest.InMemory(t).Create("t", tabletest.Options{Partition: tabletest.ByKind})
	for id := range 6 {
		x := tbl.Write(tabletest.Rows("x", id)...)[0]
		if id == 3 {
			x = change(tbl, x)
			culprit = x
		}
		tbl.Commit(x, tbl.Write(tabletest.Rows("y", 10+id)...)[0])
	}
	m = newMaintainer(t, tbl)
	m.ahead = 30 * 24 * time.Hour
	return m, culprit
}

func asItIs(_ *tabletest.Table, f manifest.File) manifest.File { return f }

// wantSteps runs all types, and checks each step's outcome and, after a colon, its code.
func (m *maintainer) wantSteps(want ...string) []run.Step {
	m.t.Helper()
	steps, err := m.run()
	for i, w := range want {
		if got := fmt.Sprint(steps[i].Outcome, ":", steps[i].Code); err != nil || !strings.HasPrefix(got, w) {
			m.t.Fatalf("%s is %s, want %s: %s, %v", steps[i].Type, got, w, steps[i].Text, err)
		}
	}
	return steps
}

func TestABadFileCostsOnlyItself(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(*tabletest.Table, manifest.File) manifest.File
		wayOut string
	}{
		"missing": {func(t *tabletest.Table, f manifest.File) manifest.File { t.Lose(f.Path); return f }, "icetender repair"},
		"cut":     {func(t *tabletest.Table, f manifest.File) manifest.File { t.Alter(f.Path, tabletest.Half); return f }, "icetender repair"},
		"a damaged page": {func(t *tabletest.Table, f manifest.File) manifest.File {
			t.Alter(f.Path, tabletest.FirstPageSpoiled)
			return f
		}, "icetender repair"},
		"a wrong row count": {func(_ *tabletest.Table, f manifest.File) manifest.File { f.Records++; return f }, "icetender repair"},
		"in ORC":            {func(_ *tabletest.Table, f manifest.File) manifest.File { f.Format = "ORC"; return f }, "needs Spark"},
		"forbidden": {func(t *tabletest.Table, f manifest.File) manifest.File {
			t.Intercept(func(call tabletest.Call, do func() error) error {
				if call.Path == f.Path && call.Op == "read" {
					return &fs.PathError{Op: "read", Path: f.Path, Err: fs.ErrPermission}
				}
				return do()
			})
			return f
		}, "permission denied"},
	} {
		t.Run(name, func(t *testing.T) {
			m, culprit := fragmented(t, c.spoil)
			steps := m.wantSteps("partial:bad-files", "", "done:old-snapshots")
			live := m.table.Live(table.DataManifests)
			if !strings.Contains(steps[0].Text, culprit.Path) || !strings.Contains(steps[0].Text, c.wayOut) || steps[0].Figures["filesRewritten"] != 11 {
				t.Errorf("the step is %+v", steps[0])
			}
			if len(live) != 3 || !slices.ContainsFunc(live, func(e *table.Entry) bool { return e.Path == culprit.Path }) {
				t.Errorf("%d files are live, want the bad one and one for each partition", len(live))
			}
			m.wantSteps("not-needed")
		})
	}
}

func TestABadDeleteFileCostsOnlyTheFilesThatItMayApplyTo(t *testing.T) {
	m, first := fragmented(t, asItIs)
	deletes := m.table.PositionDeletes(tabletest.In(first, 0))
	m.table.Commit(deletes)
	want, contents := m.table.IDs(), m.table.Contents()[deletes.Path]
	m.table.Lose(deletes.Path)
	if steps := m.wantSteps("partial:bad-files"); !strings.Contains(steps[0].Text, deletes.Path) {
		t.Errorf("the reason is %s", steps[0].Text)
	}
	if err := m.table.Files.Write(t.Context(), deletes.Path, []byte(contents)); err != nil || !slices.Equal(m.table.IDs(), want) {
		t.Errorf("with the delete file back, the ids are %v, want %v: %v", m.table.IDs(), want, err)
	}
}

func TestAWrongNullCountInAManifestIsNoObstacle(t *testing.T) {
	m, _ := fragmented(t, func(_ *tabletest.Table, f manifest.File) manifest.File {
		return tabletest.WithStats(f, func(s manifest.Stats) { s.NullCounts[1] = 1 })
	})
	want := m.table.IDs()
	if m.mustRun(); len(m.table.Live(table.DataManifests)) != 2 || !slices.Equal(m.table.IDs(), want) {
		t.Errorf("the ids are %v", m.table.IDs())
	}
}

func TestAFailedStepStopsTheOthersOnlyIfTheTableIsInDoubt(t *testing.T) {
	m, _ := fragmented(t, asItIs)
	m.table.Intercept(func(call tabletest.Call, do func() error) error {
		if call.Op == "write" && strings.HasSuffix(call.Path, ".parquet") {
			return &fs.PathError{Op: "write", Path: call.Path, Err: syscall.ENOSPC}
		}
		return do()
	})
	m.wantSteps("failed:error", "done", "done:old-snapshots", "")

	m, _ = fragmented(t, asItIs)
	m.table.Lose(m.table.ListOf(m.table.Load().Version().SnapshotID)[0].Path)
	m.wantSteps("failed:missing-file", "pending", "pending", "pending")
}

func TestAStoreThatStaysBusyLeavesTheDeletesToALaterRun(t *testing.T) {
	m, _ := fragmented(t, asItIs)
	m.table.Intercept(func(call tabletest.Call, do func() error) error {
		if call.Op == "delete" {
			return errors.Join(storage.ErrThrottled)
		}
		return do()
	})
	m.wantSteps("done", "", "partial:"+outcome.CodeThrottled)
	m.table.Intercept(nil)
	m.wantSteps("not-needed", "", "done:unfinished-deletes")
}

func TestTheTablesWritePropertiesAreFollowed(t *testing.T) {
	m, _ := fragmented(t, asItIs)
	m.table.Update(icetable.NewSetPropertiesUpdate(map[string]string{"write.format.default": "ORC"}))
	m.ahead = 0
	m.wantSteps("refused:unsupported-format")

	m.table.Update(icetable.NewSetPropertiesUpdate(map[string]string{
		"write.format.default": "parquet", "write.parquet.stats-enabled.column.id": "false",
		"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "2",
	}))
	oldest := slices.Collect(m.table.Load().Metadata.PreviousFiles())[0].MetadataFile
	m.wantSteps("done")
	if stats := m.table.Live(table.DataManifests)[0].Metrics.Decode(); stats.Lower[1] != nil || stats.Lower[2] == nil {
		t.Errorf("the lower bounds are %v", stats.Lower)
	}
	if _, err := m.table.Files.Stat(t.Context(), oldest); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the metadata file that left the log gives %v", err)
	}
	for entry := range m.table.Load().Metadata.PreviousFiles() {
		if _, err := m.table.Files.Stat(t.Context(), entry.MetadataFile); err != nil {
			t.Error(err)
		}
	}
}

func TestAnErasureLeavesNoEntryForARemovedFileAndAMovedTableFindsItsTrash(t *testing.T) {
	m, gone := fragmented(t, asItIs)
	m.options = map[string]policy.Options{"compaction": {"min-input-files": "100"}, "manifest-rewrite": {"min-manifests": "100", "forget-removed-files": "true"}}
	m.table.Apply(tabletest.Change{Remove: []manifest.File{gone}})
	m.id = run.ID(run.Task{ID: "t", TriggeredAt: time.Now()}, m.table.Name)
	m.wantSteps("not-needed", "done:removed-files", "done")
	for _, row := range m.table.ListOf(m.table.Load().Version().SnapshotID) {
		if row.Files[manifest.Deleted] > 0 {
			t.Errorf("%s still describes a removed file", row.Path)
		}
	}
	m.table.Update(icetable.NewSetLocationUpdate(m.table.Load().Metadata.Location() + "-moved"))
	m.ahead += 8 * 24 * time.Hour
	m.wantSteps("not-needed", "not-needed", "done:old-trash")
}
