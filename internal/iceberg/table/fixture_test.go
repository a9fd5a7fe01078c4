package table_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/testkit/tabletest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func versions(t *testing.T, test func(t *testing.T, version int), versions ...int) {
	for _, version := range versions {
		t.Run(fmt.Sprint("format ", version), func(t *testing.T) { test(t, version) })
	}
}

var rows, in = tabletest.Rows, tabletest.In

// merge is a table with the files a (ids 1 and 2) and b (3 and 4) in one partition, and c (5 and 6) beside them.
type merge struct {
	*tabletest.Table
	t       *testing.T
	a, b, c manifest.File
	base    *table.Table
	groups  []table.Group
}

func newMerge(t *testing.T, version int) *merge {
	m := &merge{t: t, Table: tabletest.InMemory(t).Create("t", tabletest.Options{Version: version, Partition: tabletest.ByKind})}
	m.a = m.Append(rows("x", 1, 2)...)[0]
	files := slices.Concat(m.Write(rows("x", 3, 4)...), m.Write(rows("x", 5, 6)...))
	m.Commit(files...)
	m.b, m.c = files[0], files[1]
	return m
}

// plan adds a group that turns the inputs, as they are at the first call, into one file with the given ids.
func (m *merge) plan(ids []int, inputs ...manifest.File) {
	if m.base == nil {
		var err error
		m.base, err = m.Open().Load(m.t.Context(), m.Name)
		must(m.t, err)
	}
	g := table.Group{Outputs: m.Write(rows("x", ids...)...)}
	must(m.t, m.base.Scan(m.t.Context(), table.DataManifests, func(e *table.Entry) error {
		if slices.Contains(paths(inputs...), e.Path) {
			g.Inputs = append(g.Inputs, e)
		}
		return nil
	}))
	m.groups = append(m.groups, g)
}

func (m *merge) planAB() { m.plan([]int{1, 2, 3, 4}, m.a, m.b) }

// replace commits the groups, and removes what it is told that it may.
func (m *merge) replace() (table.Replaced, error) {
	replaced, err := m.base.Replace(m.t.Context(), m.Job().CommitOptions(), m.groups, native.ReadPaths)
	must(m.t, m.Files.Delete(m.t.Context(), replaced.Discard))
	return replaced, err
}

func (m *merge) mustReplace() table.Replaced {
	m.t.Helper()
	replaced, err := m.replace()
	must(m.t, err)
	return replaced
}

// deleteAt commits position deletes as the table's format has them.
func (m *merge) deleteAt(at ...tabletest.At) []manifest.File {
	var files []manifest.File
	if m.Load().Metadata.Version() > 2 {
		files = m.Vectors(at...)
	} else {
		files = append(files, m.PositionDeletes(at...))
	}
	m.Commit(files...)
	return files
}

func (m *merge) deleteID(id int) []manifest.File {
	files := m.EqualityDeletes([]string{"id"}, rows("x", id)...)
	m.Commit(files...)
	return files
}

func paths(files ...manifest.File) (paths []string) {
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	slices.Sort(paths)
	return paths
}

func pathsOf(entries []*table.Entry) []string {
	var files []manifest.File
	for _, e := range entries {
		files = append(files, e.File)
	}
	return paths(files...)
}
