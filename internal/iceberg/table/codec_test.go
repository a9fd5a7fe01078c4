package table_test

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/name"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

// rewritten lists the live entries of some manifests anew.
func rewritten(t *testing.T, tb *table.Table, old []table.Manifest) []table.Manifest {
	w := tb.NewWriter(1)
	must(t, tb.ScanManifests(t.Context(), old, func(e *table.Entry) error { return w.Add(t.Context(), manifest.Existing, e) }))
	fresh, err := w.Finish(t.Context())
	must(t, err)
	return fresh
}

func rewriteAll(t *testing.T, tb *tabletest.Table) {
	current := tb.Load()
	old, err := current.Manifests(t.Context())
	must(t, err)
	_, _, err = current.ReplaceManifests(t.Context(), tb.Job().CommitOptions(), old, rewritten(t, current, old))
	must(t, err)
}

func TestManifestsGoThroughIcebergGoAndComeBackTheSame(t *testing.T) {
	var columns []iceberg.NestedField
	var fields []tabletest.Field
	var values []iceberg.Literal
	for i, c := range []struct {
		value string
		as    iceberg.Type
	}{
		{"true", iceberg.PrimitiveTypes.Bool}, {"-7", iceberg.PrimitiveTypes.Int32}, {"4294967296", iceberg.PrimitiveTypes.Int64},
		{"1.5", iceberg.PrimitiveTypes.Float32}, {"-2.25", iceberg.PrimitiveTypes.Float64}, {"é/..", iceberg.PrimitiveTypes.String},
		{"1969-12-31", iceberg.PrimitiveTypes.Date}, {"23:59:59.000001", iceberg.PrimitiveTypes.Time},
		{"2026-03-02T09:15:00", iceberg.PrimitiveTypes.Timestamp}, {"2026-03-02T09:15:00+00:00", iceberg.PrimitiveTypes.TimestampTz},
		{"-12345678901234567890.123", iceberg.DecimalTypeOf(38, 3)}, // iceberg-go cannot write decimals of two sizes.
		{"f79c3e09-677c-4bbd-a479-3f349cb785e7", iceberg.PrimitiveTypes.UUID}, {"abc", iceberg.FixedTypeOf(3)}, {"\x00\xff", iceberg.PrimitiveTypes.Binary},
	} {
		column := iceberg.NestedField{ID: i + 1, Name: "c" + string(rune('a'+i)), Type: c.as}
		value, err := iceberg.StringLiteral(c.value).To(c.as)
		must(t, err)
		columns, fields, values = append(columns, column), append(fields, tabletest.Field{Column: column.Name}), append(values, value)
	}
	versions(t, func(t *testing.T, version int) {
		tb := tabletest.InMemory(t).Create("t", tabletest.Options{Version: version, Schema: iceberg.NewSchema(0, columns...), Partition: fields})
		stats := manifest.Stats{
			ColumnSizes: map[int]int64{1: 9}, ValueCounts: map[int]int64{1: 3, 2: 3}, NullCounts: map[int]int64{2: 1}, NaNCounts: map[int]int64{4: 2},
			Lower: map[int][]byte{6: []byte("a")}, Upper: map[int][]byte{6: []byte("z")},
		}
		tb.Commit(manifest.File{
			Path: "s3://warehouse/full", Format: "PARQUET", Partition: manifest.NewPartition(values...), Records: 3, Size: 1 << 40,
			Metrics: stats.Pack(), KeyMetadata: "key", SplitOffsets: []int64{4, 1 << 33}, SortOrderID: new(0),
		})
		tb.Commit(manifest.File{Path: "s3://warehouse/bare", Format: "ORC", Partition: manifest.NewPartition(make([]iceberg.Literal, len(values))...), Records: 1, Size: 1})
		rewriteAll(t, tb)
		ours := tb.Live(table.DataManifests)

		current := tb.Load()
		files, err := tb.Library().FS(t.Context())
		must(t, err)
		list, err := current.Metadata.CurrentSnapshot().Manifests(files)
		must(t, err)
		data, err := tb.Files.Read(t.Context(), list[0].FilePath())
		must(t, err)
		theirs, err := iceberg.ReadManifest(list[0], bytes.NewReader(data), true)
		must(t, err)
		equal(t, "lower bounds", theirs[1].DataFile().LowerBoundValues(), stats.Lower)
		for i, summary := range list[0].Partitions() {
			want, err := values[i].MarshalBinary()
			must(t, err)
			equal(t, "bounds of "+columns[i].Type.String(), [][]byte{*summary.LowerBound, *summary.UpperBound}, [][]byte{want, want})
			equal(t, "has a null", summary.ContainsNull, true)
		}

		var out bytes.Buffer
		w, err := iceberg.NewManifestWriter(version, &out, current.Metadata.PartitionSpec(), current.Metadata.CurrentSchema(), 1)
		must(t, err)
		for _, e := range theirs {
			must(t, w.Existing(e))
		}
		must(t, w.Close())
		spec, err := current.Spec(0)
		must(t, err)
		var back []*table.Entry
		must(t, manifest.Read(out.Bytes(), &table.Manifest{Path: list[0].FilePath(), Files: [3]int64{manifest.Existing: 2}}, spec, func(e *table.Entry) { back = append(back, e) }))
		equal(t, "metrics", back[1].Metrics.Decode(), stats)
		for _, e := range slices.Concat(ours, back) {
			e.Metrics = nil
		}
		equal(t, "entries", back, ours)
		got, err := spec.Values(back[1].Partition)
		must(t, err)
		equal(t, "partition values", slices.EqualFunc(got, values, iceberg.Literal.Equals), true)
	}, 1, 2, 3)
}

