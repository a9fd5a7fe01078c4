package compaction

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/keyrange"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// term is one entry of a sort-order, as it was typed.
type term struct {
	column                 string
	transform              iceberg.Transform
	descending, nullsFirst bool
}

const (
	namePart   = "(?:[\\pL_][\\pL\\pM\\pN_]*|`(?:[^`]|``)+`|\"(?:[^\"]|\"\")+\")"
	columnForm = namePart + `(?:\.` + namePart + `)*`
)

var (
	partForm = regexp.MustCompile(namePart)
	termForm = regexp.MustCompile(`(?i)^\s*(?:(?P<transform>\w+)\s*\(\s*(?:(?P<width>\d+)\s*,\s*)?(?P<source>` + columnForm + `)\s*(?:,\s*(?P<last>\d+)\s*)?\)|(?P<column>` + columnForm + `))` +
		`(?:\s+(?P<direction>asc|desc))?(?:\s+nulls\s+(?P<nulls>first|last))?\s*(?P<comma>,|$)`)
	zOrderForm = regexp.MustCompile(`(?is)^\s*zorder\s*\((.*)\)\s*$`)
)

// parseOrder reads a list of columns as Spark's procedure takes it, with or without zorder(…) around it.
func parseOrder(text string) (terms []term, err error) {
	for rest := zOrderForm.ReplaceAllString(text, "$1"); ; {
		found := termForm.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf("expected a column, then perhaps ASC or DESC and NULLS FIRST or NULLS LAST, at %q", strings.TrimSpace(rest))
		}
		part := func(name string) string { return found[termForm.SubexpIndex(name)] }
		t := term{column: unquoteColumn(part("source") + part("column")), descending: strings.EqualFold(part("direction"), "desc")}
		t.nullsFirst = strings.EqualFold(part("nulls"), "first") || part("nulls") == "" && !t.descending
		if t.transform, err = transformOf(part("transform"), part("width")+part("last")); err != nil {
			return nil, err
		}
		if terms, rest = append(terms, t), rest[len(found[0]):]; part("comma") == "" {
			return terms, nil
		}
	}
}

func checkSortOrder(text string) error {
	_, err := parseOrder(text)
	return err
}

func unquoteColumn(column string) string {
	return partForm.ReplaceAllStringFunc(column, func(part string) string {
		if mark := part[:1]; mark == "`" || mark == `"` {
			return strings.ReplaceAll(part[1:len(part)-1], mark+mark, mark)
		}
		return part
	})
}

func transformOf(name, width string) (iceberg.Transform, error) {
	switch kind := strings.TrimSuffix(strings.ToLower(name), "s"); {
	case name == "":
		return iceberg.IdentityTransform{}, nil
	case width == "" && slices.Contains([]string{"year", "month", "day", "hour"}, kind):
		return iceberg.ParseTransform(kind)
	case strings.Trim(width, "0") != "" && (kind == "bucket" || kind == "truncate"):
		return iceberg.ParseTransform(kind + "[" + width + "]")
	}
	return nil, fmt.Errorf("%s(…) is not one of years(c), months(c), days(c), hours(c), bucket(16, c) and truncate(4, c)", name)
}

// order is how one table's rows are arranged. It has no fields if the table is bin-packed and has no sort order.
type order struct {
	strategy string
	fields   []engine.SortField
	// keys and columns have the source of each field, the latter by its full name.
	keys    []keyrange.Field
	columns []string
	// id is the id of the table's sort order, if this is exactly that order. Otherwise it is nil.
	id *int
}

const descending = table.SortDESC

// curved is false for a curve of one column, which is a plain sort.
func (o *order) curved() bool {
	return (o.strategy == strategyZOrder || o.strategy == strategyHilbert) && len(o.fields) > 1
}

func (o *order) floating(field int) bool { return o.keys[field].Floating() }

