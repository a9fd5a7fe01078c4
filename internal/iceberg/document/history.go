package document

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"
	jsonv2 "github.com/go-json-experiment/json"
)

// Nearly all of a busy table's metadata is its history, which iceberg-go would scan many times over. So the snapshots and
// their log are decoded here, in one pass, and the library gets only the few that its checks are about.

// withHistory is metadata whose snapshots are kept apart. Those that it returns share their summaries, and must not be changed.
type withHistory struct {
	table.Metadata
	// text is the list that the snapshots were decoded from, and all the document that it is part of.
	text, all json.RawMessage
	snapshots []table.Snapshot
	index     map[int64]int
	log       []table.SnapshotLogEntry
}

// MarshalJSON gives the whole document, where the library would give only what it has seen.
func (h *withHistory) MarshalJSON() ([]byte, error) { return h.all, nil }

func (h *withHistory) Snapshots() []table.Snapshot { return slices.Clone(h.snapshots) }

func (h *withHistory) SnapshotByID(id int64) *table.Snapshot {
	if i, ok := h.index[id]; ok {
		return new(h.snapshots[i])
	}
	return nil
}

func (h *withHistory) SnapshotByName(name string) *table.Snapshot {
	return h.whole(h.Metadata.SnapshotByName(name))
}

func (h *withHistory) CurrentSnapshot() *table.Snapshot { return h.whole(h.Metadata.CurrentSnapshot()) }

// whole is a snapshot as it was read, given the library's copy.
func (h *withHistory) whole(s *table.Snapshot) *table.Snapshot {
	if s == nil {
		return nil
	}
	return h.SnapshotByID(s.SnapshotID)
}

func (h *withHistory) SnapshotLogs() iter.Seq[table.SnapshotLogEntry] { return slices.Values(h.log) }

// Metadata parses the document, for reading. If earlier is the metadata of a version to which this one has only added
// snapshots, the others are not decoded again. It may be nil.
func (d *Document) Metadata(earlier table.Metadata) (table.Metadata, error) {
	members, err := d.members()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", table.ErrInvalidMetadata, err)
	}
	h := &withHistory{text: members.get(keySnapshots), all: d.text}
	rest := h.text
	if known, ok := earlier.(*withHistory); ok {
		if added, grew := appended(known.text, h.text); grew {
			h.snapshots, rest = slices.Clip(known.snapshots), added
		}
	}
	if err := cmp.Or(h.decodeSnapshots(rest), decodeList(members.get(keySnapshotLog), &h.log)); err != nil {
		return nil, fmt.Errorf("%w: %w", table.ErrInvalidMetadata, err)
	}
	members = members.with(keySnapshots, encode(h.checked(members)))
	if slices.IsSortedFunc(h.log, func(a, b table.SnapshotLogEntry) int { return cmp.Compare(a.TimestampMs, b.TimestampMs) }) {
		members = members.with(keySnapshotLog, encode(h.log[max(0, len(h.log)-1):]))
	}
	if h.Metadata, err = table.ParseMetadataBytes(members.encode()); err != nil {
		return nil, err
	}
	return h, nil
}

func decodeList[T any](text []byte, into *[]T) error {
	if text == nil {
		return nil
	}
	return jsonv2.Unmarshal(text, into, lenient)
}

// decodeSnapshots adds those of a list, and indexes them all.
func (h *withHistory) decodeSnapshots(list []byte) error {
	var decoded []struct {
		ID           *int64            `json:"snapshot-id"`
		Parent       *int64            `json:"parent-snapshot-id"`
		Sequence     int64             `json:"sequence-number"`
		TimestampMs  *int64            `json:"timestamp-ms"`
		ManifestList string            `json:"manifest-list"`
		Manifests    []string          `json:"manifests"`
		Summary      map[string]string `json:"summary"`
		SchemaID     *int              `json:"schema-id"`
		FirstRowID   *int64            `json:"first-row-id"`
		AddedRows    *int64            `json:"added-rows"`
	}
	if err := decodeList(list, &decoded); err != nil {
		return err
	}
	h.snapshots = slices.Grow(h.snapshots, len(decoded))
	for _, s := range decoded {
		if s.ID == nil || s.TimestampMs == nil {
			return errors.New("a snapshot has no snapshot-id or no timestamp-ms")
		}
		if s.ManifestList != "" {
			s.Manifests = nil
		}
		summary, err := summaryOf(s.Summary)
		if err != nil {
			return fmt.Errorf("snapshot %d: %w", *s.ID, err)
		}
		h.snapshots = append(h.snapshots, table.Snapshot{
			SnapshotID: *s.ID, ParentSnapshotID: s.Parent, SequenceNumber: s.Sequence, TimestampMs: *s.TimestampMs,
			ManifestList: s.ManifestList, ManifestLocations: s.Manifests, Summary: summary,
			SchemaID: s.SchemaID, FirstRowID: s.FirstRowID, AddedRows: s.AddedRows,
		})
	}
	h.index = make(map[int64]int, len(h.snapshots))
	for i, s := range h.snapshots {
		if h.index[s.SnapshotID] = i; len(h.index) <= i {
			return fmt.Errorf("two snapshots have the id %d", s.SnapshotID)
		}
	}
	return nil
}

func summaryOf(properties map[string]string) (*table.Summary, error) {
	operation, stated := properties["operation"]
	switch {
	case properties == nil:
		return nil, nil
	case stated && operation == "":
		return nil, errors.New("its operation is empty")
	case !stated && len(properties) > 0:
		// Java takes such a snapshot for an overwrite.
		operation = string(table.OpOverwrite)
	}
	delete(properties, "operation")
	return &table.Summary{Operation: table.Operation(operation), Properties: properties}, nil
}

// checked are the snapshots that the library must see: those that refs name, and those with the extreme numbers.
func (h *withHistory) checked(members object) []table.Snapshot {
	wanted := map[int]bool{}
	want := func(id int64) {
		if i, ok := h.index[id]; ok {
			wanted[i] = true
		}
	}
	// The library reports a key that does not parse.
	var current int64
	_ = json.Unmarshal(members.get(keyCurrent), &current)
	want(current)
	refs, _ := parseObject(members.get(keyRefs))
	for _, ref := range refs {
		want(integer(ref.value, keySnapshotID))
	}
	highest := 0
	for i, s := range h.snapshots {
		if s.SequenceNumber > h.snapshots[highest].SequenceNumber {
			highest = i
		}
		if s.FirstRowID != nil && *s.FirstRowID < 0 {
			wanted[i] = true
		}
	}
	if len(h.snapshots) > 0 {
		wanted[highest] = true
	}
	var some []table.Snapshot
	for _, i := range slices.Sorted(maps.Keys(wanted)) {
		s := h.snapshots[i]
		s.Summary = nil
		some = append(some, s)
	}
	return some
}
