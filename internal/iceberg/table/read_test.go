package table_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

func TestSampleReadsEachManifestOnceAndNothingElse(t *testing.T) {
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{Partition: tabletest.ByKind, Properties: map[string]string{"write.target-file-size-bytes": "1000000"}})
	file := func(kind string, size int64) manifest.File {
		return manifest.File{Path: tb.Warehouse + "/" + kind, Format: "PARQUET", Records: 10, Size: size, Partition: manifest.NewPartition(iceberg.StringLiteral(kind[:1]))}
	}
	deletes := file("b3", 5)
	deletes.Content = manifest.EqualityDeletes
	tb.Commit(file("a1", 100), file("a2", 100), file("a3", 70_000), file("b1", 900_000))
	tb.Commit(file("b2", 900_000), file("c1", 100), deletes)

	loaded, err := tb.Open().Load(t.Context(), tb.Name)
	must(t, err)
	var mu sync.Mutex
	calls := 0
	tb.Intercept(func(_ tabletest.Call, do func() error) error { mu.Lock(); defer mu.Unlock(); calls++; return do() })
	s, err := loaded.Sample(t.Context(), sample.FileSizes{})
	must(t, err)
	_, err = loaded.DeadDeletes(t.Context(), native.ReadPaths)
	must(t, err)

	equal(t, "calls", calls, 1+3)
	equal(t, "counts", s.Counts, sample.Counts{DataFiles: 6, DeleteFiles: 1, Manifests: 3, Snapshots: 2, Bytes: 1_870_300, Records: 60})
	equal(t, "partitions, small, excess and deleted", []int64{s.Partitions, s.SmallFiles, s.ExcessFiles, s.DeleteRecords}, []int64{3, 4, 3, 10})
	equal(t, "histogram", s.Histogram[:4], []int64{3, 1, 2, 0})
	equal(t, "worst", s.Worst, []sample.Partition{
		{Path: "kind=a", DataFiles: 3, SmallFiles: 3, Bytes: 70_200}, {Path: "kind=b", DataFiles: 2, DeleteFiles: 1, Bytes: 1_800_000},
	})
}

func TestADamagedManifestIsNamedAndNeverReadInPart(t *testing.T) {
	m := newMerge(t, 2)
	list, err := m.Load().Manifests(t.Context())
	must(t, err)
	path := list[0].Path
	whole, err := m.Files.Read(t.Context(), path)
	must(t, err)
	spec, err := m.Load().Spec(0)
	must(t, err)
	for size := range whole {
		if manifest.Read(whole[:size], &list[0], spec, func(*table.Entry) {}) == nil {
			t.Fatalf("the first %d of %d bytes read as a manifest", size, len(whole))
		}
	}
	must(t, m.Files.Write(t.Context(), path, whole[:len(whole)-1]))
	_, err = m.Load().Sample(t.Context(), sample.FileSizes{})
	equal(t, "cut short", outcome.CodeOf(err), outcome.CodeManifestUnreadable)

	must(t, m.Files.Delete(t.Context(), []string{path}))
	_, err = m.Load().Sample(t.Context(), sample.FileSizes{})
	if outcome.CodeOf(err) != outcome.CodeMissingFile || !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
		t.Errorf("got the error %v", err)
	}
}

func TestAManifestListThatIsCutAfterItsHeaderIsRefused(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	path := m.mustReplace().Table.Metadata.CurrentSnapshot().ManifestList
	data, err := m.Files.Read(t.Context(), path)
	must(t, err)
	marker := data[len(data)-16:]
	must(t, m.Files.Write(t.Context(), path, data[:bytes.Index(data, marker)+len(marker)]))
	_, err = m.Load().Manifests(t.Context())
	equal(t, "code", outcome.CodeOf(err), outcome.CodeManifestUnreadable)
}

func TestAManifestListWithoutItsFormatVersionReadsTheSame(t *testing.T) {
	versions(t, func(t *testing.T, version int) {
		m := newMerge(t, version)
		m.deleteAt(in(m.c, 0))
		want, err := m.Load().Manifests(t.Context())
		must(t, err)
		path := m.Load().Metadata.CurrentSnapshot().ManifestList
		data, err := m.Files.Read(t.Context(), path)
		must(t, err)
		must(t, m.Files.Write(t.Context(), path, bytes.Replace(data, []byte("format-version"), []byte("something-else"), 1)))

		got, err := m.Load().Manifests(t.Context())
		must(t, err)
		equal(t, "manifests", got, want)
		m.planAB()
		m.mustReplace()
		equal(t, "ids", m.IDs(), []int{1, 2, 3, 4, 6})
	}, 2, 3)
}

func TestTheOldestSnapshotsWithoutAListAreReadAndCommittedOn(t *testing.T) {
	m := newMerge(t, 1)
	current := m.Load()
	list, err := current.Manifests(t.Context())
	must(t, err)
	head := current.Metadata.CurrentSnapshot()
	m.Update(icetable.NewAddSnapshotUpdate(&icetable.Snapshot{
		SnapshotID: 7, ParentSnapshotID: &head.SnapshotID, TimestampMs: head.TimestampMs, ManifestLocations: []string{list[0].Path, list[1].Path},
	}))
	m.Branch("main", 7)
	m.Upgrade(2)
	m.plan([]int{1, 2}, m.a)
	equal(t, "records", m.mustReplace().Table.Metadata.CurrentSnapshot().Summary.Properties["total-records"], "6")
	equal(t, "ids", m.IDs(), []int{1, 2, 3, 4, 5, 6})
}

func TestScanKeepsTheOrderOfLongManifestsAndStopsOnAnError(t *testing.T) {
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{})
	var want []string
	for m := range 2 {
		var files []manifest.File
		for i := range 3000 {
			files = append(files, manifest.File{Path: fmt.Sprintf("s3://warehouse/%d-%04d", 1-m, i), Format: "PARQUET"})
		}
		tb.Commit(files...)
		want = append(paths(files...), want...)
	}
	var got []string
	must(t, tb.Load().Scan(t.Context(), table.DataManifests, func(e *table.Entry) error { got = append(got, e.Path); return nil }))
	equal(t, "paths", got, want)
	if err := tb.Load().Scan(t.Context(), table.DataManifests, func(*table.Entry) error { return errTimeout }); !errors.Is(err, errTimeout) {
		t.Errorf("got the error %v", err)
	}
}
