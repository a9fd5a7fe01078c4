package manifest

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// record builds the Avro schema of a record, field by field.
type record []string

func (r *record) required(name string, id int, avroType string) {
	*r = append(*r, fmt.Sprintf(`{"name":%q,"type":%s,"field-id":%d}`, name, avroType, id))
}

func (r *record) optional(name string, id int, avroType string) {
	*r = append(*r, fmt.Sprintf(`{"name":%q,"type":["null",%s],"default":null,"field-id":%d}`, name, avroType, id))
}

func (r record) named(name string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(r, ","))
}

const (
	typeBool   = `"boolean"`
	typeInt    = `"int"`
	typeLong   = `"long"`
	typeString = `"string"`
	typeBytes  = `"bytes"`
)

func arrayOf(id int, items string) string {
	return fmt.Sprintf(`{"type":"array","items":%s,"element-id":%d}`, items, id)
}

func mapOf(keyID int, values string) string {
	var pair record
	pair.required("key", keyID, typeInt)
	pair.required("value", keyID+1, values)
	return fmt.Sprintf(`{"type":"array","items":%s,"logicalType":"map"}`, pair.named(fmt.Sprintf("k%d_v%d", keyID, keyID+1)))
}

// entrySchema must list fields in the order in which Add and putFile write them.
func entrySchema(version int, spec *Spec) string {
	var partition, file, entry record
	isLetter := func(r rune) bool { return r <= unicode.MaxASCII && unicode.IsLetter(r) }
	names := SafeNames(spec.Fields, func(f PartitionField) string { return f.Name }, isLetter, func(r rune) bool { return '0' <= r && r <= '9' })
	for i, f := range spec.Fields {
		partition.optional(names[i], f.FieldID, strings.Replace(layoutOf(f.Type).avro, "NAME", "fixed_"+strconv.Itoa(f.FieldID), 1))
	}
	if version > 1 {
		file.required("content", idContent, typeInt)
	}
	file.required("file_path", idPath, typeString)
	file.required("file_format", idFormat, typeString)
	file.required("partition", idPartition, partition.named("r102"))
	file.required("record_count", idRecords, typeLong)
	file.required("file_size_in_bytes", idSize, typeLong)
	if version == 1 {
		file.required("block_size_in_bytes", 105, typeLong)
	}
	file.optional("column_sizes", idColumnSizes, mapOf(117, typeLong))
	file.optional("value_counts", idValueCounts, mapOf(119, typeLong))
	file.optional("null_value_counts", idNullCounts, mapOf(121, typeLong))
	file.optional("nan_value_counts", idNaNCounts, mapOf(138, typeLong))
	file.optional("lower_bounds", idLower, mapOf(126, typeBytes))
	file.optional("upper_bounds", idUpper, mapOf(129, typeBytes))
	file.optional("key_metadata", idKeyMetadata, typeBytes)
	file.optional("split_offsets", idSplitOffsets, arrayOf(133, typeLong))
	if version > 1 {
		file.optional("equality_ids", idEqualityIDs, arrayOf(136, typeInt))
	}
	file.optional("sort_order_id", idSortOrder, typeInt)
	if version > 2 {
		file.optional("first_row_id", idFirstRowID, typeLong)
	}
	if version > 1 {
		file.optional("referenced_data_file", idReferencedFile, typeString)
	}
	if version > 2 {
		file.optional("content_offset", idContentOffset, typeLong)
		file.optional("content_size_in_bytes", idContentSize, typeLong)
	}

	entry.required("status", idStatus, typeInt)
	if version == 1 {
		entry.required("snapshot_id", idSnapshot, typeLong)
	} else {
		entry.optional("snapshot_id", idSnapshot, typeLong)
		entry.optional("sequence_number", idSequence, typeLong)
		entry.optional("file_sequence_number", idFileSequence, typeLong)
	}
	entry.required("data_file", idFile, file.named("r2"))
	return entry.named("manifest_entry")
}

// listSchema must list fields in the order in which putManifest writes them.
func listSchema(version int) string {
	var summary, m record
	summary.required("contains_null", idListContainsNull, typeBool)
	summary.optional("contains_nan", idListContainsNaN, typeBool)
	summary.optional("lower_bound", idListLower, typeBytes)
	summary.optional("upper_bound", idListUpper, typeBytes)

	m.required("manifest_path", idListPath, typeString)
	m.required("manifest_length", idListLength, typeLong)
	m.required("partition_spec_id", idListSpec, typeInt)
	count := m.optional
	if version > 1 {
		count = m.required
		m.required("content", idListKind, typeInt)
		m.required("sequence_number", idListSequence, typeLong)
		m.required("min_sequence_number", idListMinSequence, typeLong)
	}
	m.required("added_snapshot_id", idListSnapshot, typeLong)
	count("added_files_count", idListAddedFiles, typeInt)
	count("existing_files_count", idListExistingFiles, typeInt)
	count("deleted_files_count", idListDeletedFiles, typeInt)
	count("added_rows_count", idListAddedRows, typeLong)
	count("existing_rows_count", idListExistingRows, typeLong)
	count("deleted_rows_count", idListDeletedRows, typeLong)
	m.optional("partitions", idListPartitions, arrayOf(508, summary.named("r508")))
	m.optional("key_metadata", idListKeyMetadata, typeBytes)
	if version > 2 {
		m.optional("first_row_id", idListFirstRowID, typeLong)
	}
	return m.named("manifest_file")
}
