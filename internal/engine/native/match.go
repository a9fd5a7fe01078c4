package native

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icetender/internal/outcome"
)

// A file's columns are matched to the table's by their field ids, or by a name mapping where they have none.
// Engines choose between the two for a file as a whole, and differently: Iceberg's Java library goes by ids if any
// field has one, and PyIceberg only if every field has.

func nameMapping(properties map[string]string) (mapping iceberg.NameMapping, err error) {
	const key = "schema.name-mapping.default"
	if text := properties[key]; text != "" {
		if err := json.Unmarshal([]byte(text), &mapping); err != nil {
			return nil, outcome.Refuse(outcome.CodeBadTableProperty, "the table property %s is not a valid name mapping (%v). Correct it or remove it", key, err)
		}
	}
	return mapping, nil
}

// idUse says whether a file has fields with ids, and whether it has fields without.
type idUse struct{ with, without bool }

// id is the node's field id. Some writers put -1 for none.
func (n *node) id() (int, bool) {
	id, has := n.element.FieldID.Get()
	return int(id), has && id >= 0
}

func (n *node) idUse() (use idUse) {
	for _, child := range n.children {
		_, has := child.id()
		below := child.idUse()
		use = idUse{use.with || has || below.with, use.without || !has || below.without}
	}
	return use
}

// matcher finds a file's columns, one level of nesting at a time.
type matcher struct {
	idUse
	// mapped is set if the table has a name mapping. mapping is its part for the level that has been reached.
	mapped  bool
	mapping []iceberg.MappedField
}

// child finds the stored node of one of parent's fields, or nil, and goes down to that field's level.
func (m *matcher) child(n *node, parent, f *field) (*node, error) {
	var entry iceberg.MappedField
	level := m.mapping
	if i := slices.IndexFunc(level, func(e iceberg.MappedField) bool { return e.FieldID != nil && *e.FieldID == f.ID }); i >= 0 {
		entry = level[i]
	}
	if m.mapping = entry.Fields; n.kind >= listKind {
		return m.item(n, parent, f, entry)
	}
	byID, twiceID := unique(n.children, func(child *node) bool { id, has := child.id(); return has && id == f.ID })
	if !twiceID && (!m.without || iceberg.IsMetadataColumn(f.ID)) {
		return byID, nil
	}
	byName, twiceNamed := unique(n.children, func(child *node) bool { return slices.Contains(entry.Names, child.element.Name) })
	switch {
	case twiceID || twiceNamed:
		return nil, disagreement("two of the file's columns match the table's column %s, and engines differ on which one they read", f.fullName)
	case m.with && m.mapped && byID != byName:
		return nil, disagreement("only some of the file's columns have field ids, and the ids and schema.name-mapping.default disagree on which column is %s. Some engines follow the ids and others the mapping", f.fullName)
	case byID != nil:
		return byID, nil
	case byName != nil:
		return byName, nil
	}
	// A rewrite would make permanent the nulls that some engines see for such a column.
	for _, child := range n.children {
		name := child.element.Name
		like := func(other string) bool { return strings.EqualFold(name, other) }
		taken := slices.ContainsFunc(level, func(e iceberg.MappedField) bool { return slices.Contains(e.Names, name) })
		if _, has := child.id(); !has && (level == nil || !taken && (like(f.Name) || slices.ContainsFunc(entry.Names, like))) {
			return nil, outcome.Refuse(outcome.CodeUnreadableColumn, "the file's column %q has no field id, and schema.name-mapping.default does not say whether it is the table's column %s. Add it to that table property", name, f.fullName)
		}
	}
	return nil, nil
}

// item is a list's element, or a map's key or value. Most engines find those by their place, but Java by their ids.
func (m *matcher) item(n *node, parent, f *field, entry iceberg.MappedField) (*node, error) {
	at := 0
	if t, ok := parent.Type.(*iceberg.MapType); ok && f.ID == t.ValueID {
		at = 1
	}
	if at >= len(n.children) {
		return nil, nil
	}
	child := n.children[at]
	// What is nested further is found by the ids of its own fields.
	if id, has := child.id(); f.kind == primitiveKind && (m.with && (!has || id != f.ID) || !m.with && !slices.Contains(entry.Names, f.Name)) {
		return nil, disagreement("neither a field id nor schema.name-mapping.default identifies the column %s in the file, so some engines read its values and others read nulls", f.fullName)
	}
	return child, nil
}

// unique returns the first node that is wanted, and reports whether there is a second.
func unique(nodes []*node, wanted func(*node) bool) (found *node, twice bool) {
	for _, n := range nodes {
		if !wanted(n) {
			continue
		}
		if found != nil {
			return found, true
		}
		found = n
	}
	return found, false
}
