package config

import (
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// node is a YAML value with aliases and merges resolved. A scalar stays text, as typed: the key decides what it
// means, so an account id keeps its leading zeros and a namespace may be called no.
type node struct {
	kind  kind
	line  int
	text  string
	items []*node
	pairs []pair
	// aliased is set on a value that some alias refers to.
	aliased bool
	// entries, bytes and depth measure the value as if every alias were written out.
	entries, bytes, depth int
}

type pair struct {
	key   string
	line  int
	value *node
}

func (n *node) get(key string) *node {
	if i := slices.IndexFunc(n.pairs, func(p pair) bool { return p.key == key }); i >= 0 {
		return n.pairs[i].value
	}
	return &node{line: n.line}
}

// builder makes nodes. An alias shares its anchor's node, so a file of aliases is measured and never expanded.
type builder struct {
	*report
	anchors map[string]*node
	tooBig  bool
}

func (b *builder) build(source ast.Node) *node {
	n := &node{}
	if source == nil || source.GetToken() == nil || b.tooBig {
		return n
	}
	n.line = source.GetToken().Position.Line
	switch s := source.(type) {
	case *ast.NullNode, *ast.CommentGroupNode:
	case *ast.AnchorNode:
		n = b.build(s.Value)
		b.anchors[s.Name.GetToken().Value] = n
	case *ast.AliasNode:
		if target := b.anchors[s.Value.GetToken().Value]; target != nil {
			target.aliased = true
			return target
		}
		b.faultAt(n.line, "", "no anchor above has this alias's name; a value that starts with *, such as a cron, needs quotes")
	case *ast.TagNode:
		if !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!map", "!!seq", "!!null"}, s.Start.Value) {
			b.faultAt(n.line, "", "YAML tags are not supported; a value that starts with ! needs quotes, and a variable is ${env:NAME}")
		}
		return b.build(s.Value)
	case *ast.MappingKeyNode:
		return b.build(s.Value)
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range s.Values {
			n.items = append(n.items, b.adopt(n, b.build(item)))
		}
	case *ast.MappingNode:
		b.fill(n, s.Values)
	case *ast.MappingValueNode:
		b.fill(n, []*ast.MappingValueNode{s})
	case *ast.LiteralNode:
		b.setText(n, s.Value.Value)
	default:
		b.setText(n, source.GetToken().Value)
	}
	return n
}

func (b *builder) setText(n *node, text string) {
	n.kind, n.text, n.bytes = scalar, text, len(text)
	switch {
	case strings.ContainsRune(text, '\uFFFD'):
		b.faultAt(n.line, "", "this line is not UTF-8; save the file as UTF-8")
	case strings.IndexAny(text, "“”‘’„") == 0:
		b.faultAt(n.line, "", `YAML does not accept typographic quotes: write " or '`)
	}
}

// adopt adds a child's measures to its parent's.
func (b *builder) adopt(parent, child *node) *node {
	parent.entries += child.entries + 1
	parent.bytes += child.bytes
	parent.depth = max(parent.depth, child.depth+1)
	if !b.tooBig && (parent.entries > MaxEntries || parent.bytes > MaxSize || parent.depth > MaxDepth) {
		b.tooBig = true
		b.faultAt(parent.line, "", "with its aliases written out, this is past the limit of 1 MiB, %d entries or %d levels", MaxEntries, MaxDepth)
	}
	return child
}

// fill reads a mapping. Its own keys win over merged ones, and an earlier merge over a later.
func (b *builder) fill(n *node, values []*ast.MappingValueNode) {
	n.kind = mapping
	lines := map[string]int{}
	var merged []*node
	for _, v := range values {
		key := b.adopt(&node{}, b.build(v.Key))
		value := b.adopt(n, b.build(v.Value))
		if b.tooBig {
			return
		}
		n.bytes += key.bytes
		text := strings.TrimSpace(key.text)
		switch first, repeated := lines[text]; {
		case v.Key.IsMergeKey() && value.kind == list:
			merged = append(merged, value.items...)
		case v.Key.IsMergeKey():
			merged = append(merged, value)
		case key.kind != scalar || text == "":
			b.faultAt(key.line, "", "expected a name as the key")
		case repeated:
			b.faultAt(key.line, shown(text), "duplicate key, already set on line %d; keep one", first)
		case len(lines) == MaxKeys:
			b.tooBig = true
			b.faultAt(key.line, "", "a mapping is past the limit of %d keys", MaxKeys)
		default:
			lines[text] = key.line
			n.pairs = append(n.pairs, pair{text, key.line, value})
		}
	}
	for _, m := range merged {
		if m.kind != mapping && len(b.faults) == 0 {
			b.faultAt(n.line, "<<", "expected a mapping to merge")
		}
		for _, p := range m.pairs {
			if _, set := lines[p.key]; !set {
				lines[p.key] = p.line
				n.pairs = append(n.pairs, p)
			}
		}
	}
}
