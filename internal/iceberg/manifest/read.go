package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Read calls yield with each entry of the manifest m, whose bytes are data, deleted entries too.
// The entries are the caller's to keep.
func Read(data []byte, m *Manifest, spec *Spec, yield func(*Entry)) error {
	f, err := openContainer(data)
	if err != nil {
		return err
	}
	if err := require(f.schema, idStatus, idFile); err != nil {
		return err
	}
	r := reader{manifest: m, spec: spec, values: make([]value, len(spec.Fields))}
	if m.FirstRowID != nil {
		r.nextRowID = *m.FirstRowID
	}
	var count, live int64
	err = f.records(func(c *cursor) error {
		e := r.entry(c, f.schema)
		if c.bad {
			return errCorrupt
		}
		if err := r.inherit(e); err != nil {
			return err
		}
		if count++; e.Status != Deleted {
			live++
		}
		yield(e)
		return nil
	})
	if err != nil {
		return err
	}
	return m.checkWhole(len(data), count, live)
}

// SpecID reads the partition spec's id from a manifest's header.
func SpecID(data []byte) (int, error) {
	f, err := openContainer(data)
	if err != nil || f.specID == nil {
		return 0, err
	}
	return strconv.Atoi(string(f.specID))
}

// TableSchema is the JSON of the table's schema in a manifest's header, or nil.
func TableSchema(data []byte) []byte {
	f, err := openContainer(data)
	if err != nil {
		return nil
	}
	return f.tableSchema
}

func require(record *node, ids ...int) error {
	for _, id := range ids {
		if !slices.ContainsFunc(record.fields, func(f field) bool { return f.id == id }) {
			return fmt.Errorf("its Avro schema has no field with the id %d", id)
		}
	}
	return nil
}

type reader struct {
	manifest  *Manifest
	spec      *Spec
	nextRowID int64
	// places has, for each field of the partition record, its place in the spec, or -1.
	places []int
	values []value
	packed []byte
	// last is the previous entry's partition. Consecutive entries of one partition share its memory.
	last Partition
}

func (r *reader) entry(c *cursor, record *node) *Entry {
	e := &Entry{SnapshotID: r.manifest.SnapshotID, Sequence: Inherit, FileSequence: Inherit, Manifest: r.manifest.Path}
	for _, f := range record.fields {
		n := c.resolve(f.node)
		if n == nil {
			continue
		}
		switch f.id {
		case idStatus:
			e.Status = Status(c.codeOf(n, int64(Deleted)))
		case idSnapshot:
			e.SnapshotID = c.longOf(n)
		case idSequence:
			e.Sequence = c.longOf(n)
		case idFileSequence:
			e.FileSequence = c.longOf(n)
		case idFile:
			r.file(c, n, &e.File)
		default:
			c.skip(n)
		}
	}
	return e
}

func (r *reader) file(c *cursor, record *node, file *File) {
	c.is(record, avroRecord)
	file.SpecID = r.spec.ID
	var metrics [len(metricIDs)][]byte
	for _, f := range record.fields {
		n := c.resolve(f.node)
		if n == nil {
			continue
		}
		switch f.id {
		case idContent:
			file.Content = Content(c.codeOf(n, int64(EqualityDeletes)))
		case idPath:
			file.Path = string(c.bytesOf(n))
		case idFormat:
			file.Format = "PARQUET"
			if format := c.bytesOf(n); string(format) != file.Format {
				file.Format = strings.ToUpper(string(format))
			}
		case idPartition:
			file.Partition = r.partition(c, n)
		case idRecords:
			file.Records = c.longOf(n)
		case idSize:
			file.Size = c.longOf(n)
		case idColumnSizes, idValueCounts, idNullCounts, idNaNCounts:
			metrics[slices.Index(metricIDs[:countMetrics], f.id)] = c.metric(n, avroLong)
		case idLower, idUpper:
			metrics[slices.Index(metricIDs[:], f.id)] = c.metric(n, avroBytes)
		case idKeyMetadata:
			file.KeyMetadata = string(c.bytesOf(n))
		case idSplitOffsets:
			file.SplitOffsets = longs[int64](c, n)
		case idEqualityIDs:
			file.EqualityIDs = longs[int](c, n)
		case idSortOrder:
			file.SortOrderID = new(int(c.longOf(n)))
		case idFirstRowID:
			file.FirstRowID = new(c.longOf(n))
		case idReferencedFile:
			file.ReferencedDataFile = string(c.bytesOf(n))
		case idContentOffset:
			file.ContentOffset = c.longOf(n)
		case idContentSize:
			file.ContentSize = c.longOf(n)
		default:
			c.skip(n)
		}
	}
	file.Metrics = joinMetrics(&metrics)
}

func (r *reader) partition(c *cursor, record *node) Partition {
	if r.places == nil {
		r.places = r.spec.places(record)
	}
	if !c.is(record, avroRecord) || len(r.places) != len(record.fields) {
		c.fail()
		return ""
	}
	for i, f := range record.fields {
		if v := c.partitionValue(f.node); r.places[i] >= 0 {
			r.values[r.places[i]] = v
		}
	}
	r.packed = r.packed[:0]
	for _, v := range r.values {
		r.packed = v.appendTo(r.packed)
	}
	if string(r.packed) != string(r.last) {
		r.last = Partition(r.packed)
	}
	return r.last
}

// places matches a partition record's fields to the spec's by id. Format 1 did not track those ids,
// so where they do not match and the counts do, the order decides.
func (s *Spec) places(record *node) []int {
	places := make([]int, len(record.fields))
	for i, f := range record.fields {
		places[i] = slices.IndexFunc(s.Fields, func(p PartitionField) bool { return p.FieldID == f.id })
	}
	if len(places) == len(s.Fields) && slices.Contains(places, -1) {
		for i := range places {
			places[i] = i
		}
	}
	return places
}

func (r *reader) inherit(e *Entry) error {
	m := r.manifest
	switch {
	case e.Path == "":
		return errors.New("an entry names no file")
	case (e.Content == Data) != (m.Kind == DataManifests):
		return fmt.Errorf("it mixes data and delete files, at %s", e.Path)
	}
	if e.Status == Added || m.Sequence == 0 {
		if e.Sequence == Inherit {
			e.Sequence = m.Sequence
		}
		if e.FileSequence == Inherit {
			e.FileSequence = m.Sequence
		}
	}
	if e.Status == Deleted {
		return nil
	}
	if e.Sequence == Inherit {
		return fmt.Errorf("%s has no sequence number, so it is not known which deletes apply", e.Path)
	}
	if m.FirstRowID != nil && e.FirstRowID == nil && e.Content == Data {
		e.FirstRowID = new(r.nextRowID)
		r.nextRowID += e.Records
	}
	return nil
}
