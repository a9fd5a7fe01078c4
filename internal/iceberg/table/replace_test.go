package table_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/testkit/tabletest"
)

func TestReplaceKeepsRowsHistoryAndBranchSettings(t *testing.T) {
	versions(t, func(t *testing.T, version int) {
		m := newMerge(t, version)
		parent := m.Load().Version().SnapshotID
		m.Update(icetable.NewSetSnapshotRefUpdate("main", parent, icetable.BranchRef, 0, 5000, 7))
		before := m.Read()
		m.planAB()
		replaced := m.mustReplace()

		equal(t, "rows", m.Read(), before)
		equal(t, "the parent's rows", m.Read(icetable.WithSnapshotID(parent)), before)
		equal(t, "files", pathsOf(m.Live(table.DataManifests)), paths(m.c, m.groups[0].Outputs[0]))
		after := m.Load()
		head := after.Metadata.CurrentSnapshot()
		equal(t, "snapshot", head.SnapshotID, replaced.SnapshotID)
		equal(t, "operation", head.Summary.Operation, icetable.OpReplace)
		for key, want := range map[string]string{
			"added-data-files": "1", "deleted-data-files": "2", "added-records": "4", "deleted-records": "4",
			"total-data-files": "2", "total-records": "6", "total-delete-files": "0", "changed-partition-count": "1", table.SummaryRun: "r-test",
		} {
			equal(t, key, head.Summary.Properties[key], want)
		}
		main := maps.Collect(after.Metadata.Refs())["main"]
		equal(t, "main's settings", []int64{*main.MaxSnapshotAgeMs, int64(*main.MinSnapshotsToKeep)}, []int64{5000, 7})
		equal(t, "only ours since", []bool{after.OnlyOursSince(parent), after.OnlyOursSince(*after.Metadata.SnapshotByID(parent).ParentSnapshotID)}, []bool{true, false})

		was, is, err := after.Compare(t.Context(), head.SnapshotID)
		must(t, err)
		equal(t, "files and records, before and after", []int64{was.DataFiles, was.Records, is.DataFiles, is.Records}, []int64{3, 6, 2, 6})

		// Other writers detect their conflicts with us by these entries.
		list, err := after.Manifests(t.Context())
		must(t, err)
		var deleted []*table.Entry
		for i := range list {
			must(t, after.Entries(t.Context(), &list[i], func(e *table.Entry) {
				if e.Status == manifest.Deleted && e.SnapshotID == head.SnapshotID {
					deleted = append(deleted, e)
				}
			}))
		}
		equal(t, "deleted entries", pathsOf(deleted), paths(m.a, m.b))
	}, 1, 2, 3)
}

func TestReplaceCarriesOnTheParentsTotals(t *testing.T) {
	m := newMerge(t, 2)
	deletes := m.PositionDeletes(in(m.a, 0))
	m.Apply(tabletest.Change{Add: []manifest.File{deletes}, Summary: map[string]string{"total-files-size": "100000", "total-position-deletes": "1"}})
	m.plan([]int{2, 3, 4}, m.a, m.b)
	summary := m.mustReplace().Table.Metadata.CurrentSnapshot().Summary.Properties
	size := 100000 + m.groups[0].Outputs[0].Size - m.a.Size - m.b.Size - deletes.Size
	equal(t, "size", int64(summary.GetInt("total-files-size", -1)), size)
	equal(t, "position deletes", summary["total-position-deletes"], "0")
	equal(t, "a total that the parent lacks", summary["total-equality-deletes"], "")
}

func TestReplaceKeepsTheRowIDsOfFilesThatStay(t *testing.T) {
	m := newMerge(t, 3)
	ofC := func() []string {
		return m.Read(icetable.WithRowLineage(), icetable.WithRowFilter(iceberg.GreaterThan(iceberg.Reference("id"), int64(4))))
	}
	before := ofC()
	equal(t, "rows of c", len(before), 2)
	m.planAB()
	m.mustReplace()
	equal(t, "lineage", ofC(), before)

	m.Append(rows("x", 7)...)
	taken := map[int64]bool{}
	for _, e := range m.Live(table.DataManifests) {
		for id := *e.FirstRowID; id < *e.FirstRowID+e.Records; id++ {
			if taken[id] {
				t.Errorf("row id %d is given twice", id)
			}
			taken[id] = true
		}
	}
}

