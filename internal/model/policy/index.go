package policy

import (
	"slices"
	"strings"

	"icetender/internal/model/name"
)

// index is a tree of every attach and exclude pattern, so that the cost of a lookup depends on the depth of the name
// and not on the number of policies.
type index struct {
	root node
	// of is the slice that was indexed. A Config that was copied and given other policies is indexed again.
	of []Policy
}

type node struct {
	children map[string]*node
	// named are the entries whose pattern ends at this node. globs are those that match tables directly below it.
	named, globs []entry
}

type entry struct {
	policy  int
	exclude bool
	glob    string
	// written is the pattern as the user wrote it.
	written string
}

func (c *Config) index() *index {
	x, _ := c.cache.Load().(*index)
	if x != nil && len(x.of) == len(c.Policies) && (len(x.of) == 0 || &x.of[0] == &c.Policies[0]) {
		return x
	}
	x = &index{of: c.Policies}
	for i, p := range c.Policies {
		for j, written := range slices.Concat(p.Attach, p.Exclude) {
			if pattern, err := c.Pattern(written); err == nil {
				x.root.add(pattern, entry{policy: i, exclude: j >= len(p.Attach), written: written})
			}
		}
	}
	c.cache.Store(x)
	return x
}

func (n *node) add(pattern name.Pattern, e entry) {
	parts := pattern.Parts
	if pattern.Glob {
		parts, e.glob = parts[:len(parts)-1], parts[len(parts)-1]
	}
	for _, part := range parts {
		if n.children == nil {
			n.children = map[string]*node{}
		}
		if n.children[part] == nil {
			n.children[part] = &node{}
		}
		n = n.children[part]
	}
	if pattern.Glob {
		n.globs = append(n.globs, e)
	} else {
		n.named = append(n.named, e)
	}
}

// hit is the entries that match a table at one level.
type hit struct {
	level   Level
	entries []entry
}

// lookup gives the levels that contain the table, nearest first. The name must have been through Config.Fold.
func (x *index) lookup(t name.Table) []hit {
	parts := t.Parts()
	hits := make([]hit, 0, len(parts)+1)
	n := &x.root
	for depth, part := range parts {
		level := AtNamespace
		switch depth {
		case 0:
			level = AtCatalog
		case len(parts) - 1:
			level = AtTable
			globs := hit{level: AtGlob}
			for _, e := range n.globs {
				if name.MatchGlob(e.glob, t.Name) {
					globs.entries = append(globs.entries, e)
				}
			}
			hits = append(hits, globs)
		}
		if n = n.children[part]; n == nil {
			break
		}
		hits = append(hits, hit{level, n.named})
	}
	slices.Reverse(hits)
	return hits
}

// Fold gives a table's name as its catalog keeps it. Glue keeps lower case; the others keep what they are given.
func (c *Config) Fold(t name.Table) name.Table {
	parts := c.foldParts(t.Parts())
	last := len(parts) - 1
	return name.Table{Catalog: parts[0], Namespace: parts[1:last:last], Name: parts[last]}
}

// Pattern reads a pattern and folds it as its catalog folds names.
func (c *Config) Pattern(written string) (name.Pattern, error) {
	p, err := name.ParsePattern(written)
	if err == nil {
		p.Parts = c.foldParts(p.Parts)
	}
	return p, err
}

func (c *Config) foldParts(parts []string) []string {
	if c.Catalogs[parts[0]].Traits().LowerCase {
		for i := 1; i < len(parts); i++ {
			parts[i] = strings.ToLower(parts[i])
		}
	}
	return parts
}
