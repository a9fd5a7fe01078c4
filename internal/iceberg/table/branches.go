package table

import (
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/outcome"
)

// OnBranch is the same version, for reading and committing to another branch. If the table has no such branch, it is
// as if it had no snapshot.
func (t *Table) OnBranch(name string) *Table {
	if name == t.branch {
		return t
	}
	on := t.catalog.table(t.Loaded)
	if on.branch = name; name == table.MainBranch {
		return on
	}
	on.head = nil
	for other, ref := range t.Metadata.Refs() {
		if other == name && ref.SnapshotRefType == table.BranchRef {
			on.head = t.Metadata.SnapshotByID(ref.SnapshotID)
		}
	}
	return on
}

// Branch is the name of the branch.
func (t *Table) Branch() string { return t.branch }

// Head is the branch's snapshot, or nil.
func (t *Table) Head() *table.Snapshot { return t.head }

// publishTime is how long after its last write a branch is waited for.
const publishTime = 24 * time.Hour

// Unpublished says why main must not move now, and until when. A branch that is ahead of main can be published
// only by a fast-forward, and so can a staged snapshot that is not an append. Any commit to main would rule that out.
// The time is zero if nothing waits.
func (t *Table) Unpublished(now time.Time) (why outcome.Reason, until time.Time) {
	if t.head == nil || t.branch != table.MainBranch {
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
			waits(t.lastWrite(t.Metadata.SnapshotByID(ref.SnapshotID)), "branch "+name)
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

// lastWrite passes over icetender's compactions of a branch, which give it nothing to publish.
func (t *Table) lastWrite(s *table.Snapshot) (last *table.Snapshot) {
	for last = range t.Ancestry(s) {
		if orZero(last.Summary).Properties[SummaryBranch] == "" {
			break
		}
	}
	return last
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