func TestPartitionSummariesSurviveAsTheyWere(t *testing.T) {
	summaries := [][]manifest.Summary{nil, {}, {{ContainsNull: true}}, {{ContainsNaN: new(false), Lower: []byte{}, Upper: []byte("z")}}}
	for version := 1; version <= 3; version++ {
		var list []table.Manifest
		for _, partitions := range summaries {
			list = append(list, table.Manifest{Path: "m", Partitions: partitions})
		}
		data, _ := manifest.WriteList(manifest.ListHeader{Version: version}, list)
		back, err := manifest.ReadList(data)
		must(t, err)
		if !reflect.DeepEqual(back, list) {
			t.Errorf("format %d: wrote %+v and read %+v", version, list, back)
		}
	}
}

func TestSummariesLeaveNaNOutAndFollowAWidenedColumn(t *testing.T) {
	column := iceberg.NestedField{ID: 1, Name: "x", Type: iceberg.PrimitiveTypes.Float32}
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{Schema: iceberg.NewSchema(0, column), Partition: []tabletest.Field{{Column: "x"}}})
	for _, x := range []float64{math.NaN(), 2, 0, math.Copysign(0, -1)} {
		tb.Commit(manifest.File{Path: "s3://warehouse/f", Format: "PARQUET", Partition: manifest.NewPartition(iceberg.Float32Literal(x))})
	}
	column.Type = iceberg.PrimitiveTypes.Float64
	tb.Evolve(column)
	rewriteAll(t, tb)
	list, err := tb.Load().Manifests(t.Context())
	must(t, err)
	equal(t, "summary", list[0].Partitions, []manifest.Summary{{ContainsNaN: new(true), Lower: []byte{7: 0x80}, Upper: []byte{7: 0x40}}})
}

func TestPyIcebergSeesTheSameTablesThroughOurManifests(t *testing.T) {
	l := tabletest.New(t)
	ours := l.Create("lineage", tabletest.Options{Version: 3, Partition: tabletest.ByKind})
	ours.Commit(ours.Vectors(in(ours.Append(rows("x", 1, 2)...)[0], 0))...)
	ours.Append(rows("y", 3)...)
	// The script describes each table before and after it waits for a line.
	python := testbed.PythonCommand(t, "testdata/pyiceberg_tables.py", l.Access.Catalog.Properties["uri"], l.Warehouse)
	python.Stderr = t.Output()
	stdin, err := python.StdinPipe()
	must(t, err)
	stdout, err := python.StdoutPipe()
	must(t, err)
	must(t, python.Start())
	var before, after map[string]struct {
		Manifests            int
		Entries, Rows, Found []string
	}
	answers := json.NewDecoder(stdout)
	must(t, answers.Decode(&before))
	equal(t, "tables", len(before), 4)
	for tableName := range before {
		rewriteAll(t, &tabletest.Table{Site: l, Name: name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: tableName}})
	}
	must(t, stdin.Close())
	must(t, answers.Decode(&after))
	must(t, python.Wait())
	for tableName, was := range before {
		if after[tableName].Manifests >= was.Manifests || len(was.Rows) == 0 || len(was.Found) == 0 {
			t.Errorf("%s went from %+v to %d manifests", tableName, was, after[tableName].Manifests)
		}
		was.Manifests = after[tableName].Manifests
		equal(t, tableName, after[tableName], was)
	}
	equal(t, "rows past a vector", len(after["lineage"].Rows), len(ours.IDs(icetable.WithRowLineage())))
}
