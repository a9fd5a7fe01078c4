package name

import (
	"fmt"
	"slices"
	"strings"
)

// Pattern names a catalog, a namespace or a table. With a glob, it names some of one namespace's tables. Only the
// catalog knows whether a.b.c is a table or a nested namespace, so a pattern matches either.
type Pattern struct {
	Parts []string
	// Glob says that the last part is matched against tables' names: * is any text and ? is one character.
	Glob bool
}

// ParsePattern reads a dotted name whose last part may be a glob. In backticks, * and ? are ordinary characters.
func ParsePattern(s string) (Pattern, error) {
	return parsePattern(s, 2, "* and ? match only a table's name, as in catalog.namespace.app_*; to match every table in a catalog or a namespace, write its name alone")
}

// ParseSubtree is ParsePattern for a pattern that is used with Covers, whose glob may also match namespaces.
func ParseSubtree(s string) (Pattern, error) {
	return parsePattern(s, 1, "* and ? may appear only in the last part of a namespace's or a table's name, as in catalog.tmp_* or catalog.namespace.app_*")
}

func parsePattern(s string, firstGlob int, rule string) (Pattern, error) {
	parts, quoted, err := split(s)
	if err != nil {
		return Pattern{}, err
	}
	p := Pattern{Parts: parts}
	for i, part := range parts {
		if quoted[i] || !strings.ContainsAny(part, "*?") {
			continue
		}
		if i < firstGlob || i < len(parts)-1 {
			return Pattern{}, fmt.Errorf("pattern %q: %s", s, rule)
		}
		p.Glob = true
	}
	return p, nil
}

// Catalog is the pattern's first part.
func (p Pattern) Catalog() string { return p.Parts[0] }

func (p Pattern) String() string {
	if !p.Glob {
		return Join(p.Parts)
	}
	last := len(p.Parts) - 1
	return Join(p.Parts[:last]) + "." + p.Parts[last]
}

// Matches reports whether the pattern names the table or something that holds it.
func (p Pattern) Matches(t Table) bool {
	parts := t.Parts()
	if !p.Glob {
		return len(p.Parts) <= len(parts) && slices.Equal(p.Parts, parts[:len(p.Parts)])
	}
	last := len(p.Parts) - 1
	return slices.Equal(p.Parts[:last], parts[:len(parts)-1]) && MatchGlob(p.Parts[last], t.Name)
}

// Covers reports whether the pattern names the table or namespace with these parts, or a namespace above it.
func (p Pattern) Covers(parts []string) bool {
	last := len(p.Parts) - 1
	switch {
	case !p.Glob:
		return last < len(parts) && slices.Equal(p.Parts, parts[:last+1])
	case last == len(parts):
		// People write hr.* to mean all of hr.
		return p.Parts[last] == "*" && slices.Equal(p.Parts[:last], parts)
	}
	return last < len(parts) && slices.Equal(p.Parts[:last], parts[:last]) && MatchGlob(p.Parts[last], parts[last])
}

// MatchGlob reports whether glob matches all of text. Unlike path.Match it gives / [ and \ no meaning,
// since a table's name may hold them.
func MatchGlob(glob, text string) bool {
	g, t := []rune(glob), []rune(text)
	star, resume := -1, 0
	i := 0
	for j := 0; j < len(t); {
		switch {
		case i < len(g) && g[i] == '*':
			star, resume = i, j
			i++
		case i < len(g) && (g[i] == '?' || g[i] == t[j]):
			i, j = i+1, j+1
		case star >= 0:
			resume++
			i, j = star+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(g[i:], func(r rune) bool { return r != '*' })
}
