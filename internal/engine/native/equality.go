package native

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

// keySet holds the deleted keys of one list of columns.
type keySet struct {
	fields []*field
	files  []*manifest.Entry
	keys   parquet.Set
	// newest is, for each key, the highest sequence number at which it was deleted.
	newest []int64
}

// equality applies a group's equality deletes. If the keys fit in keyBytes, they are read once. Otherwise they are
// read again for each piece, in batches of that size, so that memory stays bounded however many there are.
type equality struct {
	job  *job
	sets []*keySet
	// newest is the highest sequence number of all.
	newest int64

	mu sync.Mutex
	// loaded is set once the sets hold every key, after which they do not change.
	loaded bool
}

func (j *job) newEquality() (*equality, error) {
	e := &equality{job: j}
	byColumns := map[string]*keySet{}
	for _, input := range j.group.Deletes {
		if input.Content != manifest.EqualityDeletes {
			continue
		}
		ids := slices.Sorted(slices.Values(input.EqualityIDs))
		set := byColumns[fmt.Sprint(ids)]
		if set == nil {
			fields, err := j.keyFields(ids)
			if err != nil {
				return nil, reading(input.Path, err)
			}
			set = &keySet{fields: fields}
			byColumns[fmt.Sprint(ids)], e.sets = set, append(e.sets, set)
		}
		set.files, e.newest = append(set.files, input), max(e.newest, input.Sequence)
	}
	return e, nil
}

// keyFields finds each column in the newest schema that has it, and so in its widest type.
func (j *job) keyFields(ids []int) (fields []*field, err error) {
	schemas := slices.SortedFunc(slices.Values(j.table.History), func(a, b *iceberg.Schema) int { return b.ID - a.ID })
	schemas = slices.Insert(schemas, 0, j.table.Schema)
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
		j.numbers.restore(l)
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

func (e *equality) mark(ctx context.Context, segments []segment) error {
	if !slices.ContainsFunc(segments, func(s segment) bool { return s.entry.Sequence < e.newest }) {
		return nil
	}
	e.mu.Lock()
	if e.loaded {
		e.mu.Unlock()
		return e.probe(ctx, segments)
	}
	defer e.mu.Unlock()
	batches := 0
	err := e.load(ctx, func() error {
		batches++
		return e.probe(ctx, segments)
	})
	e.loaded = err == nil && batches == 1
	return err
}

// load reads every key, and calls full whenever the sets reach the limit, and at the end.
func (e *equality) load(ctx context.Context, full func() error) error {
	size := 0
	empty := func() {
		size = 0
		for _, set := range e.sets {
			set.keys, set.newest = parquet.Set{}, nil
			set.keys.Reset(0)
		}
	}
	empty()
	var keys keyReader
	for _, set := range e.sets {
		for file, err := range prefetch(ctx, e.job.table.Files, set.files) {
			if err != nil {
				return err
			}
			for _, segment := range file.segments() {
				err := keys.each(e.job, segment, set.fields, func(_ int64, key []byte) error {
					size += set.add(key, file.entry.Sequence)
					if size < e.job.writing.keyBytes {
						return nil
					}
					defer empty()
					return full()
				})
				if err != nil {
					return err
				}
			}
			file.release()
		}
	}
	return full()
}

// add returns by how many bytes the set grew.
func (s *keySet) add(key []byte, sequence int64) int {
	before := s.keys.Size()
	n := int(s.keys.Insert(key))
	if n < len(s.newest) {
		s.newest[n] = max(s.newest[n], sequence)
		return 0
	}
	s.newest = append(s.newest, sequence)
	return s.keys.Size() - before + 8
}

func (e *equality) probe(ctx context.Context, segments []segment) error {
	var keys keyReader
	for i := range segments {
		s := &segments[i]
		for _, set := range e.sets {
			if len(set.newest) == 0 || s.entry.Sequence >= e.newest {
				continue
			}
			err := keys.each(e.job, *s, set.fields, func(row int64, key []byte) error {
				if n := set.keys.Find(key); n >= 0 && set.newest[n] > s.entry.Sequence {
					s.drop(row)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// keyColumns reads the key columns of a segment, a row at a time.
type keyColumns struct {
	cursors []*cursor
	// inferred marks the key columns of a data file that Java does not read from it: those that the file lacks
	// inside a struct that it has, and those whose value comes from the partition.
	inferred []bool
}

func (k *keyColumns) open(j *job, s segment, fields []*field) error {
	k.inferred = k.inferred[:0]
	for i, f := range fields {
		b, err := bind(s.source, f, j.mapping, j.constant)
		_, constant := j.constant(f.ID)
		k.inferred = append(k.inferred, s.entry.Content == manifest.Data && (constant || len(b.ancestors) > 0))
		if err == nil && b.absent && !constant && s.entry.Content != manifest.Data {
			err = outcome.Refuse(outcome.CodeUnreadableColumn, "the manifest says that this equality delete file uses the column %s, but the file lacks that column", f.fullName)
		}
		if err != nil {
			return reading(s.path(), err)
		}
		if i == len(k.cursors) {
			k.cursors = append(k.cursors, &cursor{})
		}
		k.cursors[i].reset(s, &b)
	}
	return nil
}

// next is the next value of one column, and whether there is one. As in Java, every NaN is the same key.
func (k *keyColumns) next(column int) ([]byte, bool, error) {
	c := k.cursors[column]
	value, present, err := c.advance()
	if present && c.binding.target.leaf.IsNaN(value) {
		value = []byte("NaN")
	}
	return value, present, err
}

// nullDepth says, for a column in which next has just met a null, how many of the structs around it are not null.
// It is unknownDepth where Java's answer depends on which other columns a query reads.
func (k *keyColumns) nullDepth(column int) byte {
	c := k.cursors[column]
	if k.inferred[column] && len(c.binding.target.path) > 1 {
		return unknownDepth
	}
	return c.page.Def[c.entry-1]
}

// unknownDepth equals the depth of no null in a delete file.
const unknownDepth = maxDepth + 2

// keyReader encodes each row's key so that two are equal only if all their columns are, nulls included.
type keyReader struct {
	keyColumns
	key []byte
}

func (k *keyReader) each(j *job, s segment, fields []*field, visit func(row int64, key []byte) error) error {
	if err := k.open(j, s, fields); err != nil {
		return err
	}
	for row := range s.rows() {
		k.key = k.key[:0]
		for i := range fields {
			value, ok, err := k.next(i)
			if err != nil {
				return err
			}
			if ok {
				k.key = append(binary.AppendUvarint(k.key, uint64(len(value)+1)), value...)
			} else {
				k.key = append(k.key, 0)
			}
		}
		if err := visit(row, k.key); err != nil {
			return err
		}
	}
	return nil
}
