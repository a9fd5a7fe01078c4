package tabletest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"

	"icetender/internal/iceberg/manifest"
)

// Row has a value for each column that is not null: a bool, an int, an int64, a float64, a string (which also
// spells dates, times and decimals), or maps and slices of those.
type Row map[string]any

// Rows are rows of Schema, of one kind, with the given ids.
func Rows(kind string, ids ...int) (rows []Row) {
	for _, id := range ids {
		rows = append(rows, Row{"id": id, "kind": kind, "note": "note " + strconv.Itoa(id)})
	}
	return rows
}

// Write stores rows as one data file for each partition, and commits nothing.
func (t *Table) Write(rows ...Row) []manifest.File {
	t.t.Helper()
	return t.partitioned(t.Load().Metadata.CurrentSchema(), rows)
}

// EqualityDeletes stores, for each partition, a file that deletes the rows equal to these in the given columns.
func (t *Table) EqualityDeletes(columns []string, rows ...Row) []manifest.File {
	t.t.Helper()
	schema, err := t.Load().Metadata.CurrentSchema().Select(true, columns...)
	t.must(err)
	files := t.partitioned(schema, rows)
	for i := range files {
		files[i].Content = manifest.EqualityDeletes
		for _, f := range schema.Fields() {
			files[i].EqualityIDs = append(files[i].EqualityIDs, f.ID)
		}
	}
	return files
}

// At is some rows of a data file, by position.
type At struct {
	File      manifest.File
	Positions []int64
}

// In is shorthand for an At.
func In(file manifest.File, positions ...int64) At { return At{file, positions} }

// PositionDeletes stores one file that deletes the rows, which are all in one partition. As in the files of
// Iceberg's Java library, its paths have bounds only if they are all the same.
func (t *Table) PositionDeletes(deleted ...At) manifest.File {
	t.t.Helper()
	var rows []Row
	for _, at := range slices.SortedFunc(slices.Values(deleted), func(a, b At) int { return cmp.Compare(a.File.Path, b.File.Path) }) {
		for _, position := range at.Positions {
			rows = append(rows, Row{"file_path": at.File.Path, "pos": position})
		}
	}
	f := t.store(iceberg.PositionalDeleteSchema, "", rows)
	f.Content, f.SpecID, f.Partition = manifest.PositionDeletes, deleted[0].File.SpecID, deleted[0].File.Partition
	if len(deleted) > 1 {
		f.Metrics = nil
	}
	return f
}

// Vectors stores one Puffin file with a deletion vector for each data file.
func (t *Table) Vectors(deleted ...At) (vectors []manifest.File) {
	t.t.Helper()
	var out bytes.Buffer
	w, err := puffin.NewWriter(&out)
	t.must(err)
	path := fmt.Sprintf("%s/data/%s.puffin", t.Load().Metadata.Location(), uuid.New())
	for _, at := range deleted {
		bitmap := dv.NewRoaringPositionBitmap()
		for _, position := range at.Positions {
			bitmap.Set(uint64(position))
		}
		data, err := dv.SerializeDV(bitmap)
		t.must(err)
		blob, err := w.AddBlob(puffin.BlobMetadataInput{
			Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{},
			Properties: map[string]string{"referenced-data-file": at.File.Path, "cardinality": fmt.Sprint(bitmap.Cardinality())},
		}, data)
		t.must(err)
		vectors = append(vectors, manifest.File{
			Content: manifest.PositionDeletes, Path: path, Format: "PUFFIN", SpecID: at.File.SpecID, Partition: at.File.Partition,
			Records: bitmap.Cardinality(), ReferencedDataFile: at.File.Path, ContentOffset: blob.Offset, ContentSize: blob.Length,
		})
	}
	t.must(w.Finish())
	t.must(t.Files.Write(t.t.Context(), path, out.Bytes()))
	for i := range vectors {
		vectors[i].Size = int64(out.Len())
	}
	return vectors
}

