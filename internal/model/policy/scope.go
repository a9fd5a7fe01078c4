package policy

import (
	"cmp"
	"slices"

	"icetender/internal/model/name"
)

// Scope is a place to look for tables: one table, or a listing of a namespace and everything below it. Nearest still
// decides whether a policy applies to each table that is found.
type Scope struct {
	Catalog string `json:"catalog"`
	// Namespace is nil for the whole catalog.
	Namespace []string `json:"namespace,omitempty"`
	// Table, if set, is the one table to look up in place of a listing. It need not exist.
	Table string `json:"table,omitempty"`
}

// Single gives the scope's one table, unless it is a listing.
func (s Scope) Single() (name.Table, bool) {
	return name.Table{Catalog: s.Catalog, Namespace: s.Namespace, Name: s.Table}, s.Table != ""
}

func (s Scope) String() string {
	if table, ok := s.Single(); ok {
		return table.String()
	}
	return name.Join(slices.Concat([]string{s.Catalog}, s.Namespace))
}

// Scopes are where to look for the tables that a policy is attached to. No table is in two of them, and their order is
// stable.
func (c *Config) Scopes(p Policy) []Scope { return c.ScopesOf(p.Attach...) }

// ScopesOf is Scopes for any patterns. It skips those that do not parse. Outside Glue, a.b.c may be a table or a nested
// namespace, so it gets a scope for each reading.
func (c *Config) ScopesOf(patterns ...string) []Scope {
	var all []Scope
	for _, written := range patterns {
		p, err := c.Pattern(written)
		if err != nil {
			continue
		}
		last := len(p.Parts) - 1
		switch {
		case last == 0:
			all = append(all, Scope{Catalog: p.Catalog()})
		case p.Glob:
			all = append(all, Scope{Catalog: p.Catalog(), Namespace: p.Parts[1:last]})
		default:
			if last > 1 {
				all = append(all, Scope{Catalog: p.Catalog(), Namespace: p.Parts[1:last], Table: p.Parts[last]})
			}
			if last == 1 || !c.Catalogs[p.Catalog()].Traits().Flat {
				all = append(all, Scope{Catalog: p.Catalog(), Namespace: p.Parts[1:]})
			}
		}
	}
	// In this order a listing comes just before all that it covers.
	slices.SortFunc(all, func(a, b Scope) int {
		return cmp.Or(cmp.Compare(a.Catalog, b.Catalog), slices.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Table, b.Table))
	})
	var scopes []Scope
	for _, s := range all {
		if len(scopes) == 0 || !scopes[len(scopes)-1].covers(s) {
			scopes = append(scopes, s)
		}
	}
	return scopes
}

func (s Scope) covers(other Scope) bool {
	depth := len(s.Namespace)
	if s.Catalog != other.Catalog || depth > len(other.Namespace) || !slices.Equal(s.Namespace, other.Namespace[:depth]) {
		return false
	}
	return s.Table == "" || depth == len(other.Namespace) && s.Table == other.Table
}

// MayReach reports whether a policy could apply to the table with these parts, or to any table in the namespace with
// them. It is for a part of a catalog that cannot be listed.
func (c *Config) MayReach(p Policy, parts []string) bool {
	// No pattern names this table, so one that matches it matches all of the namespace.
	some := name.Table{Catalog: parts[0], Namespace: parts[1:], Name: "\x00"}
	excluded := slices.ContainsFunc(p.Exclude, func(written string) bool {
		pattern, err := c.Pattern(written)
		return err == nil && pattern.Matches(some)
	})
	return !excluded && slices.ContainsFunc(c.Scopes(p), func(s Scope) bool {
		theirs := slices.Concat([]string{s.Catalog}, s.Namespace)
		if s.Table != "" {
			theirs = append(theirs, s.Table)
		}
		n := min(len(theirs), len(parts))
		return slices.Equal(theirs[:n], parts[:n])
	})
}
