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

// order is how a sort or a z-order arranges one table's rows.
type order struct {
	strategy string
	fields   []engine.SortField
	// columns has the source of each field, under its full name.
	columns []iceberg.NestedField
	// id is the id of the table's sort order, if every output is sorted by exactly that order. Otherwise it is nil.
	id *int
}

// orderOf binds the policy's sort-order, or else the table's, to the table's columns.
func orderOf(s settings, m table.Metadata) (o order, err error) {
	o.strategy = s.strategy
	own, schema := tableOrder(m), m.CurrentSchema()
	if o.fields = own; s.sortOrder != "" {
		if s.strategy == strategySort && zOrderForm.MatchString(s.sortOrder) {
			o.strategy = strategyZOrder
		}
		if o.fields, err = bindOrder(s.sortOrder, schema); err != nil {
			return o, err
		}
	}
	if len(o.fields) == 0 {
		return o, outcome.Refuse(outcome.CodeNoSortOrder, "the table has 0 sort columns, so there is nothing to sort by; give the table a sort order, or set the policy's %s", keySortOrder)
	}
	exact := o.strategy == strategySort && slices.Equal(o.fields, own)
	for _, f := range o.fields {
		column, found := schema.FindFieldByID(f.SourceID)
		if !found {
			return o, outcome.Refuse(outcome.CodeBadSortOrder, "the table's sort order uses the column with id %d, which has been dropped; change that sort order, or set the policy's %s", f.SourceID, keySortOrder)
		}
		if o.strategy == strategyZOrder && !isTopLevel(schema, column.ID) {
			return o, outcome.Refuse(outcome.CodeBadSortOrder, "Spark cannot z-order by %s, which is inside another column; leave it out, or use strategy: sort", column.Name)
		}
		column.Name, _ = schema.FindColumnName(f.SourceID)
		if o.strategy == strategyZOrder {
			if err := checkZOrder(f, column); err != nil {
				return o, err
			}
		}
		o.columns = append(o.columns, column)
		// Spark treats -0.0 and 0.0 as equal and Iceberg does not, so floats may not come out in Iceberg's order.
		exact = exact && !slices.Contains([]string{"float", "double"}, column.Type.Type())
	}
	if exact {
		o.id = new(m.SortOrder().OrderID())
	}
	return o, nil
}

func isTopLevel(schema *iceberg.Schema, id int) bool {
	return slices.ContainsFunc(schema.Fields(), func(f iceberg.NestedField) bool { return f.ID == id })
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
		if _, plain := column.Type.(iceberg.PrimitiveType); !plain || !t.transform.CanTransform(column.Type) {
			return nil, outcome.Refuse(outcome.CodeBadSortOrder, "rows cannot be sorted by %s(%s), because the column is of type %s", t.transform, t.column, column.Type)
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

// zOrderTypes are those that Iceberg 1.10 can interleave. It accepts a date too, but takes every date for null.
var zOrderTypes = []string{"boolean", "int", "long", "float", "double", "string", "uuid", "binary", "timestamptz"}

func checkZOrder(f engine.SortField, column iceberg.NestedField) error {
	var why string
	switch {
	case f.Transform != iceberg.IdentityTransform{}.String():
		why = "under the transform " + f.Transform
	case !slices.Contains(zOrderTypes, column.Type.Type()):
		why = "which is of type " + column.Type.String()
	case strings.ContainsAny(column.Name, ".`"):
		why = "whose name contains a dot or a backtick"
	default:
		return nil
	}
	return outcome.Refuse(outcome.CodeBadSortOrder, "Spark cannot z-order by %s, %s; leave it out, or use strategy: sort", column.Name, why)
}

// planned is the order as an executor takes it.
func (o order) planned() engine.Order {
	planned := engine.Order{Fields: o.fields, Folder: o.folder(), SortOrderID: o.id}
	for _, column := range o.columns {
		planned.Columns = append(planned.Columns, column.Name)
	}
	return planned
}

// folder names the folder for this order's outputs. A file's path is how later runs know that it is sorted: unlike a
// snapshot's summary it outlives expiry, and unlike a sort order's id it can stand for a z-order. The name is therefore
// a stored format, and must not change.
func (o order) folder() string {
	text := o.strategy
	for _, f := range o.fields {
		text += fmt.Sprintf(",%d %s %s %s", f.SourceID, f.Transform, f.Direction, f.NullOrder)
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("sorted-v1-%x", sum[:6])
}

var sortedFolder = regexp.MustCompile(`/sorted-v1-[0-9a-f]{12}/`)

// isSorted reports whether a file is the output of any sort or z-order.
func isSorted(path string) bool {
	return strings.Contains(path, "/sorted-v1-") && sortedFolder.MatchString(path)
}
