package native

import (
	"slices"

	"icetender/internal/engine/native/parquet"
)

// A Parquet file records whether a struct is null, and how long a list is, only in the columns below it. Iceberg's
// Java library 1.10 looks at just one of them: the first that the table still has and for which it has a value,
// stored or default. If there is none, it reads null or an empty list. If that one is a default, it reads a struct
// in every row, and one element in every list. PyIceberg and the specification go by what the file stores.

// checkNesting refuses a file in which Iceberg's Java library would miss or invent a struct or a list element.
func (s *source) checkNesting() error {
	var checked []*field
	for i := range s.columns {
		b := &s.columns[i]
		depth := len(b.ancestors)
		if depth == 0 || slices.Contains(checked, b.target.path[depth-1]) {
			continue
		}
		parent := b.target.path[depth-1]
		checked = append(checked, parent)
		var why string
		var misread func(level byte) bool
		present := b.ancestors[depth-1]
		known, floor := s.knownAncestors(b)
		switch lead := s.leadingColumn(parent); {
		case lead == nil && (known != 1 || b.target.path[0].kind != mapKind):
			// A top-level map of such structs is left out: Java fails on it, so a rewrite changes no result.
			why = "every field that the file stores in %s has since been dropped from the table, so Iceberg's Java library reads null or an empty list where other engines read the new fields"
			misread = func(level byte) bool { return min(level, present) > floor }
		case lead != nil && lead.defaulted() && len(lead.ancestors) == depth:
			why = "the first field of %s has an initial default and is not in the file, so Iceberg's Java library reads a struct where the file has a null, and only one element of a list"
			repeated := slices.ContainsFunc(b.target.path[known:depth], func(f *field) bool { return f.kind >= listKind })
			misread = func(level byte) bool { return level >= floor && (repeated || level < present) }
		default:
			continue
		}
		if found, err := s.hasLevel(b, misread); err != nil {
			return err
		} else if found {
			return disagreement(why, parent.fullName)
		}
	}
	return nil
}

// defaulted reports whether the file lacks the column, and an initial default stands in for it.
func (b *binding) defaulted() bool {
	return b.absent && b.target.path[len(b.ancestors)].InitialDefault != nil
}

// leadingColumn is the column from which Java learns whether a nested field is null. It is nil if there is none.
func (s *source) leadingColumn(parent *field) *binding {
	for i := range s.columns {
		if b := &s.columns[i]; slices.Contains(b.target.path, parent) && (!b.absent || b.fill != nil || b.defaulted()) {
			return b
		}
	}
	return nil
}

// knownAncestors counts the outer ancestors of a missing column that Java reads rightly, because a stored column
// leads them. It also returns the stored definition level at which a row has all of those.
func (s *source) knownAncestors(b *binding) (n int, level byte) {
	for n = len(b.ancestors); n > 0; n-- {
		if lead := s.leadingColumn(b.target.path[n-1]); lead != nil && !lead.absent {
			return n, b.ancestors[n-1]
		}
	}
	return 0, 0
}

// hasLevel reports whether a stored column has a definition level that is wanted. It reads no page if none could be.
func (s *source) hasLevel(b *binding, wanted func(level byte) bool) (bool, error) {
	var levels []byte
	for level := range b.leaf.MaxDef + 1 {
		if wanted(level) {
			levels = append(levels, level)
		}
	}
	if levels == nil {
		return false, nil
	}
	for _, segment := range s.segments() {
		found, err := segment.anyPage(b, func(page *parquet.Page) bool {
			return slices.ContainsFunc(levels, func(level byte) bool { return slices.Contains(page.Def, level) })
		})
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}
