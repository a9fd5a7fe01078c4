package table

import (
	"context"
	"slices"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// ReplaceManifests commits fresh manifests in place of some of t's. The fresh ones list the same live files, all as
// existing. It fails with outcome.CodeConflict if another writer has replaced one of the old ones.
//
// It returns the newest version seen and, if the commit is known to have landed, its snapshot. It removes the fresh
// manifests if no commit names them or ever can.
func (t *Table) ReplaceManifests(ctx context.Context, options CommitOptions, old, fresh []Manifest) (latest *Table, snapshotID int64, err error) {
	c := newCommitter(t, options)
	rev := &revision{added: slices.Clone(fresh), dropped: map[string]bool{}, summary: counters{"manifests-replaced": int64(len(old))}}
	for _, m := range old {
		rev.dropped[m.Path] = true
	}
	for i := range rev.added {
		m := &rev.added[i]
		m.SnapshotID, m.Sequence, m.FirstRowID = c.id, manifest.Inherit, nil
		if t.Metadata.Version() == 1 {
			m.Sequence = 0
		}
		rev.files = append(rev.files, m.Path)
		rev.summary["entries-processed"] += m.Files[manifest.Existing]
	}
	if err = t.sameFiles(ctx, old, rev.added); err == nil {
		err = c.commit(ctx, func(current *Table) (*revision, error) { return rev, current.stillLists(ctx, t, old) })
	}
	storage.Discard(ctx, t.Files, c.unnamed(slices.Clone(rev.files)))
	if c.landed != nil {
		snapshotID = c.id
	}
	return c.latest, snapshotID, err
}

// sameFiles reads the fresh manifests back, before anyone else can.
func (t *Table) sameFiles(ctx context.Context, old, fresh []Manifest) error {
	before, err := t.total(ctx, old)
	if err != nil {
		return err
	}
	after, err := t.total(ctx, fresh)
	if err != nil {
		return err
	}
	if before != after {
		return outcome.Fail(outcome.CodeRewriteCheckFailed, "the new manifests (%s) do not list the same files as the old ones (%s), so they were not committed",
			units.Count(after.DataFiles+after.DeleteFiles, "file"), units.Count(before.DataFiles+before.DeleteFiles, "file"))
	}
	return nil
}

func (t *Table) stillLists(ctx context.Context, base *Table, old []Manifest) error {
	if was, is := base.Metadata.Version(), t.Metadata.Version(); was != is {
		return outcome.Fail(outcome.CodeConflict, "another writer changed the table's format version from %d to %d", was, is)
	}
	list, err := t.Manifests(ctx)
	if err != nil {
		return err
	}
	listed := byPath(list)
	for _, m := range old {
		if now := listed[m.Path]; t.head == nil || !m.Empty() && (now == nil || !same(now.FirstRowID, m.FirstRowID)) {
			return outcome.Fail(outcome.CodeConflict, "another writer replaced the manifest %s", m.Path)
		}
	}
	return nil
}
