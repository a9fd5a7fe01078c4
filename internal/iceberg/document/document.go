// Package document edits table metadata as the JSON that was read. A commit changes a few keys and leaves every other
// byte as it is, because going through a library's types would round defaults, drop unknown keys and invent missing
// ones.
package document

import (
	"encoding/json"
	"fmt"
	"sync"
)

// The keys of table metadata that a commit may change.
const (
	keyCurrent     = "current-snapshot-id"
	keyLastUpdated = "last-updated-ms"
	keySequence    = "last-sequence-number"
	keyNextRowID   = "next-row-id"
	keyRefs        = "refs"
	keySnapshots   = "snapshots"
	keySnapshotLog = "snapshot-log"
	keyMetadataLog = "metadata-log"

	keySnapshotID = "snapshot-id"
	keyTimestamp  = "timestamp-ms"
	mainBranch    = "main"
)

// Document is one version of a table's metadata. It never changes, and is safe for concurrent use.
type Document struct {
	text    []byte
	members func() (object, error)
}

// New keeps text, and parses it only when asked for a part.
func New(text []byte) *Document {
	return &Document{text: text, members: sync.OnceValues(func() (object, error) {
		members, err := parseObject(text)
		if err != nil {
			return nil, fmt.Errorf("the table's metadata is not a valid JSON object: %w", err)
		}
		return members, nil
	})}
}

// Text is the whole JSON. The caller must not change it.
func (d *Document) Text() []byte { return d.text }

// Schemas are the table's schemas as they were written, by id.
func (d *Document) Schemas() (map[int]json.RawMessage, error) {
	members, err := d.members()
	if err != nil {
		return nil, err
	}
	list, err := parseList(members.get("schemas"))
	if err != nil {
		return nil, err
	}
	// Format 1 may have only "schema". Where it has both, readers go by "schemas".
	if only := members.get("schema"); only != nil {
		list = append([]json.RawMessage{only}, list...)
	}
	byID := map[int]json.RawMessage{}
	for _, schema := range list {
		byID[int(integer(schema, "schema-id"))] = schema
	}
	return byID, nil
}

// StatisticsKind is one of the two lists of statistics files, and its key in table metadata.
type StatisticsKind string

// The kinds of statistics.
const (
	TableStatistics     StatisticsKind = "statistics"
	PartitionStatistics StatisticsKind = "partition-statistics"
)

// Carry attaches the statistics file of one snapshot to another as well.
type Carry struct {
	Kind     StatisticsKind
	From, To int64
}

// entry is the statistics of the first snapshot, under the id of the second. The entry's blobs still name the
// snapshot from which they were computed.
func (c Carry) entry(members object) (json.RawMessage, error) {
	list, err := parseList(members.get(string(c.Kind)))
	if err != nil {
		return nil, err
	}
	for _, entry := range list {
		if integer(entry, keySnapshotID) == c.From {
			fields, err := parseObject(entry)
			return fields.with(keySnapshotID, encode(c.To)).encode(), err
		}
	}
	return nil, fmt.Errorf("snapshot %d has no %s to carry over", c.From, c.Kind)
}
