package tabletest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
)

// Change is one commit by another writer.
type Change struct {
	Add, Remove []manifest.File
	// Branch is main unless it is set.
	Branch  string
	Summary map[string]string
	// Merge rewrites all the parent's manifests, as a merging append does.
	Merge bool
	// Sequence, unless 0, makes it a compaction whose outputs have this data sequence number.
	Sequence int64
}

// Append writes rows and commits them, and returns their files.
func (t *Table) Append(rows ...Row) []manifest.File {
	t.t.Helper()
	files := t.Write(rows...)
	t.Commit(files...)
	return files
}

// Commit adds data and delete files to main, and returns the snapshot's id.
func (t *Table) Commit(files ...manifest.File) int64 {
	t.t.Helper()
	return t.Apply(Change{Add: files})
}

// Apply commits a change, again if it loses a race, and returns the snapshot's id.
func (t *Table) Apply(c Change) int64 {
	t.t.Helper()
	for {
		current := t.Load()
		s, branch := t.snapshot(current, c), icetable.SnapshotRef{}
		for name, ref := range current.Metadata.Refs() {
			if name == cmp.Or(c.Branch, icetable.MainBranch) {
				branch = ref
			}
		}
		move := icetable.NewSetSnapshotRefUpdate(cmp.Or(c.Branch, icetable.MainBranch), s.SnapshotID, icetable.BranchRef,
			*cmp.Or(branch.MaxRefAgeMs, new(int64)), *cmp.Or(branch.MaxSnapshotAgeMs, new(int64)), *cmp.Or(branch.MinSnapshotsToKeep, new(int)))
		if t.update(current, []icetable.Update{icetable.NewAddSnapshotUpdate(s), move}) {
			return s.SnapshotID
		}
	}
}

func (t *Table) snapshot(current *table.Table, c Change) *icetable.Snapshot {
	t.t.Helper()
	m := current.Metadata
	s := &icetable.Snapshot{
		SnapshotID: table.NewSnapshotID(), TimestampMs: max(time.Now().UnixMilli(), m.LastUpdatedMillis()), SchemaID: new(m.CurrentSchema().ID),
		Summary: &icetable.Summary{Operation: icetable.OpAppend, Properties: map[string]string{}},
	}
	if len(c.Remove) > 0 || slices.ContainsFunc(c.Add, func(f manifest.File) bool { return f.Content != manifest.Data }) {
		s.Summary.Operation = icetable.OpOverwrite
	}
	if c.Sequence > 0 {
		s.Summary.Operation = icetable.OpReplace
	}
	parent := cmp.Or(m.SnapshotByName(c.Branch), m.CurrentSnapshot())
	if parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	if m.Version() > 1 {
		s.SequenceNumber = m.LastSequenceNumber() + 1
	}
	header := manifest.ListHeader{Version: m.Version(), SnapshotID: s.SnapshotID, ParentID: s.ParentSnapshotID, Sequence: s.SequenceNumber, FirstRowID: m.NextRowID()}
	list := t.manifests(current, parent, s.SnapshotID, c)
	maps.Copy(s.Summary.Properties, Totals(list))
	maps.Copy(s.Summary.Properties, c.Summary)
	data, rowIDs := manifest.WriteList(header, list)
	if m.Version() > 2 {
		s.FirstRowID, s.AddedRows = &header.FirstRowID, &rowIDs
	}
	s.ManifestList = current.MetadataPath(fmt.Sprintf("snap-%d.avro", s.SnapshotID))
	t.must(t.Files.Write(t.t.Context(), s.ManifestList, data))
	return s
}

func (t *Table) manifests(current *table.Table, parent *icetable.Snapshot, id int64, c Change) []table.Manifest {
	t.t.Helper()
	ctx, w := t.t.Context(), current.NewWriter(id)
	for _, f := range c.Add {
		t.must(w.Add(ctx, manifest.Added, &table.Entry{File: f, Sequence: cmp.Or(c.Sequence, manifest.Inherit)}))
	}
	removed := func(e *table.Entry) bool {
		return slices.ContainsFunc(c.Remove, func(f manifest.File) bool { return f.Path == e.Path && f.ContentOffset == e.ContentOffset })
	}
	list, err := current.ManifestsOf(ctx, parent)
	t.must(err)
	list = slices.DeleteFunc(list, func(m table.Manifest) bool {
		if len(c.Remove) == 0 && !c.Merge {
			return m.Empty()
		}
		var live []*table.Entry
		t.must(current.ScanManifests(ctx, []table.Manifest{m}, func(e *table.Entry) error { live = append(live, e); return nil }))
		if !c.Merge && !slices.ContainsFunc(live, removed) {
			return m.Empty()
		}
		for _, e := range live {
			status := manifest.Existing
			if removed(e) {
				status = manifest.Deleted
			}
			t.must(w.Add(ctx, status, e))
		}
		return true
	})
	fresh, err := w.Finish(ctx)
	t.must(err)
	return append(fresh, list...)
}

// Totals are those that Iceberg's libraries put in the summary of a snapshot with these manifests.
func Totals(list []table.Manifest) map[string]string {
	var tally manifest.Tally
	for i := range list {
		tally.Add(&list[i])
	}
	data, deletes := tally.Live[manifest.DataManifests], tally.Live[manifest.DeleteManifests]
	return map[string]string{"total-data-files": fmt.Sprint(data.Files), "total-records": fmt.Sprint(data.Rows), "total-delete-files": fmt.Sprint(deletes.Files)}
}
