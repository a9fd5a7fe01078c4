package native

import (
	"encoding/binary"
	"slices"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

// keyFields finds each column in the newest schema that has it, and so in its widest type.
func (r *Rewriter) keyFields(ids []int) (fields []*field, err error) {
	schemas := slices.SortedFunc(slices.Values(r.table.History), func(a, b *iceberg.Schema) int { return b.ID - a.ID })
	schemas = slices.Insert(schemas, 0, r.table.Schema)
	for _, id := range ids {
		var path []iceberg.NestedField
		for i := 0; i < len(schemas) && path == nil; i++ {
			path = only(schemas[i].Fields(), id)
		}
		if path == nil {
			return nil, outcome.Refuse(outcome.CodeUnreadableColumn, "this equality delete file uses the field id %d, but none of the table's schemas has a primitive column with that id outside a list or map. Restore the schema that had it", id)
		}
		l, err := newLayout(path)
		if err != nil {
			return nil, err
		}
		r.numbers.restore(l)
		fields = append(fields, l.leaves[0])
	}
	if len(fields) == 0 {
		return nil, outcome.Refuse(outcome.CodeUnreadableColumn, "the manifest entry of this equality delete file has no equality_ids, so there is no way to tell which rows it deletes")
	}
	return fields, nil
}

// only cuts fields down to one primitive and the structs around it, all optional. It is nil if there is none.
func only(fields []iceberg.NestedField, id int) []iceberg.NestedField {
	for _, f := range fields {
		f.Required = false
		if _, primitive := f.Type.(iceberg.PrimitiveType); primitive && f.ID == id {
			return []iceberg.NestedField{f}
		}
		if s, ok := f.Type.(*iceberg.StructType); ok {
			if inner := only(s.FieldList, id); inner != nil {
				f.Type = &iceberg.StructType{FieldList: inner}
				return []iceberg.NestedField{f}
			}
		}
	}
	return nil
}

// bindKeys binds the key columns of a data file or an equality delete file, which is in the job's partition.
func (j *job) bindKeys(file *source, fields []*field) error {
	file.columns = make([]binding, len(fields))
	for i, f := range fields {
		b, err := bind(file, f, j.mapping, j.constant)
		if _, constant := j.constant(f.ID); err == nil && b.absent && !constant && file.entry.Content != manifest.Data {
			err = outcome.Refuse(outcome.CodeUnreadableColumn, "the manifest says that this equality delete file uses the column %s, but the file lacks that column", f.fullName)
		}
		if file.columns[i] = b; err == nil && file.entry.Content == manifest.Data {
			err = j.checkColumn(file, &file.columns[i])
		}
		if err != nil {
			return reading(file.path(), err)
		}
	}
	return nil
}

// keyReader spells each row's key so that two are equal only if all their columns are, nulls included. As in Java, every
// NaN is the same key.
type keyReader struct {
	cursors     []*cursor
	key, depths []byte
	// metNaN is about the last segment.
	metNaN bool
}

// unknownDepth equals the depth of no null in a delete file.
const unknownDepth = maxDepth + 2

// each visits a segment's rows. Engines differ on a key that is null inside a struct: some take all such nulls for one,
// but Iceberg's Java library tells a null struct from a struct that holds a null. So such a key has a second spelling,
// nested, which is otherwise nil.
func (k *keyReader) each(j *job, t *task, s segment, visit func(row uint32, key, nested []byte) error) error {
	k.metNaN = false
	for i := range s.columns {
		if i == len(k.cursors) {
			k.cursors = append(k.cursors, &cursor{})
		}
		k.cursors[i].reader.Grow = t.grow
		k.cursors[i].reset(s, &s.columns[i])
		defer k.cursors[i].forget()
	}
	for row := range s.rows() {
		k.key, k.depths = k.key[:0], k.depths[:0]
		for _, c := range k.cursors[:len(s.columns)] {
			value, present, err := c.advance()
			switch target := c.binding.target; {
			case err != nil:
				return err
			case present && target.leaf.IsNaN(value):
				k.key, k.metNaN = append(k.key, 1), true
			case present:
				k.key = append(binary.AppendUvarint(k.key, uint64(len(value)+2)), value...)
			case len(target.path) > 1:
				k.key, k.depths = append(k.key, 0), append(k.depths, nullDepth(j, c))
			default:
				k.key = append(k.key, 0)
			}
		}
		key, nested := k.key, []byte(nil)
		if len(k.depths) > 0 {
			k.key = append(k.key, k.depths...)
			nested = k.key
		}
		if err := visit(uint32(s.first+row), key, nested); err != nil {
			return err
		}
	}
	return nil
}

// nullDepth says, for a cursor that has just met a null, how many of the structs around it are not null. It is
// unknownDepth where Java does not read the column from a data file, and its answer depends on what else a query reads.
func nullDepth(j *job, c *cursor) byte {
	if _, constant := j.constant(c.binding.target.ID); c.segment.entry.Content == manifest.Data && (constant || len(c.binding.ancestors) > 0) {
		return unknownDepth
	}
	return c.page.Def[c.entry-1]
}
