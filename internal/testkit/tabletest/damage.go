package tabletest

import (
	"bytes"
	"fmt"

	"icetender/internal/iceberg/manifest"
)

// Half cuts a file in the middle, for Alter.
func Half(data []byte) []byte { return data[:len(data)/2] }

// HeaderOnly cuts an Avro file after its header, which leaves a valid file with no records.
func HeaderOnly(data []byte) []byte {
	const syncSize = 16
	return data[:bytes.Index(data, data[len(data)-syncSize:])+syncSize]
}

// FirstPageSpoiled overwrites the header of a Parquet file's first page.
func FirstPageSpoiled(data []byte) []byte {
	copy(data[4:], bytes.Repeat([]byte{0xff}, 8))
	return data
}

// WithStats is a file's entry with changed metrics.
func WithStats(f manifest.File, change func(manifest.Stats)) manifest.File {
	stats := f.Metrics.Decode()
	change(stats)
	f.Metrics = stats.Pack()
	return f
}

// Analyse gives the current snapshot a statistics file, whose one blob has the given properties, and returns its path.
func (t *Table) Analyse(properties any) string {
	t.t.Helper()
	current := t.Load()
	id, path := current.Version().SnapshotID, current.MetadataPath("table.stats")
	t.must(t.Files.Write(t.t.Context(), path, []byte("PFA1")))
	t.Edit(func(m map[string]any) {
		blob := map[string]any{"type": "apache-datasketches-theta-v1", "snapshot-id": id, "sequence-number": 1, "fields": []int{1}, "properties": properties}
		m["statistics"] = []any{map[string]any{
			"snapshot-id": id, "statistics-path": path, "file-size-in-bytes": 4, "file-footer-size-in-bytes": 4, "blob-metadata": []any{blob},
		}}
	})
	return path
}

// SetSummary changes a key of a snapshot's summary in place.
func (t *Table) SetSummary(snapshotID int64, key, value string) {
	t.t.Helper()
	t.Edit(func(m map[string]any) {
		for _, s := range m["snapshots"].([]any) {
			if s := s.(map[string]any); fmt.Sprint(s["snapshot-id"]) == fmt.Sprint(snapshotID) {
				s["summary"].(map[string]any)[key] = value
			}
		}
	})
}
