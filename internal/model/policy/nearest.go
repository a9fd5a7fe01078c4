package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"icetender/internal/model/name"
)

// Level is how near to a table a policy is attached.
type Level string

// The levels, nearest first. Of two namespaces the deeper is the nearer.
const (
	AtTable     Level = "table"
	AtGlob      Level = "glob"
	AtNamespace Level = "namespace"
	AtCatalog   Level = "catalog"
)

// Attachment is a policy and the pattern by which it reaches a table.
type Attachment struct {
	Policy  string `json:"policy"`
	Level   Level  `json:"level"`
	Pattern string `json:"pattern"`
}

// Choice says which policies of one type apply to one table, and why the others do not.
type Choice struct {
	Type  string
	Order int
	// Level and Pattern say where the search ended.
	Level   Level
	Pattern string
	// Policies are those that apply, in the file's order. There are none if the type is disabled, if every policy at
	// the level excludes the table, or if there is a Conflict.
	Policies []Policy
	// Excluded are the level's policies that leave the table out, each with the pattern in its exclude.
	Excluded []Attachment
	// Disabled are the level's policies with enabled: false. One switches the type off.
	Disabled []Attachment
	// Shadowed are the policies further out, which the search did not reach.
	Shadowed []Attachment
	// Conflict names two policies that cannot share the level.
	Conflict error
}

// Selection holds a Choice for each type that has a policy attached at or above a table, in the order of a run's steps.
type Selection []Choice

// Policies are those that apply, in the order in which they run. A conflict in any type stops all maintenance of the
// table, so then there are none.
func (s Selection) Policies() []Policy {
	var all []Policy
	for _, choice := range s {
		if choice.Conflict != nil {
			return nil
		}
		all = append(all, choice.Policies...)
	}
	return all
}

// Applies reports whether the named policy is one of Policies.
func (s Selection) Applies(policy string) bool {
	return slices.ContainsFunc(s.Policies(), func(p Policy) bool { return p.Name == policy })
}

// Err is why the table is refused, or nil.
func (s Selection) Err() error {
	for _, choice := range s {
		if choice.Conflict != nil {
			return choice.Conflict
		}
	}
	return nil
}

// ErrConflict is in the error for two policies that cannot share a table.
var ErrConflict = errors.New("cannot share a table")

// Policy finds a policy by its name.
func (c *Config) Policy(policyName string) (Policy, bool) {
	for i := range c.Policies {
		if c.Policies[i].Name == policyName {
			return c.Policies[i], true
		}
	}
	return Policy{}, false
}

// Nearest decides which policies apply to a table. For each type the nearest level with a policy decides.
func (c *Config) Nearest(t name.Table) Selection {
	hits := c.index().lookup(c.Fold(t))
	excluded := map[int]string{}
	for _, h := range hits {
		for _, e := range h.entries {
			if e.exclude && excluded[e.policy] == "" {
				excluded[e.policy] = e.written
			}
		}
	}
	var selection Selection
	seen := map[int]bool{}
	for _, h := range hits {
		decided := len(selection)
		for _, e := range h.entries {
			if e.exclude || seen[e.policy] {
				continue
			}
			seen[e.policy] = true
			p := &c.Policies[e.policy]
			i := slices.IndexFunc(selection, func(choice Choice) bool { return choice.Type == p.Type })
			if i < 0 {
				i = len(selection)
				selection = append(selection, Choice{Type: p.Type, Order: p.Order, Level: h.level, Pattern: e.written})
			}
			choice, at := &selection[i], Attachment{p.Name, h.level, e.written}
			switch {
			case i < decided:
				choice.Shadowed = append(choice.Shadowed, at)
			case excluded[e.policy] != "":
				at.Pattern = excluded[e.policy]
				choice.Excluded = append(choice.Excluded, at)
			case !p.Enabled:
				choice.Disabled = append(choice.Disabled, at)
			default:
				choice.Policies = append(choice.Policies, *p)
			}
		}
	}
	for i := range selection {
		choice := &selection[i]
		if len(choice.Disabled) == 0 {
			choice.Conflict = firstConflict(choice.Policies)
		}
		if len(choice.Disabled) > 0 || choice.Conflict != nil {
			choice.Policies = nil
		}
	}
	slices.SortFunc(selection, func(a, b Choice) int {
		return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Type, b.Type))
	})
	return selection
}

func firstConflict(policies []Policy) error {
	for i, a := range policies {
		for _, b := range policies[i+1:] {
			if err := Conflict(a, b); err != nil {
				return err
			}
		}
	}
	return nil
}

// Conflict says why two policies of one type cannot share a level, or is nil.
func Conflict(a, b Policy) error {
	reason := cmp.Or(a.Conflicts[b.Name], b.Conflicts[a.Name])
	if reason == "" && a.CommitTrigger && b.CommitTrigger {
		reason = "both have commitTrigger"
	}
	if reason == "" {
		return nil
	}
	return fmt.Errorf("%s policies %q and %q %w: %s; attach one of them nearer to the table, or exclude the table from one",
		a.Type, a.Name, b.Name, ErrConflict, reason)
}

// CommitPolicies are the policies that a commit to the table triggers, in the order in which they run.
func (c *Config) CommitPolicies(table name.Table) []Policy {
	return slices.DeleteFunc(c.Nearest(table).Policies(), func(p Policy) bool { return !p.CommitTrigger })
}
