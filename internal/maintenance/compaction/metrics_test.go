package compaction_test

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

func TestOutputsKeepTheMetricsThatJavasWriterWould(t *testing.T) {
	t.Parallel()
	java := testbed.NewJava(t)
	long := func(id int, name string) iceberg.NestedField {
		return iceberg.NestedField{ID: id, Name: name, Type: iceberg.PrimitiveTypes.Int64}
	}
	wide, values := &iceberg.StructType{}, map[string]any{}
	for i := range 101 {
		wide.FieldList, values[fmt.Sprint("f", i)] = append(wide.FieldList, long(10+i, fmt.Sprint("f", i))), i
	}
	// The last two columns have names that Java's escaping makes one.
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "payload", Type: wide}, long(2, "id"), long(3, "a-b"), long(4, "a_x2Db"))
	const prefix = "write.metadata.metrics."
	for name, properties := range map[string]map[string]string{
		"by default":               nil,
		"with few inferred":        {prefix + "max-inferred-column-defaults": "1"},
		"with a negative limit":    {prefix + "max-inferred-column-defaults": "-1"},
		"with only counts":         {prefix + "default": "counts"},
		"with none":                {prefix + "default": "none", prefix + "column.payload.f100": "full"},
		"with a misspelled one":    {prefix + "default": "cuonts"},
		"with a sort column's own": {prefix + "default": "counts", prefix + "column.a-b": "none"},
	} {
		t.Run(name, func(t *testing.T) {
			tbl := tabletest.New(t).Create("t", tabletest.Options{Schema: schema, Properties: properties})
			sortBy := func(column string, transform iceberg.Transform) icetable.SortField {
				f, _ := tbl.Load().Metadata.CurrentSchema().FindFieldByName(column)
				return icetable.SortField{SourceIDs: []int{f.ID}, Transform: transform, Direction: icetable.SortASC, NullOrder: icetable.NullsFirst}
			}
			order, err := icetable.NewSortOrder(1, []icetable.SortField{sortBy("a-b", iceberg.IdentityTransform{}), sortBy("a_x2Db", iceberg.BucketTransform{NumBuckets: 4})})
			noError(t, err)
			tbl.Update(icetable.NewAddSortOrderUpdate(&order), icetable.NewSetDefaultSortOrderUpdate(-1))
			for id := range 2 {
				tbl.Append(tabletest.Row{"payload": values, "id": id, "a-b": 1, "a_x2Db": 2})
			}
			tbl.Run(compaction.New(), packTwo)
			stats, read := tbl.Live(table.DataManifests)[0].Metrics.Decode(), java.Read(t, tbl.Load().Location)
			if len(read.Rows) != 2 || len(read.MetricsModes) != 104 {
				t.Fatalf("Java reads %d rows of %d columns", len(read.Rows), len(read.MetricsModes))
			}
			for id, mode := range read.MetricsModes {
				_, counted := stats.ValueCounts[id]
				if bounded := stats.Lower[id] != nil; counted != (mode != "none") || bounded != (mode != "none" && mode != "counts") {
					t.Errorf("column %d has counts %t and bounds %t, where Java's mode is %s", id, counted, bounded, mode)
				}
			}
		})
	}
}
