package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro/ocf"
)

// The fuzzers hold our Avro reader against twmb/avro: a file gives the same values in both, or an error in one.

var fuzzedSpec = &Spec{schema: json.RawMessage("{}"), Fields: []PartitionField{
	{iceberg.PartitionField{FieldID: 1000, Name: "b", SourceIDs: []int{1}, Transform: iceberg.IdentityTransform{}}, iceberg.PrimitiveTypes.Bool},
	{iceberg.PartitionField{FieldID: 1001, Name: "l", SourceIDs: []int{2}, Transform: iceberg.IdentityTransform{}}, iceberg.PrimitiveTypes.Int64},
	{iceberg.PartitionField{FieldID: 1002, Name: "f", SourceIDs: []int{3}, Transform: iceberg.IdentityTransform{}}, iceberg.PrimitiveTypes.Float32},
	{iceberg.PartitionField{FieldID: 1003, Name: "s", SourceIDs: []int{4}, Transform: iceberg.IdentityTransform{}}, iceberg.PrimitiveTypes.String},
}}

// seedFiles are a manifest and its list.
func seedFiles(f *testing.F, version int) (entries, list []byte) {
	w, err := NewWriter(version, fuzzedSpec, DataManifests, math.MaxInt64, 1<<20)
	stats := Stats{ColumnSizes: map[int]int64{1: 9}, NullCounts: map[int]int64{1: 0, 2: 1 << 40}, Lower: map[int][]byte{4: []byte("a")}, Upper: map[int][]byte{4: {0xFF}}}
	full := NewPartition(iceberg.BoolLiteral(true), iceberg.Int64Literal(math.MinInt64), iceberg.Float32Literal(-1.5), iceberg.StringLiteral("é"))
	err = errors.Join(err, w.Add(Existing, &Entry{SnapshotID: 7, Sequence: 3, FileSequence: 4, File: File{
		Path: "s3://b/1", Format: "PARQUET", Partition: full, Records: 3, Size: 1 << 40, Metrics: stats.Pack(), KeyMetadata: "k",
		SplitOffsets: []int64{4, 1 << 33}, EqualityIDs: []int{1}, SortOrderID: new(1), FirstRowID: new(int64(9)), ReferencedDataFile: "r",
	}}), w.Add(Added, &Entry{Sequence: Inherit, File: File{Path: "2", Format: "ORC", Partition: NewPartition(nil, nil, nil, nil)}}))
	if err != nil {
		f.Fatal(err)
	}
	entries, m := w.Finish("s3://b/m.avro")
	list, _ = WriteList(ListHeader{Version: version, SnapshotID: 1, Sequence: 5}, []Manifest{m, {Path: "bare", KeyMetadata: "k"}})
	return entries, list
}

// uncompressed is a container of one block, so that a mutation reaches the records.
func uncompressed(schema string, count uint8, block []byte) []byte {
	sync := make([]byte, syncSize)
	header := append(putBytes(putBytes(putLong([]byte(magic), 1), "avro.schema"), schema), 0)
	return slices.Concat(header, sync, putBytes(putLong(nil, int(count)), block), sync)
}

func blockOf(f *testing.F, file []byte) (block []byte) {
	c, err := openContainer(file)
	if err == nil {
		err = c.records(func(r *cursor) error { block, r.at = bytes.Clone(r.data), len(r.data); return nil })
	}
	if err != nil {
		f.Fatal(err)
	}
	return block
}

func theirRecords(data []byte) (records []map[string]any, err error) {
	reader, err := ocf.NewReader(bytes.NewReader(data), ocf.WithMaxDecompressedBlockBytes(1<<20))
	for err == nil && len(records) < 1<<12 {
		var record map[string]any
		if err = reader.Decode(&record); err == nil {
			records = append(records, record)
		} else if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file that ends too soon.
			return records, nil
		}
	}
	return nil, errors.Join(err, errCorrupt)
}

// number reads an int or a long. A null gives otherwise.
func number(v any, otherwise int64) int64 {
	if v == nil {
		return otherwise
	}
	return reflect.ValueOf(v).Int()
}

func optionalNumber[T int | int64](v any) *T {
	if v == nil {
		return nil
	}
	return new(T(number(v, 0)))
}

func as[T any](v any) T { typed, _ := v.(T); return typed }

func numbers[T int | int64](v any) (list []T) {
	for _, item := range as[[]any](v) {
		list = append(list, T(number(item, 0)))
	}
	return list
}

func pairsOf[V any](v any) map[int]V {
	found := map[int]V{}
	for _, pair := range as[[]any](v) {
		found[int(number(as[map[string]any](pair)["key"], 0))] = as[V](as[map[string]any](pair)["value"])
	}
	return found
}

