package compaction

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/testkit/tabletest"
)

func TestEachFileStaysInTheSpecThatItWasWrittenUnder(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	for i, spec := range [][]tabletest.Field{{{Column: "id", Transform: "bucket[2]"}}, tabletest.ByKind, {{Column: "kind", Transform: "truncate[1]"}}} {
		for range 2 {
			tb.Append(append(rows("ab", 1, 3), rows("ac", 1, 3)...)...)
		}
		if tb.Repartition(spec...); i == 2 {
			fragment(tb, "ab", 5, 6)
		}
	}
	type place struct {
		spec  int
		tuple manifest.Partition
	}
	records := func() map[place]int64 {
		sums := map[place]int64{}
		for _, e := range tb.Live(table.DataManifests) {
			sums[place{e.SpecID, e.Partition}] += e.Records
		}
		return sums
	}
	before := records()
	compact(t, tb, eager)
	if wantFiles(t, tb, len(before), 0); fmt.Sprint(before) != fmt.Sprint(records()) {
		t.Errorf("the partitions' records changed from %v to %v", before, records())
	}
}

func TestColumnsThatWereAddedRenamedAndWidenedKeepTheirValues(t *testing.T) {
	fields := tabletest.Schema.Fields()
	fields[0].Type = iceberg.PrimitiveTypes.Int32
	tb := newTable(t, tabletest.Options{Schema: iceberg.NewSchema(0, fields...)})
	tb.Append(rows("a", 1, 2)...)
	tb.Commit(tb.EqualityDeletes(byID, rows("a", 2)...)...)
	fields[0].Type, fields[1].Name = iceberg.PrimitiveTypes.Int64, "sort"
	fields[2] = iceberg.NestedField{ID: 4, Name: "note", Type: iceberg.PrimitiveTypes.String}
	tb.Evolve(fields...)
	tb.Append(tabletest.Row{"id": 1 << 32, "sort": "b", "note": "new"})
	r := must(tb.Plan(New(), eager))
	// This column comes after the plan, so the rewrite knows nothing of it.
	tb.Evolve(append(fields, iceberg.NestedField{ID: 5, Name: "late", Type: iceberg.PrimitiveTypes.Bool})...)
	tb.Append(tabletest.Row{"id": 5, "late": true})
	must(tb.Work(r, tb.Job()))
	compact(t, tb, eager)
	wantFiles(t, tb, 1, 0)
	want := `[{"id":1,"late":null,"note":null,"sort":"a"} {"id":4294967296,"late":null,"note":"new","sort":"b"} {"id":5,"late":true,"note":null,"sort":null}]`
	if got := fmt.Sprint(tb.Read()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestImportedFilesGetTheirPartitionValueAndMappedColumns(t *testing.T) {
	tb := newTable(t, tabletest.Options{Partition: tabletest.ByKind, Properties: map[string]string{
		"schema.name-mapping.default": `[{"field-id":1,"names":["id"]},{"field-id":2,"names":["kind"]},{"field-id":3,"names":["remark","note"]}]`,
	}})
	type hiveRow struct {
		ID     int64  `parquet:"id"`
		Remark string `parquet:"remark"`
	}
	for id := range int64(2) {
		var data bytes.Buffer
		must(0, parquet.Write(&data, []hiveRow{{id, "kept"}}))
		path := fmt.Sprintf("s3://hive/t/kind=x/00000%d_0", id)
		must(0, tb.Files.Write(t.Context(), path, data.Bytes()))
		tb.Commit(manifest.File{Path: path, Format: "PARQUET", Records: 1, Size: int64(data.Len()), Partition: manifest.NewPartition(iceberg.StringLiteral("x"))})
	}
	tb.Run(New(), eager)
	wantFiles(t, tb, 1, 0)
	if got := fmt.Sprint(tb.Read()); got != `[{"id":0,"kind":"x","note":"kept"} {"id":1,"kind":"x","note":"kept"}]` {
		t.Error(got)
	}
}
