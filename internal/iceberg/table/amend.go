package table

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"maps"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// Amender writes the manifests and lists with which a table is corrected. It replaces no file, so whatever it has
// written takes effect only through a commit. Orphan cleanup collects the rest.
type Amender struct {
	// SnapshotID is the id of the snapshot that AddSnapshot makes.
	SnapshotID int64
	// sums has the figures of each manifest's live files.
	sums map[string]counters
}

// NewAmender is for one commit, and all of its tries.
func NewAmender() *Amender { return &Amender{SnapshotID: NewSnapshotID(), sums: map[string]counters{}} }

// Manifest writes a manifest to stand in for another, under that one's snapshot and sequence number. The entries keep
// their statuses, and all that they inherited is written out.
func (a *Amender) Manifest(ctx context.Context, t *Table, like Manifest, entries []*Entry) (Manifest, error) {
	spec, err := t.Spec(like.SpecID)
	if err != nil {
		return like, err
	}
	w, err := manifest.NewWriter(t.Metadata.Version(), spec, like.Kind, like.SnapshotID, 256<<10)
	for i := 0; err == nil && i < len(entries); i++ {
		e := entries[i]
		// An added entry takes its snapshot and its file sequence number from the manifest.
		if e.Status == manifest.Added && (e.SnapshotID != like.SnapshotID || e.FileSequence != like.Sequence && e.FileSequence != manifest.Inherit) {
			err = w.Add(manifest.Existing, e)
		} else {
			err = w.Add(e.Status, e)
		}
	}
	if err != nil {
		return like, outcome.Refuse(outcome.CodeUnwritableSpec, "icetender cannot write a manifest: %v", err)
	}
	data, m := w.Finish(t.MetadataPath(uuid.NewString() + "-m0.avro"))
	m.Sequence, m.FirstRowID = like.Sequence, like.FirstRowID
	if t.Metadata.Version() == 1 {
		m.Sequence = 0
	}
	if err := t.Files.Write(ctx, m.Path, data); err != nil {
		return like, fmt.Errorf("writing %s: %w", m.Path, err)
	}
	return m, t.checkHolds(ctx, m, entries)
}

// checkHolds reads a new manifest back, and compares its live files with those that it should have.
func (t *Table) checkHolds(ctx context.Context, m Manifest, entries []*Entry) error {
	var digest uint64
	for _, e := range entries {
		if e.Status != manifest.Deleted {
			digest += maphash.Comparable(digestSeed, essenceOf(e))
		}
	}
	found, err := t.total(ctx, []Manifest{m})
	if err == nil && found.Digest != digest {
		return outcome.Fail(outcome.CodeRewriteCheckFailed, "the new manifest %s does not list the files that it was given, so it was not committed", m.Path)
	}
	return err
}

// List writes another manifest list for a snapshot that the table has.
func (a *Amender) List(ctx context.Context, t *Table, s *table.Snapshot, list []Manifest) (document.Amendment, error) {
	amendment := document.Amendment{SnapshotID: s.SnapshotID, ManifestList: t.listPath(s.SnapshotID, 0)}
	return amendment, t.writeListOf(ctx, s, list, amendment.ManifestList)
}

// RestoreList writes a snapshot's missing manifest list at its own path, which takes no commit.
func (t *Table) RestoreList(ctx context.Context, s *table.Snapshot, list []Manifest) error {
	return t.writeListOf(ctx, s, list, s.ManifestList)
}

func (t *Table) writeListOf(ctx context.Context, s *table.Snapshot, list []Manifest, path string) error {
	header := manifest.ListHeader{Version: t.Metadata.Version(), SnapshotID: s.SnapshotID, ParentID: s.ParentSnapshotID, Sequence: s.SequenceNumber, FirstRowID: orZero(s.FirstRowID)}
	if s.FirstRowID == nil {
		// The snapshot is from before the table had row ids, and must not get any.
		header.Version = min(header.Version, 2)
	}
	list, err := t.counted(ctx, list)
	if err != nil {
		return err
	}
	data, rowIDs := manifest.WriteList(header, list)
	if rowIDs > 0 {
		return fmt.Errorf("the row ids of snapshot %d are not all known, so no manifest list was written for it", s.SnapshotID)
	}
	if err := storage.PutNew(ctx, t.Files, path, bytes.NewReader(data)); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Totals are those of a summary for a snapshot with these manifests, counted from their entries. If one of them is
// damaged, the totals are only those that the list itself gives.
func (a *Amender) Totals(ctx context.Context, t *Table, list []Manifest) (map[string]string, error) {
	totals, damaged := counters{}, false
	for _, m := range list {
		if a.sums[m.Path] == nil {
			sum := counters{}
			err := t.ScanManifests(ctx, []Manifest{m}, func(e *Entry) error { sum.count(manifest.Added, &e.File); return nil })
			if damaged = damaged || IsDamaged(err); err == nil {
				a.sums[m.Path] = sum
			} else if !IsDamaged(err) {
				return nil, err
			}
		}
		for _, what := range []string{"files-size", "position-deletes", "equality-deletes"} {
			totals["total-"+what] += a.sums[m.Path]["added-"+what]
		}
	}
	if damaged {
		clear(totals)
	}
	list, err := t.counted(ctx, list)
	maps.Copy(totals, listedTotals(list))
	return totals.texts(), err
}

// AddSnapshot returns the change that adds a snapshot with these manifests to main.
func (a *Amender) AddSnapshot(ctx context.Context, t *Table, options CommitOptions, operation table.Operation, summary map[string]string, list []Manifest) (Change, error) {
	if err := t.checkPublished(options.Now); err != nil {
		return Change{}, err
	}
	list, err := t.counted(ctx, list)
	if err != nil {
		return Change{}, err
	}
	properties, err := a.Totals(ctx, t, list)
	if err != nil {
		return Change{}, err
	}
	maps.Copy(properties, summary)
	maps.Copy(properties, options.Summary)
	return t.addSnapshot(ctx, a.SnapshotID, &table.Summary{Operation: operation, Properties: properties}, t.listPath(a.SnapshotID, 0), list)
}

// MoveMain returns the change that makes another of the table's snapshots the head of main.
func (t *Table) MoveMain(to int64) Change {
	visits := func(t *Table) (n int) {
		for entry := range t.Metadata.SnapshotLogs() {
			if entry.SnapshotID == to {
				n++
			}
		}
		return n
	}
	var from *int64
	if t.head != nil {
		from = &t.head.SnapshotID
	}
	return Change{
		Requirements: []table.Requirement{table.AssertRefSnapshotID(t.branch, from)},
		Edit:         document.Edit{Head: &to, Branch: t.branch},
		// A writer may have committed on top by now, and that commit must not be dropped by a second try.
		Landed: func(next *Table) bool {
			return visits(next) > visits(t) || next.Version().SnapshotID == to
		},
	}
}
