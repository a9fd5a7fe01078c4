package native

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/outcome"
)

// binding says how to get one of the table's columns from one file.
type binding struct {
	target *field
	// chunk is the stored column to read, or -1 if there is none to read.
	chunk   int
	element *parquet.Element
	leaf    parquet.Leaf
	// defs translates definition levels. It is nil when they stay as they are.
	defs    []byte
	convert converter
	// dispute is set if the column could hold values that engines read differently.
	dispute *dispute

	// absent is set when the file lacks the column. Wherever the column's nearest stored ancestor is not null, the
	// column then has the value fill, or null if fill is nil, at the definition level fillLevel. To find those
	// places, chunk names another column under that ancestor.
	absent    bool
	fill      []byte
	fillLevel byte
	// ancestorRep is that ancestor's repetition level.
	ancestorRep byte
	// ancestors has an entry for each stored ancestor of an absent column, outermost first: the stored definition
	// level from which that struct is not null, or that list or map is not empty.
	ancestors []byte
}

// forbidden stands in defs for a null in a field that the table requires.
const forbidden = 0xFF

// verbatim reports whether the stored pages can be written as they are, without a look at their values.
func (b *binding) verbatim() bool {
	return !b.absent && b.defs == nil && b.convert == nil && b.dispute == nil
}

// A step pairs a definition level of a stored column with the level that means the same in the table's schema.
type step struct{ stored, target byte }

// constants gives a field's value in every row of a file, if it is the source of an identity partition.
type constants func(id int) (value iceberg.Literal, ok bool)

func bind(file *source, target *field, mapping []iceberg.MappedField, known constants) (b binding, err error) {
	b = binding{target: target, chunk: -1}
	steps, ancestors := make([]step, 1, 8), make([]byte, 0, 8)
	at, parent := file.root, (*field)(nil)
	m := matcher{idUse: file.ids, mapped: mapping != nil, mapping: mapping}
	for depth, f := range target.path {
		var next *node
		if next, err = m.child(at, parent, f); err != nil {
			return b, err
		}
		if next == nil {
			b.ancestors = append(b.ancestors, ancestors...)
			err = b.bindAbsent(at, depth, steps, known)
			return b, err
		}
		if next.kind != f.kind {
			return b, outcome.Refuse(outcome.CodeUnreadableColumn, "the table's column %s has the type %s, but the file nests it differently. Rewrite the file to match the table's schema", f.fullName, f.Type.Type())
		}
		steps = append(steps, step{next.def, f.def})
		if f.kind >= listKind {
			steps = append(steps, step{next.def + 1, f.def + 1})
		}
		at, parent, ancestors = next, f, append(ancestors, steps[len(steps)-1].stored)
	}
	b.chunk, b.element, b.leaf = at.chunk, at.element, leafOf(at.element, at.def, at.rep)
	b.convert = converterFor(at.element, b.leaf, target)
	b.dispute = disputeFor(&b)
	for _, s := range steps {
		if s.stored != s.target {
			b.defs = translate(steps, at.def)
			break
		}
	}
	return b, nil
}

func translate(steps []step, highest byte) []byte {
	defs := make([]byte, 256)
	for level := range defs {
		reached := 0
		for reached+1 < len(steps) && int(steps[reached+1].stored) <= level {
			reached++
		}
		defs[level] = steps[reached].target
		if level > int(highest) || reached+1 < len(steps) && steps[reached+1].target == defs[level] {
			defs[level] = forbidden
		}
	}
	return defs
}

// bindAbsent binds a column that the file lacks. The file has the first depth fields of its path, down to ancestor.
func (b *binding) bindAbsent(ancestor *node, depth int, steps []step, known constants) (err error) {
	b.absent, b.fillLevel = true, steps[len(steps)-1].target
	if value, ok := known(b.target.ID); ok && value != nil {
		b.fillLevel = b.target.def
		b.fill, err = partitionValue(value, b.target)
	} else {
		err = b.bindDefault(b.target.path[depth:], ok, known)
	}
	if depth == 0 {
		return err
	}
	donor := ancestor
	for len(donor.children) > 0 {
		donor = donor.children[0]
	}
	b.chunk, b.leaf, b.ancestorRep = donor.chunk, leafOf(donor.element, donor.def, donor.rep), b.target.path[depth].rep
	b.element = donor.element
	present := steps[len(steps)-1].stored
	b.defs = translate(steps, donor.def)
	for level := int(present); level <= int(donor.def); level++ {
		b.defs[level] = b.fillLevel
	}
	return err
}

// bindDefault goes down the missing fields for as long as each has an initial default.
func (b *binding) bindDefault(missing []*field, nullPartition bool, known constants) (err error) {
	for _, f := range missing {
		switch {
		case f.kind == structKind && holdsConstant(f.Type, known):
		case f.InitialDefault == nil || f.kind == primitiveKind && nullPartition:
			if f.Required {
				return outcome.Refuse(outcome.CodeUnreadableColumn, "the file lacks the column %s, which is required and has no default. Make the column optional, or rewrite the file with it", f.fullName)
			}
			return nil
		case f.kind == primitiveKind:
			b.fill, err = defaultValue(f)
		default:
			if inner, ok := f.InitialDefault.(map[string]any); f.kind != structKind || !ok || len(inner) > 0 {
				return outcome.Unsupported(outcome.CodeUnsupportedType, "the native engine cannot fill in column %s, because its default is a nested value", f.fullName)
			}
		}
		b.fillLevel = f.def
	}
	return err
}

func holdsConstant(t iceberg.Type, known constants) bool {
	if s, ok := t.(*iceberg.StructType); ok {
		for _, f := range s.FieldList {
			if value, _ := known(f.ID); value != nil || holdsConstant(f.Type, known) {
				return true
			}
		}
	}
	return false
}

// boundSchema lets files with the same schema share their bindings, which are slow to make for a wide table.
type boundSchema struct {
	schema  []parquet.Element
	columns []binding
}

// bindAll binds a data file to every column of the layout, and refuses one that engines read differently. It goes
// on past a column that only Spark can fill, so that such a column hides no reason to refuse the file.
func (j *job) bindAll(file *source) error {
	if last := j.bound; last != nil && slices.EqualFunc(last.schema, file.Schema, parquet.Element.Equal) {
		file.columns = last.columns
		return j.checkAgreement(file)
	}
	var unsupported error
	file.columns = make([]binding, len(j.layout.leaves))
	for i, leaf := range j.layout.leaves {
		var err error
		if file.columns[i], err = bind(file, leaf, j.mapping, j.constant); outcome.IsUnsupported(err) {
			unsupported = cmp.Or(unsupported, err)
		} else if err != nil {
			return reading(file.path(), err)
		}
	}
	if unsupported == nil {
		j.bound = &boundSchema{file.Schema, file.columns}
	}
	return cmp.Or(j.checkAgreement(file), reading(file.path(), unsupported))
}

// constant implements constants for the group's partition.
func (j *job) constant(id int) (iceberg.Literal, bool) {
	for i, f := range j.group.Spec.Fields {
		if f.SourceID() == id && f.Transform.Equals(iceberg.IdentityTransform{}) {
			return j.partition[i], true
		}
	}
	return nil, false
}

func noConstants(int) (iceberg.Literal, bool) { return nil, false }
