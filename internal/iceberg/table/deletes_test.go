package table_test

import (
	"slices"
	"strings"
	"testing"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

func (m *merge) deletesFor(data manifest.File) []string {
	m.t.Helper()
	index, err := m.Load().Deletes(m.t.Context())
	must(m.t, err)
	live := m.Live(table.DataManifests)
	return pathsOf(index.For(live[slices.IndexFunc(live, func(e *table.Entry) bool { return e.Path == data.Path })]))
}

func (m *merge) dead() []string {
	m.t.Helper()
	dead, err := m.Load().DeadDeletes(m.t.Context(), native.ReadPaths)
	must(m.t, err)
	return pathsOf(dead)
}

func TestDeletesApplyBySequenceAndPartition(t *testing.T) {
	m := newMerge(t, 2)
	other := m.Append(rows("y", 1)...)[0]
	own := m.Write(rows("x", 7, 8)...)[0]
	equality, shared := m.EqualityDeletes([]string{"id"}, rows("x", 7)...)[0], m.PositionDeletes(in(own, 1), in(m.a, 0))
	m.Commit(own, equality, shared)
	single := m.deleteAt(in(m.b, 0))[0]
	later := m.Append(rows("x", 9)...)[0]
	m.Repartition()
	global := m.deleteID(9)[0]
	last := m.Append(rows("x", 10)...)[0]

	equal(t, "an older file", m.deletesFor(m.a), paths(equality, shared, global))
	equal(t, "a file that is named", m.deletesFor(m.b), paths(equality, shared, single, global))
	equal(t, "a file of the same commit", m.deletesFor(own), paths(shared, global))
	equal(t, "another partition", m.deletesFor(other), paths(global))
	equal(t, "a later file", m.deletesFor(later), paths(global))
	equal(t, "the latest file", m.deletesFor(last), nil)
	equal(t, "dead", m.dead(), nil)
}

func TestPathBoundsRuleOutOnlyWhatNoSpellingReaches(t *testing.T) {
	const pathField = 2147483546
	for _, c := range []struct {
		lower, upper string
		applies      bool
	}{
		{"s3://warehouse/db/t/data/kind=x/", "s3://warehouse/db/t/data/kind=y", true},
		{"s3a://warehouse/db/t/data/kind=x/", "s3a://warehouse/db/t/data/kind=y", true},
		{"s3a://wareho", "s3a://warehp", true},
		{"s3://warehouse/db/t/data/kind=x/y", "s3://warehouse/db/t/data/kind=x/z", false},
	} {
		m := newMerge(t, 2)
		deletes := m.PositionDeletes(in(m.a, 0))
		deletes.Metrics = manifest.Stats{Lower: map[int][]byte{pathField: []byte(c.lower)}, Upper: map[int][]byte{pathField: []byte(c.upper)}}.Pack()
		m.Commit(deletes)
		equal(t, "deletes from "+c.lower, len(m.deletesFor(m.a)) == 1, c.applies)
	}
	m := newMerge(t, 2)
	respelled := m.a
	respelled.Path = strings.Replace(m.a.Path, "s3:", "s3a:", 1)
	deletes := m.deleteAt(in(respelled, 0))
	equal(t, "deletes under another scheme", m.deletesFor(m.a), paths(deletes...))
	equal(t, "dead", m.dead(), nil)
}

func TestAVectorStandsForEarlierPositionDeletes(t *testing.T) {
	m := newMerge(t, 2)
	old := m.deleteAt(in(m.a, 0))
	m.Upgrade(3)
	vector := m.deleteAt(in(m.a, 0, 1))
	equal(t, "deletes", m.deletesFor(m.a), paths(vector...))
	equal(t, "dead", m.dead(), paths(old...))

	m.deleteAt(in(m.a, 0))
	_, err := m.Load().Deletes(t.Context())
	equal(t, "with two vectors", outcome.CodeOf(err), outcome.CodeTwoDeletionVectors)
}

func TestASharedDeleteFileStaysUntilItsLastDataFileGoes(t *testing.T) {
	versions(t, func(t *testing.T, version int) {
		m := newMerge(t, version)
		deletes := m.deleteAt(in(m.a, 0), in(m.b, 0))
		m.plan([]int{2}, m.a)
		m.plan([]int{4}, m.b)
		both := m.groups

		m.groups = both[:1]
		m.mustReplace()
		equal(t, "ids", m.IDs(), []int{2, 4, 5, 6})
		equal(t, "deletes", pathsOf(m.Live(table.DeleteManifests)), paths(deletes[0]))

		// Metadata alone would let the position deletes apply to c, and to the first output.
		m.groups = both[1:]
		equal(t, "removed", m.mustReplace().DeleteFilesRemoved, 1)
		equal(t, "ids", m.IDs(), []int{2, 4, 5, 6})
		equal(t, "deletes", pathsOf(m.Live(table.DeleteManifests)), nil)
	}, 2, 3)
}

func TestAnEqualityDeleteStaysWhileAnOlderFileDoes(t *testing.T) {
	m := newMerge(t, 2)
	other := m.Append(rows("y", 9)...)[0]
	local := m.deleteID(1)
	m.plan([]int{2, 3, 4}, m.a, m.b)
	m.plan([]int{5, 6}, m.c)
	both := m.groups
	m.Repartition()
	global := m.deleteID(9)

	m.groups = both[:1]
	m.mustReplace()
	equal(t, "deletes", pathsOf(m.Live(table.DeleteManifests)), paths(local[0], global[0]))
	m.groups = both[1:]
	m.mustReplace()
	equal(t, "deletes", pathsOf(m.Live(table.DeleteManifests)), paths(global...))
	equal(t, "ids", m.IDs(), []int{2, 3, 4, 5, 6})

	m.Apply(tabletest.Change{Remove: slices.Concat(both[0].Outputs, both[1].Outputs)})
	equal(t, "dead while another partition has an older file", m.dead(), nil)
	m.Apply(tabletest.Change{Remove: []manifest.File{other}})
	equal(t, "dead", m.dead(), paths(global...))
}

func TestADeadDeleteThatARollbackRevivesIsKept(t *testing.T) {
	m := newMerge(t, 2)
	m.deleteAt(in(m.a, 0))
	alive := m.Load().Version().SnapshotID
	m.Apply(tabletest.Change{Remove: []manifest.File{m.a}})
	equal(t, "dead", len(m.dead()), 1)
	base, err := m.Open().Load(t.Context(), m.Name)
	must(t, err)
	m.BeforeCommit(func() { m.Branch("main", alive) })
	_, err = base.Replace(t.Context(), m.Job().CommitOptions(), nil, native.ReadPaths)
	must(t, err)
	equal(t, "ids", m.IDs(), []int{2, 3, 4, 5, 6})
}

func TestADeleteFileInTwoPartitionsIsDroppedFromOnlyOne(t *testing.T) {
	m := newMerge(t, 2)
	other := m.Append(rows("y", 1, 9)...)[0]
	deletes := m.EqualityDeletes([]string{"id"}, rows("x", 1)...)[0]
	twin := deletes
	twin.Partition = other.Partition
	m.Commit(deletes, twin)
	m.plan([]int{2, 3, 4, 5, 6}, m.a, m.b, m.c)
	equal(t, "removed", m.mustReplace().DeleteFilesRemoved, 1)
	equal(t, "ids", m.IDs(), []int{2, 3, 4, 5, 6, 9})
}
