package native

import (
	"errors"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
)

// node is a field as one file stores it. Every legacy spelling of a list or a map has the same shape here.
type node struct {
	element  *parquet.Element
	kind     kind
	def, rep byte
	// chunk is the index of the first column at or below the node.
	chunk    int
	children []*node
}

var errSchema = errors.New("the file's schema is damaged")

// storedSchema reads a file's schema, and lists its columns' types.
func storedSchema(elements []parquet.Element) (*node, []format.Type, error) {
	p := schemaParser{elements: elements}
	root, err := p.parse(0, 0, 0)
	if err != nil {
		return nil, nil, err
	}
	for i, child := range root.children {
		root.children[i] = normalize(child, false)
	}
	return root, p.types, nil
}

type schemaParser struct {
	elements []parquet.Element
	types    []format.Type
}

func (p *schemaParser) parse(depth int, def, rep byte) (*node, error) {
	if len(p.elements) == 0 || depth > 2*maxDepth {
		return nil, errSchema
	}
	e := &p.elements[0]
	p.elements = p.elements[1:]
	if depth > 0 && (!e.Repetition.Valid || e.Repetition.V < format.Required || e.Repetition.V > format.Repeated) {
		return nil, errSchema
	}
	if depth > 0 && e.Repetition.V != format.Required {
		def++
	}
	if depth > 0 && e.Repetition.V == format.Repeated {
		rep++
	}
	n := &node{element: e, def: def, rep: rep, chunk: len(p.types)}
	if e.Children.V <= 0 {
		if !e.Type.Valid || e.Type.V == format.FixedLenByteArray && e.Length.V <= 0 {
			return nil, errSchema
		}
		p.types = append(p.types, e.Type.V)
		return n, nil
	}
	n.kind = structKind
	for range e.Children.V {
		child, err := p.parse(depth+1, def, rep)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
	}
	return n, nil
}

// normalize follows the backward-compatibility rules of Parquet's logical types.
// inList says that a repeated n is already known to be a list's element.
func normalize(n *node, inList bool) *node {
	e := n.element
	if e.Repetition.V == format.Repeated && !inList {
		return &node{element: e, kind: listKind, def: n.def - 1, rep: n.rep - 1, chunk: n.chunk, children: []*node{normalize(n, true)}}
	}
	if len(n.children) == 1 && n.children[0].element.Repetition.V == format.Repeated {
		_, isList := e.Logical.Value.(*format.ListType)
		_, isMap := e.Logical.Value.(*format.MapType)
		converted, annotated := e.Converted.Get()
		switch inner := n.children[0]; {
		case isList || annotated && converted == deprecated.List:
			n.kind = listKind
			name := inner.element.Name
			if len(inner.children) != 1 || name == "array" || name == e.Name+"_tuple" || inner.children[0].element.Repetition.V == format.Repeated {
				n.children[0] = normalize(inner, true)
				return n
			}
			n.children = inner.children
		case isMap || annotated && (converted == deprecated.Map || converted == deprecated.MapKeyValue):
			n.kind, n.children = mapKind, inner.children
		}
	}
	for i, child := range n.children {
		n.children[i] = normalize(child, false)
	}
	return n
}
