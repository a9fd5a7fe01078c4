package manifest

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/apache/iceberg-go"

	"icetender/internal/model/units"
)

// Writer builds one manifest in memory.
type Writer struct {
	version  int
	spec     *Spec
	layouts  []layout
	out      *builder
	header   int64
	manifest Manifest
	ranges   []valueRange
	// last is the partition of the entry before, and encoded its Avro form.
	last    Partition
	encoded []byte
}

// NewWriter starts a manifest that the given snapshot adds. Its Size moves in steps of blockSize, before compression.
func NewWriter(version int, spec *Spec, kind Kind, snapshotID int64, blockSize int) (*Writer, error) {
	if err := spec.Writable(); err != nil {
		return nil, err
	}
	w := &Writer{version: version, spec: spec, ranges: make([]valueRange, len(spec.Fields))}
	w.manifest = Manifest{SpecID: spec.ID, Kind: kind, SnapshotID: snapshotID, Sequence: Inherit, MinSequence: Inherit}
	fields := []iceberg.PartitionField{}
	for _, f := range spec.Fields {
		fields = append(fields, f.PartitionField)
		w.layouts = append(w.layouts, layoutOf(f.Type))
	}
	specFields, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	meta := map[string]string{
		"schema": string(spec.schema), "schema-id": strconv.Itoa(spec.schemaID),
		"partition-spec": string(specFields), "partition-spec-id": strconv.Itoa(spec.ID),
		"format-version": strconv.Itoa(version),
	}
	if version > 1 {
		meta["content"] = [...]string{"data", "deletes"}[kind]
	}
	w.out = newBuilder(entrySchema(version, spec), meta, blockSize)
	w.header = w.Size()
	return w, nil
}

// Size is the bytes written so far. The finished manifest is no smaller.
func (w *Writer) Size() int64 { return int64(len(w.out.out)) }

// HeaderSize is the part of Size that holds no entries.
func (w *Writer) HeaderSize() int64 { return w.header }

// Add appends e with the given status. An Added or Deleted entry takes the writer's snapshot id.
func (w *Writer) Add(status Status, e *Entry) error {
	m := &w.manifest
	if e.SpecID != m.SpecID || (e.Content == Data) != (m.Kind == DataManifests) {
		return fmt.Errorf("%s does not belong in a manifest of spec %d and kind %d", e.Path, m.SpecID, m.Kind)
	}
	if err := w.partition(e.Partition); err != nil {
		return fmt.Errorf("%s: %w", e.Path, err)
	}
	snapshot := m.SnapshotID
	if status == Existing {
		snapshot = e.SnapshotID
	}
	b := putLong(w.out.block, status)
	if w.version == 1 {
		b = putLong(b, snapshot)
	} else {
		b = putLongIf(b, true, snapshot)
		b = putLongIf(b, e.Sequence != Inherit, e.Sequence)
		b = putLongIf(b, status != Added && e.FileSequence != Inherit, e.FileSequence)
	}
	w.out.block = w.putFile(b, &e.File)
	w.out.added()

	m.Files[status]++
	m.Rows[status] += e.Records
	if status != Deleted && e.Sequence != Inherit && (m.MinSequence == Inherit || e.Sequence < m.MinSequence) {
		m.MinSequence = e.Sequence
	}
	return nil
}

// legacyBlockSize fills a field that format 1 requires and no reader uses.
const legacyBlockSize = 64 << 20

func (w *Writer) putFile(b []byte, f *File) []byte {
	if w.version > 1 {
		b = putLong(b, f.Content)
	}
	b = append(putBytes(putBytes(b, f.Path), f.Format), w.encoded...)
	b = putLong(putLong(b, f.Records), f.Size)
	if w.version == 1 {
		b = putLong(b, legacyBlockSize)
	}
	if b = append(b, f.Metrics...); len(f.Metrics) == 0 {
		b = append(b, Stats{}.Pack()...)
	}
	b = putLongs(putBytesIf(b, f.KeyMetadata != "", f.KeyMetadata), f.SplitOffsets)
	if w.version > 1 {
		b = putLongs(b, f.EqualityIDs)
	}
	b = putOptionalLong(b, f.SortOrderID)
	if w.version > 2 {
		b = putOptionalLong(b, f.FirstRowID)
	}
	if w.version > 1 {
		b = putBytesIf(b, f.ReferencedDataFile != "", f.ReferencedDataFile)
	}
	if w.version > 2 {
		b = putLongIf(putLongIf(b, f.IsVector(), f.ContentOffset), f.IsVector(), f.ContentSize)
	}
	return b
}

// partition encodes p, and widens the summaries to hold it.
func (w *Writer) partition(p Partition) error {
	if p == w.last && len(w.encoded) > 0 {
		return nil
	}
	values := p.values()
	if len(values) != len(w.layouts) {
		return fmt.Errorf("its partition has %s, but spec %d has %s", units.Count(len(values), "value"), w.spec.ID, units.Count(len(w.layouts), "field"))
	}
	w.last, w.encoded = p, w.encoded[:0]
	for i, v := range values {
		switch {
		case v.tag == tagNull:
			w.encoded = append(w.encoded, absent)
		case w.layouts[i].holds(v):
			w.encoded = w.layouts[i].put(append(w.encoded, present), v)
		default:
			return fmt.Errorf("its value of partition field %s is not a %s", w.spec.Fields[i].Name, w.spec.Fields[i].Type)
		}
		w.ranges[i].add(v)
	}
	return nil
}

// Finish returns the manifest's bytes, and its row for a manifest list.
func (w *Writer) Finish(path string) ([]byte, Manifest) {
	data, m := w.out.finish(), w.manifest
	m.Path, m.Length, m.Partitions = path, int64(len(data)), make([]Summary, len(w.ranges))
	for i, r := range w.ranges {
		m.Partitions[i] = Summary{ContainsNull: r.null, ContainsNaN: new(r.nan)}
		if r.lower.tag != tagNull {
			m.Partitions[i].Lower, m.Partitions[i].Upper = w.layouts[i].bound(r.lower), w.layouts[i].bound(r.upper)
		}
	}
	return data, m
}

type valueRange struct {
	null, nan    bool
	lower, upper value
}

func (r *valueRange) add(v value) {
	switch {
	case v.tag == tagNull:
		r.null = true
	case math.IsNaN(v.real):
		r.nan = true
	case r.lower.tag == tagNull:
		r.lower, r.upper = v, v
	case v.compare(r.lower) < 0:
		r.lower = v
	case v.compare(r.upper) > 0:
		r.upper = v
	}
}
