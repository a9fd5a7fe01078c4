package compaction

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

var orderedSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 2, Name: "day", Type: iceberg.PrimitiveTypes.Date},
	iceberg.NestedField{ID: 3, Name: "a.b, \"c\"", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 4, Name: "score", Type: iceberg.PrimitiveTypes.Float64},
	iceberg.NestedField{ID: 5, Name: "info", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 6, Name: "n", Type: iceberg.PrimitiveTypes.Int32}}}},
)

// orderedTable is sorted by the given columns.
func orderedTable(t *testing.T, ids ...int) table.Metadata {
	t.Helper()
	order := table.UnsortedSortOrder
	var fields []table.SortField
	for _, id := range ids {
		fields = append(fields, table.SortField{SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
		order, _ = table.NewSortOrder(1, fields)
	}
	m, err := table.NewMetadata(orderedSchema, iceberg.UnpartitionedSpec, order, "s3://lake/t", nil)
	if err != nil {
		t.Fatal(err)
	}
	return m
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

		{"sort", "id,", `expected a column`},
		{"sort", "id; DROP TABLE t", `at "id; DROP TABLE t"`},
		{"sort", "lower(id)", "lower(…) is not one of"},
		{"sort", "bucket(0, id)", "bucket(…) is not one of"},
		{"sort", "missing", "names missing, which is not among the table's 5 columns"},
		{"sort", "hours(id)", "cannot be sorted by hour(id)"},
		{"sort", "info", "cannot be sorted by identity(info)"},
		{"zorder", "id, day", "cannot z-order by day, which is of type date"},
		{"zorder", "id, info.n", "inside another column"},
		{"zorder", "id, `a.b, \"c\"`", "contains a dot"},
		{"zorder", "bucket(2, id)", "under the transform bucket[2]"},
	} {
		o, err := orderOf(settings{strategy: c.strategy, sortOrder: c.text}, orderedTable(t, 1))
		got := fmt.Sprint(o.strategy, " ", o.fields)
		if o.id != nil {
			got += " stamped"
		}
		if err == nil && got != c.want || err != nil && (outcome.CodeOf(err) != outcome.CodeBadSortOrder || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s by %q: got %s, %v; want %s", c.strategy, c.text, got, err, c.want)
		}
	}
	if _, err := orderOf(settings{strategy: strategySort}, orderedTable(t)); outcome.CodeOf(err) != "no-sort-order" {
		t.Errorf("with no order anywhere: %v", err)
	}
	if o, err := orderOf(settings{strategy: strategySort}, orderedTable(t, 4)); err != nil || o.id != nil {
		t.Errorf("files sorted by a double are stamped: %v", err)
	}
}

// Tables hold this spelling: another would have every one of them sorted again.
func TestSortedFolderKeepsItsName(t *testing.T) {
	o, err := orderOf(settings{strategy: strategySort}, orderedTable(t, 1))
	if want := "sorted-v1-d14000373807"; err != nil || o.folder() != want || !isSorted("s3://lake/t/data/"+want+"/a.parquet") {
		t.Errorf("the folder is %s, %v", o.folder(), err)
	}
}

func TestSortsTakeWholePartitionsWithNewData(t *testing.T) {
	now := time.Now()
	// In a partition's spelling, each letter is a file of 100 bytes: n is new, s sorted, o in another order, d sorted and mostly deleted.
	for _, c := range []struct {
		partitions string
		limit      int64
		want       string
	}{
		{"sss s", 0, "[] deferred 0"},
		{"sss ssn nn", 0, "[nn ssn] deferred 0"},
		{"n oo sd", 0, "[n oo sd] deferred 0"},
		{"ssn nn", 400, "[nn] deferred 300"},
		{"ssssnn", 300, "[nn] deferred 0"},
		{"nnnn", 300, "[nnn] deferred 100"},
		{"hot:n sn", 0, "[sn] deferred 0"},
	} {
		var partitions []*partition
		for spelling := range strings.FieldsSeq(c.partitions) {
			p := &partition{}
			if rest, hot := strings.CutPrefix(spelling, "hot:"); hot {
				spelling, p.written = rest, now
			}
			for _, letter := range spelling {
				folder := map[rune]string{'s': "/this/", 'd': "/this/", 'o': "/other/", 'n': "/"}[letter]
				f := file{Entry: &manifest.Entry{File: manifest.File{Path: folder + string(letter), Size: 100, Records: 10}}}
				if letter == 'd' {
					f.deleteFiles, f.deletedRows = 1, 9
				}
				p.files = append(p.files, f)
			}
			partitions = append(partitions, p)
		}
		chosen := sorter{settings{maxBytes: c.limit, quiet: time.Hour, deleteFiles: 9, deleteRatio: 0.3}, "/this/"}.choose(partitions, now)
		groups := make([]string, len(chosen.groups))
		for i, g := range chosen.groups {
			for _, f := range g.files {
				groups[i] += f.Path[len(f.Path)-1:]
			}
		}
		if got := fmt.Sprint(groups, " deferred ", chosen.deferred); got != c.want {
			t.Errorf("%q within %d bytes: got %s, want %s", c.partitions, c.limit, got, c.want)
		}
	}
}
