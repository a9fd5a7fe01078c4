// Package draft has Spark rewrite part of a table without committing anything.
//
// A draft is table metadata with one snapshot, which holds only what is to be rewritten. Spark commits to the
// draft in its own memory. What it wrote is read back from there, for the caller to check and commit.
package draft

import (
	"encoding/json"
	"maps"
	"slices"

	"icetender/internal/engine"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
)

// Draft says how a table's draft differs from the table.
type Draft struct {
	Driver Driver
	// Access is how Spark reaches the catalog, from which it gets access to the files.
	Access policy.Access
	// Table has a current snapshot.
	Table *table.Table
	// SpecID becomes the default spec, so that files stay in their partitions.
	SpecID int
	// Order becomes the sort order.
	Order []engine.SortField
	// Properties are laid over the table's. An empty value removes one.
	Properties map[string]string
}

// firstPartitionFieldID is where Iceberg starts to number partition fields.
const firstPartitionFieldID = 1000

func (d Draft) metadata(manifestList string) (string, error) {
	m := d.Table.Metadata
	head := d.Table.Head()
	written, err := d.Table.Document.Schemas()
	if err != nil {
		return "", err
	}
	var schemas []json.RawMessage
	for _, id := range slices.Sorted(maps.Keys(written)) {
		schemas = append(schemas, written[id])
	}
	properties := map[string]string{}
	maps.Copy(properties, m.Properties())
	maps.Copy(properties, d.Properties)
	maps.DeleteFunc(properties, func(_, value string) bool { return value == "" })
	lastPartitionID := firstPartitionFieldID - 1
	if id := m.LastPartitionSpecID(); id != nil {
		lastPartitionID = *id
	}
	// Order 0 is reserved for none.
	orderID := min(len(d.Order), 1)
	fields := map[string]any{
		"format-version":        m.Version(),
		"table-uuid":            m.TableUUID(),
		"location":              m.Location(),
		"last-updated-ms":       m.LastUpdatedMillis(),
		"last-sequence-number":  m.LastSequenceNumber(),
		"last-column-id":        m.LastColumnID(),
		"schemas":               schemas,
		"current-schema-id":     m.CurrentSchema().ID,
		"partition-specs":       m.PartitionSpecs(),
		"default-spec-id":       d.SpecID,
		"last-partition-id":     lastPartitionID,
		"sort-orders":           []any{map[string]any{"order-id": orderID, "fields": append([]engine.SortField{}, d.Order...)}},
		"default-sort-order-id": orderID,
		"properties":            properties,
		"current-snapshot-id":   head.SnapshotID,
		"snapshots": []any{map[string]any{
			"snapshot-id":     head.SnapshotID,
			"sequence-number": head.SequenceNumber,
			"timestamp-ms":    head.TimestampMs,
			"schema-id":       m.CurrentSchema().ID,
			"manifest-list":   manifestList,
			"summary":         map[string]string{"operation": "append"},
		}},
	}
	if m.Version() >= 3 {
		fields["next-row-id"] = m.NextRowID()
	}
	text, err := json.Marshal(fields)
	return string(text), err
}
