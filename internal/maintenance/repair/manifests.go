package repair

import (
	"context"
	"slices"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/verify"
)

// A snapshot's files are its parent's, with those that it added and without those that it deleted. So what a lost
// manifest or list held can be worked out from a neighbouring snapshot. The result counts only if it has exactly the
// files and rows that the manifest's row in its list, or the snapshot's totals, say.

// rebuild goes on for as long as one rebuilt file makes another possible.
func (p *plan) rebuild(ctx context.Context) error {
	holders := map[*verify.Manifest][]*verify.Snapshot{}
	var lost []*verify.Manifest
	for _, s := range p.report.Snapshots {
		for _, m := range s.Manifests {
			if !m.Lost() {
				continue
			} else if holders[m] == nil {
				lost = append(lost, m)
			}
			holders[m] = append(holders[m], s)
		}
	}
	for known := -1; known < len(p.rebuilt)+len(p.lists); {
		known = len(p.rebuilt) + len(p.lists)
		for _, m := range lost {
			if err := p.rebuildManifest(ctx, m.Row, holders[m]); err != nil {
				return err
			}
		}
		if err := p.rebuildLists(ctx); err != nil {
			return err
		}
	}
	return nil
}

// listOf is a snapshot's manifests, as rebuilt if they were. It is nil if they are not known.
func (p *plan) listOf(ctx context.Context, s *icetable.Snapshot) ([]table.Manifest, error) {
	if list, rebuilt := p.lists[s.SnapshotID]; rebuilt {
		return append([]table.Manifest{}, list...), nil
	}
	if damaged := p.damaged[s.SnapshotID]; damaged != nil && damaged.ListLost() {
		return nil, nil
	}
	list, err := p.view.ListOf(ctx, s)
	return append([]table.Manifest{}, list...), err
}

// entriesOf is a manifest's entries, as rebuilt if they were. They must not be changed.
func (p *plan) entriesOf(ctx context.Context, m table.Manifest) (entries []*table.Entry, known bool, err error) {
	if entries, rebuilt := p.rebuilt[m.Path]; rebuilt {
		return entries, true, nil
	}
	if entries, err = p.view.AllEntries(ctx, m); table.IsDamaged(err) {
		return nil, false, nil
	}
	return entries, err == nil, err
}

func (p *plan) childrenOf(s *icetable.Snapshot) (children []*icetable.Snapshot) {
	if p.children == nil {
		p.children = map[int64][]*icetable.Snapshot{}
		for _, child := range p.view.Metadata.Snapshots() {
			if parent := child.ParentSnapshotID; parent != nil {
				p.children[*parent] = append(p.children[*parent], &child)
			}
		}
	}
	return slices.Clone(p.children[s.SnapshotID])
}

func (p *plan) rebuildManifest(ctx context.Context, m table.Manifest, holders []*verify.Snapshot) error {
	if _, done := p.rebuilt[m.Path]; done || !m.Counted() {
		return nil
	}
	if m.Empty() {
		p.rebuilt[m.Path] = nil
		return nil
	}
	holds := map[int64]bool{}
	for _, s := range holders {
		holds[s.SnapshotID] = true
	}
	for _, s := range holders {
		for _, witness := range append(p.childrenOf(s.Snapshot), p.view.ParentOf(s.Snapshot)) {
			if witness == nil || holds[witness.SnapshotID] {
				continue
			}
			entries, err := p.unaccounted(ctx, m, s.Snapshot, witness)
			if err != nil {
				return err
			}
			if entries = adopt(m, entries); fits(m, counted(m, entries)) {
				p.rebuilt[m.Path] = entries
				return nil
			}
		}
	}
	return nil
}

// fits compares a manifest's row with the counts of what may be its entries. Format 1 has no sequence numbers by which
// to tell which of them its commit added.
func fits(m, found table.Manifest) bool {
	return liveAmount(found) == liveAmount(m) && (m.Sequence == 0 || found.Files[manifest.Added] >= m.Files[manifest.Added])
}

