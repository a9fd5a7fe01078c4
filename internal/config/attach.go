package config

import (
	"slices"
	"strings"
	"unicode"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// patterns reads an attach or an exclude.
func (l *loader) patterns(v value) []string {
	var written []string
	for _, element := range v.elements() {
		text, ok := element.scalar()
		if !ok {
			continue
		}
		pattern, ok := element.pattern(name.ParsePattern, text, "")
		switch {
		case !ok, len(l.catalogs) == 0:
		case !slices.Contains(l.catalogs, pattern.Catalog()):
			element.fault("%q does not start with a catalog's name; expected one of %s%s", text, some(l.catalogs), v.suggest(pattern.Catalog(), l.catalogs))
		case l.config.Catalogs[pattern.Catalog()].Traits().Flat && len(pattern.Parts) > 3:
			element.fault("%q has too many parts for Glue; expected at most catalog.database.table", text)
		default:
			written = append(written, text)
		}
	}
	return written
}

// unrelated reads a catalog's unrelated list. Each name may start with the catalog's name or leave it out.
func (l *loader) unrelated(c *policy.Catalog, v value) {
	for _, element := range v.elements() {
		text, ok := element.scalar()
		if !ok {
			continue
		}
		prefix := c.Name + "."
		if parts, err := name.Split(text); err == nil && parts[0] == c.Name {
			prefix = ""
		} else if err == nil && slices.Contains(l.catalogs, parts[0]) {
			element.warn("this is read as %s; a table of catalog %s belongs in that catalog's unrelated list", prefix+text, parts[0])
		}
		if pattern, ok := element.pattern(name.ParseSubtree, text, prefix); ok {
			c.Unrelated = append(c.Unrelated, pattern.String())
		}
	}
}

// pattern parses a pattern, and refuses one that looks like a typo. It would match nothing, and in an exclude that
// leaves a table unprotected.
func (v value) pattern(parse func(string) (name.Pattern, error), text, prefix string) (name.Pattern, bool) {
	pattern, err := parse(prefix + text)
	bare := func(part string) bool { return !strings.Contains(text, "`"+strings.ReplaceAll(part, "`", "``")+"`") }
	switch {
	case !v.check(err):
	case slices.ContainsFunc(pattern.Parts, func(part string) bool { return strings.ContainsAny(part, ",;\"'[]{} \t\n\u00a0") && bare(part) }):
		v.fault("%q has a space, a comma, a quote or a bracket outside backticks; write several patterns as [a, b], "+
			"and put backticks around a part that really has one (in a glob, write ? for it)", text)
	case slices.ContainsFunc(pattern.Parts, func(part string) bool { return strings.ContainsFunc(part, invisible) && bare(part) }):
		v.fault("%+q has an invisible character; type it again, or put backticks around a part that really has one", text)
	default:
		return pattern, true
	}
	return pattern, false
}

func invisible(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z) }

// checkOverlaps records which policies cannot share a table, and warns of what can be seen without a catalog.
func (l *loader) checkOverlaps() {
	// Policies can share a level only by the same pattern, or by globs in the same namespace.
	type place struct{ kind, pattern string }
	type use struct {
		policy  int
		pattern string
	}
	users := map[place][]use{}
	judged := map[[2]int]bool{}
	for i, p := range l.config.Policies {
		attached := l.folded(p.Attach)
		for _, pattern := range attached {
			at := place{p.Type, pattern.String()}
			if pattern.Glob {
				at.pattern = name.Join(pattern.Parts[:len(pattern.Parts)-1]) + ".*"
			}
			mine := use{i, pattern.String()}
			for _, other := range users[at] {
				if both := [2]int{other.policy, i}; other.policy != i && !judged[both] && mayOverlap(other.pattern, mine.pattern) {
					judged[both] = true
					l.judge(other.policy, i, other.pattern == mine.pattern, mine.pattern)
				}
			}
			users[at] = append(users[at], mine)
		}
		l.checkExcludes(p, attached, l.sources[i].at("exclude"))
	}
}

// mayOverlap is false only if the text before their first wildcards keeps two patterns apart.
func mayOverlap(a, b string) bool {
	prefix := func(s string) string { return s[:strings.IndexAny(s+"*", "*?")] }
	a, b = prefix(a), prefix(b)
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// judge records whether two policies of one type conflict. If certain is set, both are attached at pattern, so it also
// warns of a conflict.
func (l *loader) judge(earlier, later int, certain bool, pattern string) {
	a, b := &l.config.Policies[earlier], &l.config.Policies[later]
	if spec, _ := l.spec(a.Type); spec.Conflict != nil {
		if reason := spec.Conflict(a.Options, b.Options); reason != "" {
			if b.Conflicts == nil {
				b.Conflicts = map[string]string{}
			}
			b.Conflicts[a.Name] = reason
		}
	}
	if !certain {
		return
	}
	source := l.sources[later].at("attach")
	if a.Enabled != b.Enabled {
		source.warn("%q and %q are both attached to %s, and enabled: false on one switches %s off for both", a.Name, b.Name, pattern, a.Type)
	} else if err := policy.Conflict(*a, *b); err != nil && a.Enabled {
		source.warn("tables that match %s will be refused: %v", pattern, err)
	}
}

func (l *loader) checkExcludes(p policy.Policy, attached []name.Pattern, source value) {
	// An exclude can match only if it lies within an attach pattern, or contains one.
	within, holds := map[string]bool{}, map[string]bool{}
	for _, a := range attached {
		parts := literalParts(a)
		within[name.Join(parts)] = true
		for n := 1; n <= len(parts); n++ {
			holds[name.Join(parts[:n])] = true
		}
	}
	for i, e := range l.folded(p.Exclude) {
		parts := literalParts(e)
		matches := holds[name.Join(parts)]
		for n := 1; n <= len(parts) && !matches; n++ {
			matches = within[name.Join(parts[:n])]
		}
		if !matches {
			source.warn("%q matches nothing that the policy is attached to", p.Exclude[i])
		}
	}
}

func literalParts(p name.Pattern) []string {
	if p.Glob {
		return p.Parts[:len(p.Parts)-1]
	}
	return p.Parts
}

func (l *loader) folded(written []string) []name.Pattern {
	patterns := make([]name.Pattern, len(written))
	for i, text := range written {
		patterns[i], _ = l.config.Pattern(text) // each parsed when it was read
	}
	return patterns
}
