package table

import (
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
)

// InheritedStatistics finds the statistics that a snapshot lacks, and that an ancestor with the same rows has. They
// must be carried over because engines look for statistics only on the snapshot that they read, and expiry removes
// statistics along with their snapshot.
func (t *Table) InheritedStatistics(s *table.Snapshot) (carries []document.Carry) {
	has := map[document.StatisticsKind]map[int64]bool{document.TableStatistics: {}, document.PartitionStatistics: {}}
	for file := range t.Metadata.Statistics() {
		has[document.TableStatistics][file.SnapshotID] = true
	}
	for file := range t.Metadata.PartitionStatistics() {
		has[document.PartitionStatistics][file.SnapshotID] = true
	}
	inherit := func(kind document.StatisticsKind, stillTrue func(*table.Summary) bool) {
		for ancestor := range t.Ancestry(s) {
			if has[kind][ancestor.SnapshotID] && ancestor != s {
				carries = append(carries, document.Carry{Kind: kind, From: ancestor.SnapshotID, To: s.SnapshotID})
			}
			if has[kind][ancestor.SnapshotID] || ancestor.Summary == nil || !stillTrue(ancestor.Summary) {
				return
			}
		}
	}
	inherit(document.TableStatistics, keepsRows)
	// Partition statistics count files, and Iceberg updates them incrementally, so a stale count would never be
	// corrected.
	inherit(document.PartitionStatistics, keepsFiles)
	return carries
}

func keepsRows(s *table.Summary) bool { return s.Operation == table.OpReplace }

// keepsFiles reports whether a snapshot only rewrote manifests.
func keepsFiles(s *table.Summary) bool {
	for key, value := range s.Properties {
		if verb, _, _ := strings.Cut(key, "-"); value != "0" && (verb == "added" || verb == "deleted" || verb == "removed") {
			return false
		}
	}
	return keepsRows(s) && s.Properties["manifests-replaced"] != ""
}
