package table

import (
	"context"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
)

// LostDeletes are the equality deletes that icetender has dropped, and that another engine's compaction relied on.
//
// Iceberg's Java library gives a rewrite's outputs an old sequence number, so that the equality deletes which arrive
// meanwhile still apply to them. When it commits, it does not look for position deletes in replace snapshots. So if
// icetender has restated such an equality delete in between, the deleted rows come back, and no commit can prevent that.
func (t *Table) LostDeletes(ctx context.Context) (lost []*Entry, err error) {
	var rewrites []*table.Snapshot
	outputs, checked := newOldest(), int64(-1)
	for s := range t.Ancestry(t.head) {
		if len(rewrites) == 0 && s.SequenceNumber <= min(checked, outputs.all) {
			break
		}
		summary := orZero(s.Summary)
		if n, err := strconv.ParseInt(summary.Properties[SummaryChecked], 10, 64); err == nil {
			checked = max(checked, n)
		}
		switch ours := summary.Properties[SummaryRun] != ""; {
		case summary.Operation != table.OpReplace:
		case !ours && s.SequenceNumber > checked:
			rewrites = append(rewrites, s)
		case ours && summary.Properties[removedEqualityFiles] != "":
			if lost, err = t.droppedUnder(ctx, s, rewrites, outputs, lost); err != nil {
				return nil, err
			}
			rewrites = nil
		}
	}
	if len(lost) == 0 {
		return nil, nil
	}
	live, err := t.Deletes(ctx)
	if err != nil {
		return nil, err
	}
	wanted := difference(&Deletes{all: lost}, live)
	return slices.DeleteFunc(lost, func(e *Entry) bool {
		defer delete(wanted, IdentityOf(e))
		return !wanted[IdentityOf(e)]
	}), nil
}

// droppedUnder notes the outputs of some later rewrites, and appends the equality deletes that a snapshot dropped
// though they apply to such an output.
func (t *Table) droppedUnder(ctx context.Context, s *table.Snapshot, rewrites []*table.Snapshot, outputs *oldest, lost []*Entry) ([]*Entry, error) {
	for _, rewrite := range rewrites {
		if err := t.changedBy(ctx, rewrite, DataManifests, manifest.Added, outputs.note); err != nil {
			return nil, err
		}
	}
	if outputs.all >= s.SequenceNumber {
		return lost, nil
	}
	err := t.changedBy(ctx, s, DeleteManifests, manifest.Deleted, func(e *Entry) {
		if spec, err := t.Spec(e.SpecID); e.Content == manifest.EqualityDeletes && outputs.needs(e, err != nil || spec.Unpartitioned()) {
			lost = append(lost, e)
		}
	})
	return lost, err
}

// changedBy visits the entries that a snapshot added or deleted.
func (t *Table) changedBy(ctx context.Context, s *table.Snapshot, kind manifest.Kind, status manifest.Status, visit func(*Entry)) error {
	list, err := t.ManifestsOf(ctx, s)
	for i := 0; i < len(list) && err == nil; i++ {
		if m := &list[i]; m.Kind == kind && m.SnapshotID == s.SnapshotID && m.Files[status] != 0 {
			err = t.Entries(ctx, m, func(e *Entry) {
				if e.Status == status && e.SnapshotID == s.SnapshotID {
					visit(e)
				}
			})
		}
	}
	return err
}
