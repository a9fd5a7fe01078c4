package manifest

import (
	"bytes"
	"fmt"
	"strconv"
)

// ReadList reads a manifest list. Its schema alone says which fields it has: some writers leave the
// format version out of the header.
func ReadList(data []byte) ([]Manifest, error) {
	var list []Manifest
	_, err := WalkList(data, 0, func([]byte) bool { return true }, func(m Manifest) { list = append(list, m) })
	return list, err
}

// WalkList calls yield with each manifest whose path is wanted, and allocates nothing for the others. The path given to
// want is valid only until want returns. The Tally counts every manifest, wanted or not.
func WalkList(data []byte, snapshotID int64, want func(path []byte) bool, yield func(Manifest)) (Tally, error) {
	tally := Tally{SnapshotID: snapshotID}
	f, err := openContainer(data)
	if err != nil {
		return tally, err
	}
	if err := require(f.schema, idListPath, idListLength, idListSpec); err != nil {
		return tally, err
	}
	err = f.records(func(c *cursor) error {
		start := c.at
		m, path := c.manifest(f.schema, false)
		if c.bad || len(path) == 0 {
			return errCorrupt
		}
		tally.Add(&m)
		if tally.EndsOnFullBlock = fillsBlock(start, c.at); !want(path) {
			return nil
		}
		c.at = start
		if m, _ = c.manifest(f.schema, true); c.bad {
			return errCorrupt
		}
		m.Path = string(path)
		yield(m)
		return nil
	})
	return tally, err
}

// manifest reads one row of a manifest list. Unless whole is set, it skips the fields that would allocate memory.
func (c *cursor) manifest(record *node, whole bool) (m Manifest, path []byte) {
	m = *Unlisted(DataManifests)
	for _, f := range record.fields {
		n := c.resolve(f.node)
		if n == nil {
			continue
		}
		if !whole && (f.id == idListPartitions || f.id == idListKeyMetadata || f.id == idListFirstRowID) {
			c.skip(n)
			continue
		}
		switch f.id {
		case idListPath:
			path = c.bytesOf(n)
		case idListLength:
			m.Length = c.longOf(n)
		case idListSpec:
			m.SpecID = int(c.longOf(n))
		case idListKind:
			m.Kind = Kind(c.codeOf(n, int64(DeleteManifests)))
		case idListSequence:
			m.Sequence = c.longOf(n)
		case idListMinSequence:
			m.MinSequence = c.longOf(n)
		case idListSnapshot:
			m.SnapshotID = c.longOf(n)
		case idListAddedFiles:
			m.Files[Added] = c.longOf(n)
		case idListExistingFiles:
			m.Files[Existing] = c.longOf(n)
		case idListDeletedFiles:
			m.Files[Deleted] = c.longOf(n)
		case idListAddedRows:
			m.Rows[Added] = c.longOf(n)
		case idListExistingRows:
			m.Rows[Existing] = c.longOf(n)
		case idListDeletedRows:
			m.Rows[Deleted] = c.longOf(n)
		case idListPartitions:
			m.Partitions = c.summaries(n)
		case idListKeyMetadata:
			m.KeyMetadata = string(c.bytesOf(n))
		case idListFirstRowID:
			m.FirstRowID = new(c.longOf(n))
		default:
			c.skip(n)
		}
	}
	return m, path
}

func (c *cursor) summaries(array *node) []Summary {
	list := []Summary{}
	if !c.is(array, avroArray) {
		return nil
	}
	for count := c.block(); count > 0; count = c.block() {
		for range count {
			if record := c.resolve(array.items); record != nil && c.is(record, avroRecord) {
				list = append(list, c.summary(record))
			} else {
				c.fail()
			}
		}
	}
	return list
}

func (c *cursor) summary(record *node) (s Summary) {
	for _, f := range record.fields {
		n := c.resolve(f.node)
		if n == nil {
			continue
		}
		switch f.id {
		case idListContainsNull:
			s.ContainsNull = c.is(n, avroBool) && c.boolean()
		case idListContainsNaN:
			s.ContainsNaN = new(c.is(n, avroBool) && c.boolean())
		case idListLower:
			s.Lower = bytes.Clone(c.bytesOf(n))
		case idListUpper:
			s.Upper = bytes.Clone(c.bytesOf(n))
		case noID:
			// Carrying this summary on without its bounds would hide the manifest from filtered scans.
			c.fail()
		default:
			c.skip(n)
		}
	}
	return s
}

// ListHeader says which snapshot a manifest list belongs to.
type ListHeader struct {
	Version    int
	SnapshotID int64
	ParentID   *int64
	Sequence   int64
	// FirstRowID is the table's next row id, in format 3.
	FirstRowID int64
}

// WriteList encodes a manifest list. It fills in, in place, the sequence numbers and row ids that the
// manifests still lack, and returns how many row ids that took. All must be Counted, except in format 1.
func WriteList(h ListHeader, list []Manifest) (data []byte, rowIDs int64) {
	meta := map[string]string{
		"format-version": strconv.Itoa(h.Version), "snapshot-id": fmt.Sprint(h.SnapshotID), "parent-snapshot-id": "null",
	}
	if h.ParentID != nil {
		meta["parent-snapshot-id"] = fmt.Sprint(*h.ParentID)
	}
	if h.Version > 1 {
		meta["sequence-number"] = fmt.Sprint(h.Sequence)
	}
	if h.Version > 2 {
		meta["first-row-id"] = fmt.Sprint(h.FirstRowID)
	}
	out := newBuilder(listSchema(h.Version), meta, 256<<10)
	for i := range list {
		m := &list[i]
		if m.Sequence == Inherit {
			m.Sequence = h.Sequence
		}
		if m.MinSequence == Inherit {
			m.MinSequence = h.Sequence
		}
		if h.Version > 2 && m.Kind == DataManifests && m.FirstRowID == nil {
			m.FirstRowID = new(h.FirstRowID + rowIDs)
			rowIDs += m.Rows[Added] + m.Rows[Existing]
		}
		out.block = putManifest(out.block, h.Version, m)
		out.added()
	}
	return out.finish(), rowIDs
}

func putManifest(b []byte, version int, m *Manifest) []byte {
	b = putLong(putLong(putBytes(b, m.Path), m.Length), m.SpecID)
	if version > 1 {
		b = putLong(putLong(putLong(b, m.Kind), m.Sequence), m.MinSequence)
	}
	b = putLong(b, m.SnapshotID)
	for _, n := range [...]int64{m.Files[Added], m.Files[Existing], m.Files[Deleted], m.Rows[Added], m.Rows[Existing], m.Rows[Deleted]} {
		if version > 1 {
			b = putLong(b, n)
		} else {
			b = putLongIf(b, n != Unknown, n)
		}
	}
	b = putBytesIf(putSummaries(b, m.Partitions), m.KeyMetadata != "", m.KeyMetadata)
	if version > 2 {
		b = putOptionalLong(b, m.FirstRowID)
	}
	return b
}

func putSummaries(b []byte, list []Summary) []byte {
	if list == nil {
		return append(b, absent)
	}
	if b = append(b, present); len(list) > 0 {
		b = putLong(b, len(list))
	}
	for _, s := range list {
		if b = putBool(b, s.ContainsNull); s.ContainsNaN == nil {
			b = append(b, absent)
		} else {
			b = putBool(append(b, present), *s.ContainsNaN)
		}
		b = putBytesIf(putBytesIf(b, s.Lower != nil, s.Lower), s.Upper != nil, s.Upper)
	}
	return append(b, 0)
}
