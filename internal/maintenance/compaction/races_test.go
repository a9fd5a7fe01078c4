package compaction

import (
	"errors"
	"fmt"
	"testing"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/testkit/tabletest"
)

// Each race happens after the plan and, in a second run, at the last moment before the commit.
// The table starts with the rows 1 and 2 in one file, and 3 in another.
func TestRacesWithOtherWriters(t *testing.T) {
	for _, c := range []struct {
		name          string
		version       int
		race          func(tb *tabletest.Table, first manifest.File)
		ids           []int
		data, deletes int
		// lost is set if compaction is left with nothing to commit.
		lost bool
	}{
		{name: "an append", ids: []int{1, 2, 3, 4}, data: 2, race: func(tb *tabletest.Table, _ manifest.File) { fragment(tb, "a", 4) }},
		{name: "an append that merges manifests", ids: []int{1, 2, 3, 4}, data: 2, race: func(tb *tabletest.Table, _ manifest.File) {
			tb.Apply(tabletest.Change{Add: tb.Write(rows("a", 4)...), Merge: true})
		}},
		{name: "a position delete of an input", ids: []int{1, 3}, data: 1, race: func(tb *tabletest.Table, f manifest.File) {
			deletes := tb.PositionDeletes(in(f, 1))
			deletes.Metrics = nil
			tb.Commit(deletes)
		}},
		{name: "a vector for an input", version: 3, ids: []int{1, 3}, data: 1, race: func(tb *tabletest.Table, f manifest.File) {
			tb.Commit(tb.Vectors(in(f, 1))...)
		}},
		{name: "an equality delete and an append", ids: []int{1, 3, 4}, data: 2, deletes: 1, race: func(tb *tabletest.Table, _ manifest.File) {
			tb.Commit(tb.EqualityDeletes(byID, rows("a", 2)...)...)
			fragment(tb, "a", 4)
		}},
		{name: "an input is deleted", ids: []int{3}, data: 1, lost: true, race: func(tb *tabletest.Table, f manifest.File) {
			tb.Apply(tabletest.Change{Remove: []manifest.File{f}})
		}},
		{name: "a rollback", ids: []int{1, 2}, data: 1, lost: true, race: func(tb *tabletest.Table, _ manifest.File) {
			tb.Branch("main", *tb.Load().Metadata.CurrentSnapshot().ParentSnapshotID)
		}},
		{name: "another compaction", ids: []int{1, 2, 3}, data: 1, lost: true, race: func(tb *tabletest.Table, _ manifest.File) {
			tb.Intercept(nil)
			tb.Run(New(), eager)
		}},
		{name: "the planned snapshot expires", ids: []int{1, 2, 3, 4}, data: 2, race: func(tb *tabletest.Table, _ manifest.File) {
			planned := tb.Load().Metadata.CurrentSnapshot()
			fragment(tb, "a", 4)
			tb.Update(icetable.NewRemoveSnapshotsUpdate([]int64{planned.SnapshotID, *planned.ParentSnapshotID}, false))
			must(0, tb.Files.Delete(t.Context(), []string{planned.ManifestList}))
		}},
	} {
		for _, late := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, late %t", c.name, late), func(t *testing.T) {
				tb := newTable(t, tabletest.Options{Version: c.version})
				first := tb.Append(rows("a", 1, 2)...)[0]
				fragment(tb, "a", 3)
				r := must(tb.Plan(New(), eager))
				if late {
					tb.BeforeCommit(func() { c.race(tb, first) })
				} else {
					c.race(tb, first)
				}
				result := must(tb.Work(r, tb.Job()))
				if none := len(result.Snapshots) == 0; none != c.lost || (result.Left != nil) != c.lost {
					t.Errorf("it made %d snapshots, and left %v", len(result.Snapshots), result.Left)
				}
				wantIDs(t, tb, c.ids...)
				wantFiles(t, tb, c.data, c.deletes)
				// After a rollback nothing proves that a commit which was sent cannot land, so its output stays.
				if c.name != "a rollback" || !late {
					wantNoLitter(t, tb)
				}
			})
		}
	}
}

func TestAnUpsertWriterThatIsAlwaysCommittingDoesNotStarveCompaction(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	next := 0
	// As in Flink, a row that is written twice in one commit is deleted by position, and its older versions by key.
	upsert := func() {
		row := tabletest.Row{"id": next % 20, "note": fmt.Sprint(next)}
		f := tb.Write(row, row)[0]
		shared := tb.PositionDeletes(in(f, 0))
		shared.Metrics, next = nil, next+1
		tb.Commit(append(tb.EqualityDeletes(byID, row), f, shared)...)
	}
	for range 20 {
		upsert()
	}
	r, commits := must(tb.Plan(New(), nil)), 0
	tb.Intercept(func(call tabletest.Call, do func() error) error {
		if call.Op == "commit" {
			if commits++; commits <= 3 {
				upsert()
			}
		}
		return do()
	})
	if result := must(tb.Work(r, tb.Job())); result.Figures["filesRewritten"] != 20 || result.Left != nil {
		t.Errorf("it %s, and left %v", result.Summary, result.Left)
	}
	wantIDs(t, tb, span(0, 20)...)
	wantFiles(t, tb, 4, 4)
	wantNoLitter(t, tb)
}

func TestACommitWhoseReplyIsLostKeepsItsFiles(t *testing.T) {
	for _, reply := range []error{catalog.ErrConflict, errors.New("the connection timed out")} {
		tb := newTable(t, tabletest.Options{})
		fragment(tb, "a", 1, 2)
		tb.Intercept(func(call tabletest.Call, do func() error) error {
			if err := do(); err != nil || call.Op != "commit" {
				return err
			}
			return reply
		})
		if result := compact(t, tb, eager); len(result.Snapshots) != 1 || len(tb.Load().Metadata.Snapshots()) != 3 {
			t.Errorf("after %q it %s", reply, result.Summary)
		}
		if files := tb.Live(table.DataManifests); len(files) != 1 {
			t.Errorf("after %q there are %d files", reply, len(files))
		}
	}
}