func theirEntry(record map[string]any) *Entry {
	file, values := as[map[string]any](record["data_file"]), make([]iceberg.Literal, 4)
	for name, v := range as[map[string]any](file["partition"]) {
		switch at := strings.Index("blfs", name); v := v.(type) {
		case bool:
			values[at] = iceberg.BoolLiteral(v)
		case int64:
			values[at] = iceberg.Int64Literal(v)
		case float32:
			values[at] = iceberg.Float32Literal(v)
		case string:
			values[at] = iceberg.StringLiteral(v)
		}
	}
	stats := Stats{
		pairsOf[int64](file["column_sizes"]), pairsOf[int64](file["value_counts"]), pairsOf[int64](file["null_value_counts"]),
		pairsOf[int64](file["nan_value_counts"]), pairsOf[[]byte](file["lower_bounds"]), pairsOf[[]byte](file["upper_bounds"]),
	}
	return &Entry{
		Status: Status(number(record["status"], 0)), SnapshotID: number(record["snapshot_id"], 0),
		Sequence: number(record["sequence_number"], Inherit), FileSequence: number(record["file_sequence_number"], Inherit),
		File: File{
			Content: Content(number(file["content"], 0)), Path: as[string](file["file_path"]), Format: strings.ToUpper(as[string](file["file_format"])),
			Partition: NewPartition(values...), Records: number(file["record_count"], 0), Size: number(file["file_size_in_bytes"], 0),
			Metrics: stats.Pack(), KeyMetadata: string(as[[]byte](file["key_metadata"])), SplitOffsets: numbers[int64](file["split_offsets"]),
			EqualityIDs: numbers[int](file["equality_ids"]), SortOrderID: optionalNumber[int](file["sort_order_id"]),
			FirstRowID: optionalNumber[int64](file["first_row_id"]), ReferencedDataFile: as[string](file["referenced_data_file"]),
			ContentOffset: number(file["content_offset"], 0), ContentSize: number(file["content_size_in_bytes"], 0),
		},
	}
}

func FuzzManifest(f *testing.F) {
	for version := 1; version <= 3; version++ {
		entries, _ := seedFiles(f, version)
		f.Add(uint8(version-1), uint8(2), blockOf(f, entries))
	}
	f.Fuzz(func(t *testing.T, version, count uint8, block []byte) {
		data := uncompressed(entrySchema(1+int(version%3), fuzzedSpec), count, block)
		records, err := theirRecords(data)
		var want, got []*Entry
		var wantPaths, gotPaths []string
		for _, record := range records {
			e := theirEntry(record)
			if want = append(want, e); e.Status != Deleted {
				wantPaths = append(wantPaths, fmt.Sprint(e.Content, e.Path, e.Size))
			}
		}
		walked := WalkPaths(data, Unlisted(DataManifests), func(c Content, path []byte, size int64) {
			gotPaths = append(gotPaths, fmt.Sprint(c, string(path), size))
		})
		if err == nil && walked == nil && !slices.Equal(gotPaths, wantPaths) {
			t.Fatalf("we walk %q, and twmb/avro %q", gotPaths, wantPaths)
		}
		// Format 1 has no sequence numbers, and in the others an added entry may leave them to its list.
		m := Unlisted(DataManifests)
		m.Sequence = int64(version % 3)
		for _, e := range want {
			for _, sequence := range []*int64{&e.Sequence, &e.FileSequence} {
				if *sequence == Inherit && (e.Status == Added || m.Sequence == 0) {
					*sequence = m.Sequence
				}
			}
		}
		read := Read(data, m, fuzzedSpec, func(e *Entry) { e.Metrics, got = e.Metrics.Decode().Pack(), append(got, e) })
		if err == nil && read == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("we read %s, and twmb/avro %s", spell(got), spell(want))
		}
	})
}

func spell(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func theirManifest(r map[string]any) Manifest {
	m := Manifest{
		Path: as[string](r["manifest_path"]), Length: number(r["manifest_length"], 0), SpecID: int(number(r["partition_spec_id"], 0)),
		Kind: Kind(number(r["content"], 0)), Sequence: number(r["sequence_number"], 0), MinSequence: number(r["min_sequence_number"], 0),
		SnapshotID: number(r["added_snapshot_id"], 0), KeyMetadata: string(as[[]byte](r["key_metadata"])), FirstRowID: optionalNumber[int64](r["first_row_id"]),
	}
	for status, name := range []string{"existing", "added", "deleted"} {
		m.Files[status], m.Rows[status] = number(r[name+"_files_count"], Unknown), number(r[name+"_rows_count"], Unknown)
	}
	if r["partitions"] != nil {
		m.Partitions = []Summary{}
	}
	for _, item := range as[[]any](r["partitions"]) {
		fields := as[map[string]any](item)
		s := Summary{ContainsNull: as[bool](fields["contains_null"]), Lower: as[[]byte](fields["lower_bound"]), Upper: as[[]byte](fields["upper_bound"])}
		if nan, ok := fields["contains_nan"].(bool); ok {
			s.ContainsNaN = &nan
		}
		m.Partitions = append(m.Partitions, s)
	}
	return m
}

func FuzzManifestList(f *testing.F) {
	for version := 1; version <= 3; version++ {
		_, list := seedFiles(f, version)
		f.Add(uint8(version-1), uint8(2), blockOf(f, list))
	}
	f.Fuzz(func(t *testing.T, version, count uint8, block []byte) {
		data := uncompressed(listSchema(1+int(version%3)), count, block)
		got, ours := ReadList(data)
		records, theirs := theirRecords(data)
		var want []Manifest
		for _, record := range records {
			want = append(want, theirManifest(record))
		}
		if ours == nil && theirs == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("we read %s, and twmb/avro %s", spell(got), spell(want))
		}
	})
}

// FuzzContainer mutates headers, schemas and compressed blocks, where only the number of records can be compared.
func FuzzContainer(f *testing.F) {
	entries, list := seedFiles(f, 3)
	for _, seed := range [][]byte{entries, list, uncompressed(listSchema(3), 2, blockOf(f, list))} {
		if records, err := theirRecords(seed); err != nil || len(records) != 2 {
			f.Fatalf("twmb/avro reads %d records of a seed: %v", len(records), err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := ReadList(data)
		count := len(list)
		if err != nil {
			count = 0
			err = Read(data, Unlisted(DataManifests), fuzzedSpec, func(*Entry) { count++ })
		}
		if err != nil {
			return
		}
		if records, err := theirRecords(data); err == nil && len(records) != count {
			t.Fatalf("we read %d records, and twmb/avro %d", count, len(records))
		}
	})
}
