package expiry

import (
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/table"
)

// rescuedStatistics moves the statistics of expiring snapshots to those that stay and have the same rows, as after
// another engine's compaction.
func rescuedStatistics(t *table.Table, removed []int64) (carries []document.Carry) {
	goes := map[int64]bool{}
	for _, id := range removed {
		goes[id] = true
	}
	for _, s := range t.Metadata.Snapshots() {
		if !goes[s.SnapshotID] && s.ParentSnapshotID != nil && goes[*s.ParentSnapshotID] {
			carries = append(carries, t.InheritedStatistics(&s)...)
		}
	}
	return carries
}
