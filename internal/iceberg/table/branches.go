package table

import (
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/outcome"
)

// publishTime is how long after its last write a branch is waited for.
const publishTime = 24 * time.Hour

// Unpublished says why main must not move now, and until when. A branch that is ahead of main can be published
// only by a fast-forward, and so can a staged snapshot that is not an append. Any commit to main would rule that out.
// The time is zero if nothing waits.
func (t *Table) Unpublished(now time.Time) (why outcome.Reason, until time.Time) {
	if t.head == nil {
		return why, until
	}
	waits := func(s *table.Snapshot, what string) {
		if end := time.UnixMilli(s.TimestampMs).Add(publishTime).UTC(); end.After(now) && end.After(until) && t.isAhead(s) {
			why = outcome.Because(outcome.CodeUnpublishedWork, "%s was written in the last day, and a commit to main would keep it from being published; icetender leaves main alone until it is published, or until %s at the latest",
				what, end.Format(time.RFC3339))
			until = end
		}
	}
	for name, ref := range t.Metadata.Refs() {
		if ref.SnapshotRefType == table.BranchRef {
			waits(t.Metadata.SnapshotByID(ref.SnapshotID), "branch "+name)
		}
	}
	if t.Properties()["write.wap.enabled"] != "" {
		for _, s := range t.Metadata.Snapshots() {
			if summary := orZero(s.Summary); summary.Properties["wap.id"] != "" && summary.Operation != table.OpAppend {
				waits(&s, fmt.Sprintf("staged snapshot %d", s.SnapshotID))
			}
		}
	}
	return why, until
}

func (t *Table) checkPublished(now time.Time) error {
	if why, until := t.Unpublished(now); !until.IsZero() {
		return &outcome.Ending{Outcome: outcome.Skipped, Reason: why}
	}
	return nil
}

// isAhead reports whether a snapshot descends from main's head.
func (t *Table) isAhead(s *table.Snapshot) bool {
	for s := range t.Ancestry(s) {
		if s.SnapshotID == t.head.SnapshotID {
			return false
		}
		if same(s.ParentSnapshotID, &t.head.SnapshotID) {
			return true
		}
	}
	return false
}

// branchesAtHead requires that main has not moved, and nor has any branch with the same head. One commit to such a
// branch would put it ahead of main, and our commit would then keep it from being published.
func (t *Table) branchesAtHead() (requirements []table.Requirement) {
	for name, ref := range t.Metadata.Refs() {
		if ref.SnapshotRefType == table.BranchRef && ref.SnapshotID == t.head.SnapshotID {
			requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
		}
	}
	return requirements
}
