package compaction

import (
	"slices"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/maintenance/compaction/filter"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// evidence is what metadata says of one file's rows.
type evidence struct {
	spec      *manifest.Spec
	partition []iceberg.Literal
	stats     manifest.Stats
}

// matcher returns false only if no row of the file can match.
type matcher func(*evidence) bool

var opposites = map[filter.Op]filter.Op{
	filter.Eq: filter.Ne, filter.Ne: filter.Eq, filter.Lt: filter.Ge, filter.Ge: filter.Lt, filter.Gt: filter.Le, filter.Le: filter.Gt,
}

// compile binds an expression to the table's columns. Negation is pushed down to the comparisons, since
// "may match" cannot itself be negated.
func compile(expr filter.Expr, schema *iceberg.Schema, negated bool) (matcher, error) {
	switch e := expr.(type) {
	case filter.Not:
		return compile(e.Expr, schema, !negated)
	case filter.And:
		return compileAll(e, schema, negated, negated)
	case filter.Or:
		return compileAll(e, schema, negated, !negated)
	case filter.In:
		terms := make([]filter.Expr, len(e.Values))
		for i, value := range e.Values {
			terms[i] = filter.Compare{Column: e.Column, Op: filter.Eq, Value: value}
		}
		return compileAll(terms, schema, negated, !negated)
	case filter.IsNull:
		f, err := findColumn(schema, e.Column)
		return func(file *evidence) bool { return file.mayBeNull(f.ID, !negated) }, err
	}
	e := expr.(filter.Compare)
	f, err := findColumn(schema, e.Column)
	if err != nil {
		return nil, err
	}
	value, ok := literalOf(e.Value, f.Type)
	if !ok {
		return nil, outcome.Refuse(outcome.CodeBadWhere, "the where filter compares %s, of type %s, with %q, which is not a value of that type", e.Column.Name(), f.Type, e.Value.Text)
	}
	if negated {
		e.Op = opposites[e.Op]
	}
	op, value := inclusive(e.Op, value)
	return func(file *evidence) bool {
		return file.mayBeNull(f.ID, false) && file.partitionAllows(f.ID, op, value) && file.boundsAllow(f, op, value)
	}, nil
}

func compileAll(terms []filter.Expr, schema *iceberg.Schema, negated, anyOf bool) (_ matcher, err error) {
	matchers := make([]matcher, len(terms))
	for i, term := range terms {
		if matchers[i], err = compile(term, schema, negated); err != nil {
			return nil, err
		}
	}
	return func(file *evidence) bool {
		return slices.ContainsFunc(matchers, func(m matcher) bool { return m(file) == anyOf }) == anyOf
	}, nil
}

func findColumn(schema *iceberg.Schema, column filter.Column) (iceberg.NestedField, error) {
	f, ok := schema.FindFieldByName(column.Name())
	if !ok {
		f, ok = schema.FindFieldByNameCaseInsensitive(column.Name())
	}
	if !ok {
		return f, outcome.Refuse(outcome.CodeBadWhere, "the where filter names %s, which is not among the table's %s", column.Name(), units.Count(schema.NumFields(), "column"))
	}
	return f, nil
}

// mayBeNull reports whether some row may be null in the column or, if null is false, not null.
func (e *evidence) mayBeNull(id int, null bool) bool {
	for i, f := range e.spec.Fields {
		if f.SourceID() == id && informative(f) {
			return (e.partition[i] == nil) == null
		}
	}
	nulls, counted := e.stats.NullCounts[id]
	values, valued := e.stats.ValueCounts[id]
	if null {
		return !counted || nulls > 0
	}
	return !counted || !valued || nulls < values
}

func informative(f manifest.PartitionField) bool {
	switch f.Transform.(type) {
	case iceberg.VoidTransform, iceberg.UnknownTransform:
		return false
	}
	return true
}

func (e *evidence) partitionAllows(id int, op filter.Op, value iceberg.Literal) bool {
	for i, f := range e.spec.Fields {
		held := e.partition[i]
		if f.SourceID() != id || !informative(f) || held == nil {
			continue
		}
		if f.Transform.Equals(iceberg.IdentityTransform{}) {
			if !within(op, value, held, held) {
				return false
			}
			continue
		}
		if op == filter.Ne || op != filter.Eq && !f.Transform.PreservesOrder() {
			continue
		}
		// Many values share a partition, so the one that holds the value itself may match on either side.
		target := f.Transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: value})
		if order, ok := compare(held, target.Val); ok && order != 0 && !within(op, target.Val, held, held) {
			return false
		}
	}
	return true
}

func (e *evidence) boundsAllow(f iceberg.NestedField, op filter.Op, value iceberg.Literal) bool {
	switch f.Type.(type) {
	case iceberg.Float32Type, iceberg.Float64Type:
		// Bounds leave out NaN, which is above every number.
		if nans, counted := e.stats.NaNCounts[f.ID]; (!counted || nans > 0) && (op == filter.Ne || op == filter.Gt || op == filter.Ge) {
			return true
		}
	}
	return within(op, value, keyrange.Bound(f.Type, e.stats.Lower[f.ID]), keyrange.Bound(f.Type, e.stats.Upper[f.ID]))
}

// within reports whether some x between lo and hi can satisfy "x op value". A nil bound is unknown.
func within(op filter.Op, value, lo, hi iceberg.Literal) bool {
	below, hasLo := compare(lo, value)
	above, hasHi := compare(hi, value)
	switch op {
	case filter.Lt:
		return !hasLo || below < 0
	case filter.Le:
		return !hasLo || below <= 0
	case filter.Gt:
		return !hasHi || above > 0
	case filter.Ge:
		return !hasHi || above >= 0
	case filter.Eq:
		return (!hasLo || below <= 0) && (!hasHi || above >= 0)
	}
	return !hasLo || !hasHi || below != 0 || above != 0
}
