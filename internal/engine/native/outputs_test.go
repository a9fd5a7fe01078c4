package native_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

// repetitive has five files, each of which repeats its own 600 values of 1 KB.
func repetitive(t *testing.T, properties map[string]string) (tb *tabletest.Table, size int64) {
	properties["write.parquet.compression-codec"] = "uncompressed"
	tb = tabletest.InMemory(t).Create("t", tabletest.Options{Properties: properties})
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		values := make([]string, 600)
		for i := range values {
			for range 64 {
				values[i] += fmt.Sprintf("%016x", random.Uint64())
			}
		}
		rows := tabletest.Rows("x", make([]int, 6000)...)
		for i := range rows {
			rows[i]["note"] = values[random.IntN(len(values))]
		}
		size += tb.Append(rows...)[0].Size
	}
	return tb, size
}

func TestFilesWithDictionariesOfTheirOwnAreNotInflated(t *testing.T) {
	// A table that limits its dictionaries gets its row groups copied in place of a merged one.
	for limit, rowGroups := range map[string]int{"": 1, "100000": 5} {
		tb, size := repetitive(t, map[string]string{"write.parquet.dict-size-bytes": limit})
		tb.Run(compaction.New(), nil)
		if out := tb.Live(table.DataManifests); len(out) != 1 || out[0].Size > size*11/10 || len(out[0].SplitOffsets) != rowGroups {
			t.Errorf("with the limit %q, %d bytes became %d files, the first of %d bytes in %d row groups", limit, size, len(out), out[0].Size, len(out[0].SplitOffsets))
		}
	}
}

func TestARewriteThatWouldInflateTheDataIsNotCommitted(t *testing.T) {
	tb, _ := repetitive(t, map[string]string{"write.parquet.dict-size-bytes": "100000"})
	for _, e := range tb.Live(table.DataManifests) {
		tb.Commit(tb.PositionDeletes(tabletest.In(e.File, 0)))
	}
	stored := tb.Stored()
	plan, err := tb.Plan(compaction.New(), nil)
	if err == nil {
		_, err = tb.Work(plan, tb.Job())
	}
	if outcome.CodeOf(err) != outcome.CodeWouldInflate || !strings.Contains(err.Error(), "re-encode") || !slices.Equal(stored, tb.Stored()) {
		t.Errorf("got %v, or the files changed", err)
	}
	if result := tb.Run(compaction.New(), policy.Options{"re-encode": "true"}); result.Figures["filesRewritten"] != 5 {
		t.Error(result.Summary)
	}
}

func TestTinyFilesOfAWideTableBecomeOneRowGroupAndLateDeletesFindTheirRows(t *testing.T) {
	fields := []iceberg.NestedField{{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}}
	for id := 2; id <= 190; id++ {
		fields = append(fields, iceberg.NestedField{ID: id, Name: fmt.Sprint("c", id), Type: iceberg.PrimitiveTypes.Int64})
	}
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{Schema: iceberg.NewSchema(0, fields...)})
	var change tabletest.Change
	for id := range 260 {
		change.Add = append(change.Add, tb.Write(tabletest.Row{"id": id, "c7": -id})...)
	}
	tb.Apply(change)
	plan, err := tb.Plan(compaction.New(), nil)
	if tb.Commit(tb.PositionDeletes(tabletest.In(change.Add[250], 0))); err == nil {
		_, err = tb.Work(plan, tb.Job())
	}
	out, ids := tb.Live(table.DataManifests), tb.IDs()
	if err != nil || len(out) != 1 || len(out[0].SplitOffsets) != 1 || out[0].Records != 260 || len(ids) != 259 || slices.Contains(ids, 250) {
		t.Errorf("got %v, and %d files, the first with %d row groups, for %d rows", err, len(out), len(out[0].SplitOffsets), len(ids))
	}
}