// Each race runs both before Replace is called, and between its checks and its commit.
func TestReplaceRaces(t *testing.T) {
	all := []int{1, 2, 3, 4, 5, 6}
	for _, race := range []struct {
		name     string
		versions []int
		other    func(m *merge)
		conflict bool
		want     []int
	}{
		{"append", []int{1, 2, 3}, func(m *merge) { m.Append(rows("x", 7)...) }, false, append(all, 7)},
		{"merging append", []int{1, 2, 3}, func(m *merge) { m.Apply(tabletest.Change{Add: m.Write(rows("x", 7)...), Merge: true}) }, false, append(all, 7)},
		{"commit on a branch that has parted from main", []int{2, 3}, func(m *merge) {
			m.Branch("side", *m.Load().Metadata.CurrentSnapshot().ParentSnapshotID)
			m.Apply(tabletest.Change{Add: m.Write(rows("x", 7)...), Branch: "side"})
		}, false, all},
		{"new column", []int{2}, func(m *merge) {
			m.Evolve(append(tabletest.Schema.Fields(), iceberg.NestedField{ID: 4, Name: "more", Type: iceberg.PrimitiveTypes.Int32})...)
		}, false, all},
		{"another file of the manifest removed", []int{1, 2}, func(m *merge) { m.Apply(tabletest.Change{Remove: []manifest.File{m.c}}) }, false, all[:4]},
		{"input removed", []int{1, 2, 3}, func(m *merge) { m.Apply(tabletest.Change{Remove: []manifest.File{m.a}}) }, true, all[2:]},
		{"input removed and added again", []int{2}, func(m *merge) {
			m.Apply(tabletest.Change{Remove: []manifest.File{m.a}})
			m.deleteID(1)
			m.Commit(m.a)
		}, true, all},
		{"second rewrite", []int{1, 2, 3}, func(m *merge) {
			m.Apply(tabletest.Change{Add: m.Write(rows("x", 1, 2, 3, 4)...), Remove: []manifest.File{m.a, m.b}})
		}, true, all},
		{"rollback", []int{2}, func(m *merge) { m.Branch("main", *m.Load().Metadata.CurrentSnapshot().ParentSnapshotID) }, true, all[:2]},
		{"position delete on an input", []int{2, 3}, func(m *merge) { m.deleteAt(in(m.a, 0)) }, true, all[1:]},
		{"position delete without bounds on an input", []int{2}, func(m *merge) { m.deleteAt(in(m.a, 0), in(m.c, 1)) }, true, all[1:5]},
		{"position delete on another file", []int{2, 3}, func(m *merge) { m.deleteAt(in(m.c, 1)) }, false, all[:5]},
		{"upsert that deletes its own rows, without bounds", []int{2}, func(m *merge) {
			d, e := m.Write(rows("x", 7, 8)...)[0], m.Write(rows("x", 9)...)[0]
			m.Commit(d, e, m.PositionDeletes(in(d, 1), in(e, 0)))
		}, false, append(all, 7)},
		{"equality delete", []int{2, 3}, func(m *merge) { m.deleteID(2); m.Append(rows("x", 7)...) }, false, []int{1, 3, 4, 5, 6, 7}},
		{"the planned snapshot expired", []int{2}, func(m *merge) {
			m.Append(rows("x", 7)...)
			m.Update(icetable.NewRemoveSnapshotsUpdate([]int64{m.base.Version().SnapshotID}, false))
		}, false, append(all, 7)},
	} {
		for _, late := range []bool{false, true} {
			t.Run(race.name+map[bool]string{true: " at the commit"}[late], func(t *testing.T) {
				versions(t, func(t *testing.T, version int) {
					m := newMerge(t, version)
					m.planAB()
					if late {
						m.BeforeCommit(func() { race.other(m) })
					} else {
						race.other(m)
					}
					replaced := m.mustReplace()
					equal(t, "ids", m.IDs(), slices.Clone(race.want))
					equal(t, "conflict", replaced.Conflicts[0] != "", race.conflict)
					equal(t, "committed", replaced.SnapshotID != 0, !race.conflict)
					// After a rollback, a request that was sent has no rival to prove that it lost.
					equal(t, "output discarded", len(replaced.Discard) == 1, race.conflict && (race.name != "rollback" || !late))
				}, race.versions...)
			})
		}
	}
}

