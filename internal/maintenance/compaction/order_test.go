package compaction

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"icetender/internal/outcome"
)

var orderedSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 2, Name: "day", Type: iceberg.PrimitiveTypes.Date},
	iceberg.NestedField{ID: 3, Name: "a.b, \"c\"", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 4, Name: "score", Type: iceberg.PrimitiveTypes.Float64},
	iceberg.NestedField{ID: 5, Name: "info", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 6, Name: "n", Type: iceberg.PrimitiveTypes.Int32}}}},
	iceberg.NestedField{ID: 7, Name: "tags", Type: &iceberg.ListType{ElementID: 8, Element: iceberg.PrimitiveTypes.String}},
)

// orderedTable is sorted by the given columns.
func orderedTable(ids ...int) table.Metadata {
	order := table.UnsortedSortOrder
	var fields []table.SortField
	for _, id := range ids {
		fields = append(fields, table.SortField{SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
		order, _ = table.NewSortOrder(1, fields)
	}
	return must(table.NewMetadata(orderedSchema, iceberg.UnpartitionedSpec, order, "s3://lake/t", nil))
}

func TestSortOrdersAreReadAsTyped(t *testing.T) {
	for _, c := range []struct{ strategy, text, want string }{
		{"sort", "", "sort [{1 identity asc nulls-first}] stamped"},
		{"sort", " ID asc\n", "sort [{1 identity asc nulls-first}] stamped"},
		{"sort", "id nulls last", "sort [{1 identity asc nulls-last}]"},
		{"sort", "day DESC, info.n desc NULLS FIRST", "sort [{2 identity desc nulls-last} {6 identity desc nulls-first}]"},
		{"sort", "months(day), bucket(16, id), truncate(id, 10)", "sort [{2 month asc nulls-first} {1 bucket[16] asc nulls-first} {1 truncate[10] asc nulls-first}]"},
		{"sort", "`a.b, \"c\"`, \"a.b, \"\"c\"\"\"", "sort [{3 identity asc nulls-first} {3 identity asc nulls-first}]"},
		{"sort", "zorder(id, score)", "zorder [{1 identity asc nulls-first} {4 identity asc nulls-first}]"},
		{"zorder", "", "zorder [{1 identity asc nulls-first}]"},
		{"hilbert", "day, info.n", "hilbert [{2 identity asc nulls-first} {6 identity asc nulls-first}]"},

		{"sort", "id,", `expected a column`},
		{"sort", "id; DROP TABLE t", `at "id; DROP TABLE t"`},
		{"sort", "lower(id)", "lower(…) is not one of"},
		{"sort", "bucket(0, id)", "bucket(…) is not one of"},
		{"sort", "missing", "names missing, which is not among the table's 6 columns"},
		{"sort", "hours(id)", "cannot be sorted by hour(id)"},
		{"sort", "info", "cannot be sorted by identity(info)"},
		{"hilbert", "id, tags.element", "inside a list or a map"},
		{"hilbert", strings.Repeat("id,", 64) + "id", "at most 64 columns"},
	} {
		o, err := orderOf(settings{strategy: c.strategy, sortOrder: c.text}, orderedTable(1))
		var got string
		if err == nil {
			if got = fmt.Sprint(o.strategy, " ", o.fields); o.id != nil {
				got += " stamped"
			}
		}
		if err == nil && got != c.want || err != nil && (outcome.CodeOf(err) != outcome.CodeBadSortOrder || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s by %q: got %s, %v; want %s", c.strategy, c.text, got, err, c.want)
		}
	}
	if _, err := orderOf(settings{strategy: strategySort}, orderedTable()); outcome.CodeOf(err) != "no-sort-order" {
		t.Errorf("with no order anywhere: %v", err)
	}
}

// Tables hold this spelling: another would have every one of them sorted again.
func TestSortedFolderKeepsItsName(t *testing.T) {
	o, err := orderOf(settings{strategy: strategySort}, orderedTable(1))
	if want := "sorted-v1-d14000373807"; err != nil || o.folder() != want || !isSorted("s3://lake/t/data/"+want+"/a.parquet") {
		t.Errorf("the folder is %s, %v", o.folder(), err)
	}
}
