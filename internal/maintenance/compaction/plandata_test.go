package compaction

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/policy"
	"icetender/internal/testkit/tabletest"
)

func TestAPlanSentAsJSONWritesTheRightRows(t *testing.T) {
	fields := tabletest.Schema.Fields()
	fields[1].Type = iceberg.PrimitiveTypes.Binary
	tb := newTable(t, tabletest.Options{Schema: iceberg.NewSchema(0, fields...), Partition: tabletest.ByKind})
	notUTF8 := manifest.NewPartition(iceberg.BinaryLiteral{0xFF, 0xFE, 0})
	// The files of each partition have no column kind, so its values can only come from the plan.
	var inputs []manifest.File
	for i, partition := range []manifest.Partition{notUTF8, manifest.NewPartition(iceberg.BinaryLiteral("a"))} {
		inputs = append(inputs, partitionWithDeletes(tb, partition, 10*i)...)
	}

	planned := must(tb.Plan(New(), eager)).Action.(*plan).rewrite()
	var received engine.Plan
	must(0, json.Unmarshal(must(json.Marshal(planned)), &received))
	if !reflect.DeepEqual(received, planned) {
		t.Errorf("JSON changed the plan from %+v to %+v", planned, received)
	}

	base := must(tb.Load().ReadVersion(t.Context(), received.Base))
	must(0, native.Executor{}.Check(base, received))
	writer := must(native.Executor{}.Start(base, received, policy.Access{}))
	var outputs []manifest.File
	for _, group := range received.Groups {
		outputs = append(outputs, must(writer.Write(t.Context(), group, func(int64, int64) {})).Files...)
	}
	if len(outputs) != 2 || !slices.ContainsFunc(outputs, func(f manifest.File) bool { return f.Partition == notUTF8 }) {
		t.Fatalf("want a file in each partition, got %+v", outputs)
	}
	tb.Apply(tabletest.Change{Add: outputs, Remove: inputs})
	wantFiles(t, tb, 2, 0)
	want := []string{
		`{"id":11,"kind":"YQ==","note":null}`, `{"id":14,"kind":"YQ==","note":null}`,
		`{"id":1,"kind":"//4A","note":null}`, `{"id":4,"kind":"//4A","note":null}`,
	}
	if slices.Sort(want); !slices.Equal(tb.Read(), want) {
		t.Errorf("got %v, want %v", tb.Read(), want)
	}
}

// partitionWithDeletes commits the ids 1 to 4 above first, and deletes the second by position and the third by its key.
func partitionWithDeletes(tb *tabletest.Table, partition manifest.Partition, first int) []manifest.File {
	stored := func(content manifest.Content, ids ...int64) manifest.File {
		type row struct {
			ID int64 `parquet:"id,id(1)"`
		}
		var rows []row
		for _, id := range ids {
			rows = append(rows, row{int64(first) + id})
		}
		var data bytes.Buffer
		must(0, parquet.Write(&data, rows))
		path := fmt.Sprintf("s3://imported/%d-%d.parquet", content, rows[0].ID)
		must(0, tb.Files.Write(context.Background(), path, data.Bytes()))
		return manifest.File{Content: content, Path: path, Format: "PARQUET", Partition: partition, Records: int64(len(rows)), Size: int64(data.Len())}
	}
	data := []manifest.File{stored(manifest.Data, 1, 2), stored(manifest.Data, 3, 4)}
	tb.Commit(data...)
	deletes := []manifest.File{tb.PositionDeletes(tabletest.In(data[0], 1)), stored(manifest.EqualityDeletes, 3)}
	deletes[1].EqualityIDs = []int{1}
	tb.Commit(deletes...)
	return append(data, deletes...)
}