func TestReplaceRefusesToKeepRowsOutOnceTheirDeleteIsRolledBack(t *testing.T) {
	for name, remove := range map[string]func(*merge){
		"position": func(m *merge) { m.deleteAt(in(m.a, 0)) },
		"equality": func(m *merge) { m.deleteID(1) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMerge(t, 2)
			whole := m.Load().Version().SnapshotID
			remove(m)
			m.plan([]int{2, 3, 4}, m.a, m.b)
			m.Branch("main", whole)
			equal(t, "conflicts", len(m.mustReplace().Conflicts), 1)
			equal(t, "ids", m.IDs(), []int{1, 2, 3, 4, 5, 6})
		})
	}
}

func TestReplaceSeesAnOlderEqualityDeleteThatArrivesFromABranch(t *testing.T) {
	m := newMerge(t, 2)
	side := m.Apply(tabletest.Change{Add: m.EqualityDeletes([]string{"id"}, rows("x", 1)...), Branch: "side"})
	m.Append(rows("x", 7)...)
	m.planAB()
	m.BeforeCommit(func() { m.Branch("main", side) })
	equal(t, "conflicts", len(m.mustReplace().Conflicts), 1)
	equal(t, "ids", m.IDs(), []int{2, 3, 4, 5, 6})
}

func TestReplaceCommitsTheGroupsThatHaveNoConflict(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	m.plan([]int{5, 6}, m.c)
	m.BeforeCommit(func() { m.deleteAt(in(m.b, 0)) })
	replaced := m.mustReplace()
	equal(t, "conflicts", slices.Collect(maps.Keys(replaced.Conflicts)), []int{0})
	equal(t, "discarded", replaced.Discard, paths(m.groups[0].Outputs...))
	equal(t, "files", pathsOf(m.Live(table.DataManifests)), paths(m.a, m.b, m.groups[1].Outputs[0]))
	equal(t, "ids", m.IDs(), []int{1, 2, 4, 5, 6})
}

func TestReplaceKeepsTheRowsOfAFileThatIsListedTwice(t *testing.T) {
	m := newMerge(t, 2)
	m.Commit(m.a)
	m.plan([]int{1, 2, 3, 4}, m.a, m.b)
	m.groups[0].Inputs = m.groups[0].Inputs[1:]
	m.mustReplace()
	equal(t, "ids", m.IDs(), []int{1, 1, 2, 2, 3, 4, 5, 6})
}

func TestReplaceMergesPositionDeletes(t *testing.T) {
	m := newMerge(t, 2)
	m.deleteAt(in(m.a, 0))
	m.deleteAt(in(m.b, 0))
	m.Append(rows("x", 7)...)
	group := table.Group{Restates: true, Inputs: m.Live(table.DataManifests), Outputs: []manifest.File{m.PositionDeletes(in(m.a, 0), in(m.b, 0))}}
	_, err := m.Load().Replace(t.Context(), m.Job().CommitOptions(), []table.Group{group}, native.ReadPaths)
	must(t, err)
	live := m.Live(table.DeleteManifests)
	equal(t, "deletes", pathsOf(live), paths(group.Outputs...))
	equal(t, "ids", m.IDs(), []int{2, 4, 5, 6, 7})
}

func TestReplaceKeepsMergedDeletesFromARollbackThatNeedsTheOldOnes(t *testing.T) {
	m := newMerge(t, 2)
	m.deleteAt(in(m.a, 0), in(m.b, 0))
	earlier := m.Load().Version().SnapshotID
	m.plan([]int{2}, m.a)
	m.mustReplace()
	base := m.Load()
	group := table.Group{Restates: true, Outputs: []manifest.File{m.PositionDeletes(in(m.b, 0))}}
	group.Inputs = slices.DeleteFunc(m.Live(table.DataManifests), func(e *table.Entry) bool { return e.Path != m.b.Path })
	m.Branch("main", earlier)
	_, err := base.Replace(t.Context(), m.Job().CommitOptions(), []table.Group{group}, native.ReadPaths)
	must(t, err)
	equal(t, "ids", m.IDs(), []int{2, 4, 5, 6})
}