// orderOf binds the policy's sort-order, or else the table's, to the table's columns. Bin-packing goes by as much of the table's
// order as can be used.
func orderOf(s settings, m table.Metadata) (o *order, err error) {
	o = &order{strategy: s.strategy}
	own, schema := tableOrder(m), m.CurrentSchema()
	if o.fields = own; s.sortOrder != "" {
		if s.strategy == strategySort && zOrderForm.MatchString(s.sortOrder) {
			o.strategy = strategyZOrder
		}
		if o.fields, err = bindOrder(s.sortOrder, schema); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(o.fields) && err == nil; i++ {
		err = o.bind(o.fields[i], schema)
	}
	switch o.fields = o.fields[:len(o.keys)]; {
	case s.sorts() && err != nil:
		return nil, err
	case s.sorts() && len(o.fields) == 0:
		return nil, outcome.Refuse(outcome.CodeNoSortOrder, "the table has 0 sort columns, so there is nothing to sort by; give the table a sort order, or set the policy's %s", keySortOrder)
	case o.curved() && len(o.fields) > native.MostCurveColumns:
		return nil, outcome.Refuse(outcome.CodeBadSortOrder, "%s takes at most %d columns, and clusters well by no more than about four", o.strategy, native.MostCurveColumns)
	case len(own) > 0 && (o.strategy == strategySort || !s.sorts()) && slices.Equal(o.fields, own):
		o.id = new(m.SortOrder().OrderID())
	}
	return o, nil
}

func (o *order) bind(f engine.SortField, schema *iceberg.Schema) error {
	column, found := schema.FindFieldByID(f.SourceID)
	if !found {
		return outcome.Refuse(outcome.CodeBadSortOrder, "the table's sort order uses the column with id %d, which has been dropped; change that sort order, or set the policy's %s", f.SourceID, keySortOrder)
	}
	name, _ := schema.FindColumnName(f.SourceID)
	transform, err := iceberg.ParseTransform(f.Transform)
	if _, unknown := transform.(iceberg.UnknownTransform); err != nil || unknown {
		return outcome.Refuse(outcome.CodeBadSortOrder, "the table's sort order uses the transform %s, which icetender does not know; set the policy's %s", f.Transform, keySortOrder)
	}
	if _, plain := column.Type.(iceberg.PrimitiveType); !plain || !transform.CanTransform(column.Type) {
		return outcome.Refuse(outcome.CodeBadSortOrder, "rows cannot be sorted by %s(%s), because the column is of type %s", transform, name, column.Type)
	}
	if !hasSingle(schema.Fields(), f.SourceID) {
		return outcome.Refuse(outcome.CodeBadSortOrder, "rows cannot be sorted by %s, which is inside a list or a map", name)
	}
	o.keys, o.columns = append(o.keys, keyrange.Field{ID: f.SourceID, Type: column.Type, Transform: transform}), append(o.columns, name)
	return nil
}

// hasSingle reports whether a column is among some fields, or in their structs.
func hasSingle(fields []iceberg.NestedField, id int) bool {
	return slices.ContainsFunc(fields, func(f iceberg.NestedField) bool {
		inner, isStruct := f.Type.(*iceberg.StructType)
		return f.ID == id || isStruct && hasSingle(inner.FieldList, id)
	})
}

func tableOrder(m table.Metadata) (fields []engine.SortField) {
	for _, f := range m.SortOrder().Fields() {
		fields = append(fields, engine.SortField{SourceID: f.SourceID(), Transform: f.Transform.String(), Direction: f.Direction, NullOrder: f.NullOrder})
	}
	return fields
}

func bindOrder(text string, schema *iceberg.Schema) (fields []engine.SortField, err error) {
	terms, err := parseOrder(text)
	if err != nil {
		return nil, outcome.Refuse(outcome.CodeBadSortOrder, "%s: %v", keySortOrder, err)
	}
	for _, t := range terms {
		column, err := findColumn(schema, []string{t.column})
		if err != nil {
			return nil, outcome.Refuse(outcome.CodeBadSortOrder, "%s names %s, which is not among the table's %s", keySortOrder, t.column, units.Count(schema.NumFields(), "column"))
		}
		f := engine.SortField{SourceID: column.ID, Transform: t.transform.String(), Direction: table.SortASC, NullOrder: table.NullsLast}
		if t.descending {
			f.Direction = table.SortDESC
		}
		if t.nullsFirst {
			f.NullOrder = table.NullsFirst
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// planned is the order as an executor takes it.
func (o *order) planned() engine.Order {
	planned := engine.Order{Fields: o.fields, Columns: o.columns, SortOrderID: o.id}
	if o.strategy != strategyBinpack {
		planned.Folder = o.folder()
	}
	return planned
}

// sortColumns are those that a policy's sort-order names.
func sortColumns(text string) (columns []string) {
	terms, _ := parseOrder(text)
	for _, t := range terms {
		columns = append(columns, t.column)
	}
	return columns
}

// folder names the folder for this order's outputs. A file's path is how later runs know that it is sorted: unlike a
// snapshot's summary it outlives expiry, and unlike a sort order's id it can stand for a z-order. The name is therefore
// a stored format, and must not change.
func (o *order) folder() string {
	text := o.strategy
	for _, f := range o.fields {
		text += fmt.Sprintf(",%d %s %s %s", f.SourceID, f.Transform, f.Direction, f.NullOrder)
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("sorted-v1-%x", sum[:6])
}

var sortedFolder = regexp.MustCompile(`/sorted-v1-[0-9a-f]{12}/`)

// isSorted reports whether a file is the output of any sort or curve.
func isSorted(path string) bool {
	return strings.Contains(path, "/sorted-v1-") && sortedFolder.MatchString(path)
}
