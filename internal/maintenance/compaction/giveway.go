package compaction

import (
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// A MERGE, UPDATE or DELETE fails if a compaction commits while it runs and replaces a file that it has read. Nothing
// shows that one is running, but they come in series, so a recent one is the sign that another may be.

// mergesUnderWay says why a triggered compaction should wait, and until when. The time is zero if it need not. It waits
// until the table has had no such commit for merge-quiet-period, but no longer than merge-max-wait.
func mergesUnderWay(t *table.Table, s settings, now time.Time) (why outcome.Reason, until time.Time) {
	var latest time.Time
	first, bounded := now, false
	for snapshot := range t.Ancestry(t.Head()) {
		at := time.UnixMilli(snapshot.TimestampMs).UTC()
		// A series begins after a pause, a compaction or the table's creation.
		if bounded = first.Sub(at) >= s.mergeQuiet || compacted(snapshot); bounded {
			break
		}
		if bounded = snapshot.ParentSnapshotID == nil; changesRowsInBatch(snapshot) {
			if first = at; latest.IsZero() {
				latest = at
			}
		}
	}
	// A series that goes back into expired snapshots may already have lasted longer than merge-max-wait.
	if latest.IsZero() || !bounded {
		return why, until
	}
	if until = latest.Add(s.mergeQuiet); until.After(first.Add(s.mergeWait)) {
		until = first.Add(s.mergeWait)
	}
	if !until.After(now) || s.mergeQuiet == 0 {
		return why, time.Time{}
	}
	return outcome.Because(outcome.CodeMergesUnderWay, "a batch job changed rows at %s, and a compaction could make its next MERGE, UPDATE or DELETE fail; compaction waits until no such job has committed for %s, or until %s at the latest",
		latest.Format(time.RFC3339), units.FormatDuration(s.mergeQuiet), first.Add(s.mergeWait).Format(time.RFC3339)), until
}

func compacted(s *icetable.Snapshot) bool {
	return s.Summary != nil && s.Summary.Operation == icetable.OpReplace && s.Summary.Properties.GetInt("deleted-data-files", 0) > 0
}

// changesRowsInBatch reports whether a snapshot looks like a batch MERGE, UPDATE or DELETE. It leaves out the writers
// that a compaction cannot make fail: streaming sinks, those that delete by equality, and those that replace whole
// partitions.
func changesRowsInBatch(s *icetable.Snapshot) bool {
	if s.Summary == nil || s.Summary.Operation != icetable.OpOverwrite && s.Summary.Operation != icetable.OpDelete {
		return false
	}
	p := s.Summary.Properties
	return len(gc.WritersOf(s)) == 0 && p["replace-partitions"] != "true" &&
		p.GetInt("added-equality-delete-files", 0)+p.GetInt("added-equality-deletes", 0) == 0
}