// partitioned stores the schema's columns of the rows under the current spec, in the order of their first rows.
func (t *Table) partitioned(schema *iceberg.Schema, rows []Row) (files []manifest.File) {
	t.t.Helper()
	current := t.Load()
	spec, err := current.Spec(current.Metadata.DefaultPartitionSpec())
	t.must(err)
	var order []manifest.Partition
	parts := map[manifest.Partition][]Row{}
	for _, row := range rows {
		values := make([]iceberg.Literal, len(spec.Fields))
		for i, f := range spec.Fields {
			column, _ := current.Metadata.CurrentSchema().FindFieldByID(f.SourceID())
			if value := t.literal(row[column.Name], column.Type); value != nil {
				values[i] = f.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: value, Valid: true}).Val
			}
		}
		p := manifest.NewPartition(values...)
		if parts[p] == nil {
			order = append(order, p)
		}
		kept := maps.Clone(row)
		maps.DeleteFunc(kept, func(column string, _ any) bool { _, ok := schema.FindFieldByName(column); return !ok })
		parts[p] = append(parts[p], kept)
	}
	for _, p := range order {
		folder := spec.Path(p)
		if folder != "" {
			folder += "/"
		}
		f := t.store(schema, folder, parts[p])
		f.SpecID, f.Partition = spec.ID, p
		files = append(files, f)
	}
	return files
}

func (t *Table) store(schema *iceberg.Schema, folder string, rows []Row) manifest.File {
	t.t.Helper()
	columns, err := table.SchemaToArrowSchema(schema, nil, true, false)
	t.must(err)
	text, err := json.Marshal(rows)
	t.must(err)
	batch, _, err := array.RecordFromJSON(arrowmemory.DefaultAllocator, columns, bytes.NewReader(text))
	t.must(err)
	defer batch.Release()
	var out bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithMaxRowGroupLength(cmp.Or(t.RowGroupRows, 1<<20)))
	w, err := pqarrow.NewFileWriter(columns, &out, properties, pqarrow.DefaultWriterProps())
	t.must(err)
	t.must(w.Write(batch))
	t.must(w.Close())
	path := fmt.Sprintf("%s/data/%s%s.parquet", t.Load().Metadata.Location(), folder, uuid.New())
	t.must(t.Files.Write(t.t.Context(), path, out.Bytes()))
	return manifest.File{Path: path, Format: "PARQUET", Records: int64(len(rows)), Size: int64(out.Len()), Metrics: t.measure(schema, rows).Pack()}
}

// measure has counts for the top-level primitive columns, and bounds for those that are integers or strings.
func (t *Table) measure(schema *iceberg.Schema, rows []Row) manifest.Stats {
	t.t.Helper()
	s := manifest.Stats{ValueCounts: map[int]int64{}, NullCounts: map[int]int64{}, Lower: map[int][]byte{}, Upper: map[int][]byte{}}
	for _, f := range schema.Fields() {
		if _, primitive := f.Type.(iceberg.PrimitiveType); !primitive {
			continue
		}
		var values []iceberg.Literal
		for _, row := range rows {
			if value := t.literal(row[f.Name], f.Type); value != nil {
				values = append(values, value)
			}
		}
		s.ValueCounts[f.ID], s.NullCounts[f.ID] = int64(len(rows)), int64(len(rows)-len(values))
		if len(values) == 0 {
			continue
		}
		order := func(a, b iceberg.Literal) int { return cmp.Compare(reflect.ValueOf(a).Int(), reflect.ValueOf(b).Int()) }
		if first := reflect.ValueOf(values[0]); first.Kind() == reflect.String {
			order = func(a, b iceberg.Literal) int { return cmp.Compare(a.String(), b.String()) }
		} else if !first.CanInt() {
			continue
		}
		var err error
		s.Lower[f.ID], err = slices.MinFunc(values, order).MarshalBinary()
		t.must(err)
		s.Upper[f.ID], err = slices.MaxFunc(values, order).MarshalBinary()
		t.must(err)
	}
	return s
}

func (t *Table) literal(value any, as iceberg.Type) iceberg.Literal {
	t.t.Helper()
	var literal iceberg.Literal
	switch v := value.(type) {
	case nil:
		return nil
	case bool:
		literal = iceberg.BoolLiteral(v)
	case int:
		literal = iceberg.Int64Literal(v)
	case int64:
		literal = iceberg.Int64Literal(v)
	case float64:
		literal = iceberg.Float64Literal(v)
	case string:
		literal = iceberg.StringLiteral(v)
	default:
		t.t.Fatalf("a row cannot hold a %T", value)
	}
	literal, err := literal.To(as)
	t.must(err)
	return literal
}