// byUndo reports whether an undo made the snapshot. It lists as existing some files that its parent lacks.
func byUndo(s *icetable.Snapshot) bool {
	return s.Summary != nil && s.Summary.Properties[table.SummaryCure] == maintenance.Undo
}

// unaccounted is the files that a neighbour shows a snapshot to have had, and that its other manifests lack.
func (p *plan) unaccounted(ctx context.Context, m table.Manifest, s, witness *icetable.Snapshot) (found []*table.Entry, err error) {
	ours, err := p.listOf(ctx, s)
	if err != nil {
		return nil, err
	}
	theirs, err := p.listOf(ctx, witness)
	if err != nil || ours == nil || theirs == nil {
		return nil, err
	}
	alike := func(list []table.Manifest) []table.Manifest {
		return slices.DeleteFunc(list, func(o table.Manifest) bool { return o.Kind != m.Kind || o.SpecID != m.SpecID || o.Path == m.Path })
	}
	later := s.ParentSnapshotID == nil || *s.ParentSnapshotID != witness.SnapshotID
	if !later && (m.Files[manifest.Added] > 0 || byUndo(s)) {
		// The parent cannot show such files, but may have others with as many rows that the snapshot replaced.
		return nil, nil
	}
	accounted, crowded := map[table.Identity]bool{}, false
	for _, other := range alike(table.Except(ours, theirs)) {
		entries, known, err := p.entriesOf(ctx, other)
		if err != nil {
			return nil, err
		}
		crowded = crowded || !known
		for _, e := range entries {
			accounted[table.IdentityOf(e)] = accounted[table.IdentityOf(e)] || e.Status != manifest.Deleted || !later
		}
	}
	for _, other := range alike(table.Except(theirs, ours)) {
		entries, _, err := p.entriesOf(ctx, other)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			had := later && predates(e, witness) && (!byUndo(witness) || addedWith(m, e)) || !later && e.Status != manifest.Deleted
			// Where another manifest is lost too, only the files that this one's own commit added can be told apart.
			if had && !accounted[table.IdentityOf(e)] && (!crowded || m.Files[manifest.Existing] == 0 && addedWith(m, e)) {
				found = append(found, e)
			}
		}
	}
	return found, nil
}

// predates reports whether an entry in a snapshot's own manifest shows that its parent had the file.
func predates(e *table.Entry, s *icetable.Snapshot) bool {
	return (e.Status == manifest.Deleted) == (e.SnapshotID == s.SnapshotID)
}

// addedWith reports whether the commit that wrote a manifest also added an entry's file. A deleted entry has the id of
// the snapshot that deleted it, so there only the sequence number tells.
func addedWith(m table.Manifest, e *table.Entry) bool {
	if e.Status == manifest.Deleted {
		return m.Sequence > 0 && e.FileSequence == m.Sequence
	}
	return e.SnapshotID == m.SnapshotID
}

// adopt copies another snapshot's entries, as live ones of the manifest m.
func adopt(m table.Manifest, entries []*table.Entry) (adopted []*table.Entry) {
	for _, e := range entries {
		own := *e
		if own.Status = manifest.Existing; addedWith(m, e) {
			own.Status = manifest.Added
		}
		if e.Status == manifest.Deleted {
			own.SnapshotID = m.SnapshotID
		}
		if m.FirstRowID == nil {
			own.FirstRowID = nil
		}
		adopted = append(adopted, &own)
	}
	return adopted
}

// counted is a manifest's row with the counts of some entries.
func counted(m table.Manifest, entries []*table.Entry) table.Manifest {
	m.Files, m.Rows = [3]int64{}, [3]int64{}
	for _, e := range entries {
		m.Files[e.Status]++
		m.Rows[e.Status] += e.Records
	}
	return m
}

func liveAmount(m table.Manifest) manifest.Amount {
	live := func(counts [3]int64) int64 { return max(counts[manifest.Added], 0) + max(counts[manifest.Existing], 0) }
	return manifest.Amount{Files: live(m.Files), Rows: live(m.Rows)}
}
