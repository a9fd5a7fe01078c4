package undo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
)

// unmarker takes the "deleted" marks off files that are live again. When Iceberg's Java library expires a snapshot, it
// deletes the files that this snapshot marked, without asking whether a later one has them.
type unmarker struct {
	*table.Amender
	// manifests has what stands in for each manifest that was looked at: itself, another, or nil for none.
	manifests map[string]*table.Manifest
	lists     map[string]*document.Amendment
}

// place is a file, or one deletion vector in a file.
type place struct {
	path   string
	offset int64
}

func placeOf(e *table.Entry) place { return place{e.Path, e.ContentOffset} }

func newUnmarker() *unmarker {
	return &unmarker{table.NewAmender(), map[string]*table.Manifest{}, map[string]*document.Amendment{}}
}

// inRestored amends snapshots that come back after their compaction has been undone.
func (u *unmarker) inRestored(ctx context.Context, t *table.Table, r document.Removed) ([]document.Amendment, error) {
	preview, err := t.Preview(document.Edit{Restore: document.Removed{Snapshots: r.Snapshots}})
	if err != nil {
		return nil, err
	}
	var snapshots []icetable.Snapshot
	for _, id := range r.SnapshotIDs() {
		snapshots = append(snapshots, *preview.Metadata.SnapshotByID(id))
	}
	// Only marks that icetender made, on main, can be on a file that it has swapped back in.
	ours := map[int64]bool{}
	for s := range preview.Ancestry(preview.Metadata.CurrentSnapshot()) {
		ours[s.SnapshotID] = summaryOf(s, table.SummaryRun) != ""
	}
	if !slices.ContainsFunc(snapshots, func(s icetable.Snapshot) bool { return ours[s.SnapshotID] }) {
		return nil, nil
	}
	live := map[place]bool{}
	list, err := t.Manifests(ctx)
	if err == nil {
		err = t.ScanManifests(ctx, list, func(e *table.Entry) error { live[placeOf(e)] = true; return nil })
	}
	if err != nil && !table.IsDamaged(err) {
		return nil, err
	}
	return u.amend(ctx, preview, snapshots, live, func(m table.Manifest) bool { return ours[m.SnapshotID] })
}

// amend writes new lists for those of the snapshots that mark a live file in one of the chosen manifests.
func (u *unmarker) amend(ctx context.Context, t *table.Table, snapshots []icetable.Snapshot, live map[place]bool, chosen func(table.Manifest) bool) (amendments []document.Amendment, err error) {
	for _, s := range snapshots {
		amendment, known := u.lists[s.ManifestList]
		if !known || s.ManifestList == "" {
			if amendment, err = u.amendOne(ctx, t, &s, live, chosen); err != nil {
				return nil, err
			}
			u.lists[s.ManifestList] = amendment
		}
		if amendment != nil {
			amendments = append(amendments, *amendment)
		}
	}
	return amendments, nil
}

func (u *unmarker) amendOne(ctx context.Context, t *table.Table, s *icetable.Snapshot, live map[place]bool, chosen func(table.Manifest) bool) (*document.Amendment, error) {
	old, err := t.ListOf(ctx, s)
	if table.IsDamaged(err) {
		return nil, nil // What cannot be read marks nothing.
	} else if err != nil {
		return nil, err
	}
	var list []table.Manifest
	changed := false
	for _, m := range old {
		next := &m
		if m.Files[manifest.Deleted] != 0 && chosen(m) {
			if next, err = u.unmarked(ctx, t, m, live); err != nil {
				return nil, err
			}
		}
		if changed = changed || next == nil || next.Path != m.Path; next != nil {
			list = append(list, *next)
		}
	}
	if !changed {
		return nil, nil
	}
	amendment, err := u.List(ctx, t, s, list)
	return &amendment, err
}

func (u *unmarker) unmarked(ctx context.Context, t *table.Table, m table.Manifest, live map[place]bool) (*table.Manifest, error) {
	// Two branches can give the rows of one manifest different ids.
	key := fmt.Sprint(m.Path, " ", *cmp.Or(m.FirstRowID, new(int64(-1))))
	if next, known := u.manifests[key]; known {
		return next, nil
	}
	entries, err := t.AllEntries(ctx, m)
	if table.IsDamaged(err) {
		return &m, nil
	} else if err != nil {
		return nil, err
	}
	next := &m
	switch kept := slices.DeleteFunc(slices.Clone(entries), func(e *table.Entry) bool { return e.Status == manifest.Deleted && live[placeOf(e)] }); len(kept) {
	case len(entries):
	case 0:
		next = nil
	default:
		if *next, err = u.Manifest(ctx, t, m, kept); err != nil {
			return nil, err
		}
	}
	u.manifests[key] = next
	return next, nil
}

func summaryOf(s *icetable.Snapshot, key string) string {
	if s.Summary == nil {
		return ""
	}
	return s.Summary.Properties[key]
}
