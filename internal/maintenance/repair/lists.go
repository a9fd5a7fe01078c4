package repair

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/verify"
)

// rebuildLists works out the lists that are lost, and those that a writer built on a list that was cut short.
func (p *plan) rebuildLists(ctx context.Context) error {
	newestFirst := slices.Clone(p.report.Snapshots)
	slices.Reverse(newestFirst)
	for _, pass := range []struct {
		snapshots []*verify.Snapshot
		rebuild   func(context.Context, *verify.Snapshot) error
	}{{newestFirst, p.fromChildren}, {p.report.Snapshots, p.fromParent}} {
		for _, s := range pass.snapshots {
			if _, done := p.lists[s.SnapshotID]; done || len(s.Damage) == 0 {
				continue
			}
			if err := pass.rebuild(ctx, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// draft is a manifest list that is being worked out.
type draft struct {
	snapshot *icetable.Snapshot
	// kept are manifests that exist, and loose the entries that need new ones.
	kept  []table.Manifest
	loose []*table.Entry
}

func (p *plan) fromChildren(ctx context.Context, s *verify.Snapshot) error {
	for _, child := range p.childrenOf(s.Snapshot) {
		list, err := p.listOf(ctx, child)
		if err != nil || !s.ListLost() {
			return err
		}
		d, whole := draft{snapshot: s.Snapshot}, list != nil && !byUndo(child)
		for _, m := range list {
			if m.SnapshotID != child.SnapshotID {
				d.kept = append(d.kept, m)
				continue
			} else if m.Files[manifest.Existing] == 0 && m.Files[manifest.Deleted] == 0 {
				continue
			}
			entries, known, err := p.entriesOf(ctx, m)
			if err != nil {
				return err
			}
			whole = whole && known
			d.loose = append(d.loose, slices.DeleteFunc(slices.Clone(entries), func(e *table.Entry) bool { return !predates(e, child) })...)
		}
		// An append removes nothing, so it shows all of its parent's files even where there are no totals to prove it.
		appended := child.Summary != nil && child.Summary.Operation == icetable.OpAppend && s.Damage[0].Kind != verify.CutShort
		if whole {
			if done, err := p.settle(ctx, d, appended); done || err != nil {
				return err
			}
		}
	}
	return nil
}

// fromParent applies the snapshot's own manifests to its parent's list. It takes them from what is left of the
// snapshot's list and then, if those are not all, from the table's metadata folder.
func (p *plan) fromParent(ctx context.Context, s *verify.Snapshot) (err error) {
	before, parent := []table.Manifest{}, p.view.ParentOf(s.Snapshot)
	if parent != nil {
		before, err = p.listOf(ctx, parent)
	}
	if err != nil || before == nil || parent == nil && s.ParentSnapshotID != nil {
		return err
	}
	if byUndo(s.Snapshot) || !s.ListLost() && (parent == nil || p.lists[parent.SnapshotID] == nil) {
		return nil
	}
	own, err := p.view.ListOf(ctx, s.Snapshot)
	if err != nil && !table.IsDamaged(err) {
		return err
	}
	own = slices.DeleteFunc(own, func(m table.Manifest) bool { return m.SnapshotID != s.SnapshotID })
	if done, err := p.apply(ctx, s.Snapshot, before, own, nil); done || err != nil || !s.ListLost() {
		return err
	}
	stored, err := p.view.StoredManifestsOf(ctx, s.Snapshot)
	if stored = table.Except(stored, own); err != nil || len(stored) == 0 {
		return err
	}
	if s.FirstRowID != nil {
		// A list deals out row ids in its own order, which is lost with it.
		data := slices.DeleteFunc(slices.Concat(own, stored), func(m table.Manifest) bool { return m.Kind != table.DataManifests })
		for i := range stored {
			if len(data) == 1 && stored[i].Kind == table.DataManifests {
				stored[i].FirstRowID = s.FirstRowID
			}
		}
	}
	_, err = p.apply(ctx, s.Snapshot, before, own, stored)
	return err
}

func (p *plan) apply(ctx context.Context, s *icetable.Snapshot, before, own, stored []table.Manifest) (done bool, err error) {
	d, mentioned, added, touches := draft{snapshot: s, kept: own}, map[table.Identity]bool{}, int64(0), false
	for i, m := range slices.Concat(own, stored) {
		entries, known, err := p.entriesOf(ctx, m)
		if !known {
			return false, err
		}
		for _, e := range entries {
			// A try at the commit that failed may have left a manifest with the same entries.
			if id := table.IdentityOf(e); mentioned[id] {
				continue
			}
			if mentioned[table.IdentityOf(e)] = true; i >= len(own) && e.Status != manifest.Deleted {
				d.loose = append(d.loose, e)
			}
			if touches = touches || predates(e, s); !predates(e, s) && e.Status != manifest.Deleted {
				added++
			}
		}
	}
	// The totals alone would not notice a file that was replaced by one with as many rows.
	if added < summed(s, "added-data-files", "added-delete-files") {
		return false, nil
	}
	for _, m := range before {
		var entries []*table.Entry
		if touches && !m.Empty() {
			var known bool
			if entries, known, err = p.entriesOf(ctx, m); !known {
				return false, err
			}
		}
		entries = slices.DeleteFunc(slices.Clone(entries), func(e *table.Entry) bool { return e.Status == manifest.Deleted })
		rest := slices.DeleteFunc(slices.Clone(entries), func(e *table.Entry) bool { return mentioned[table.IdentityOf(e)] })
		if len(rest) < len(entries) {
			d.loose = append(d.loose, rest...)
		} else if !m.Empty() {
			d.kept = append(d.kept, m)
		}
	}
	return p.settle(ctx, d, false)
}

func summed(s *icetable.Snapshot, keys ...string) (sum int64) {
	for _, key := range keys {
		if s.Summary != nil {
			n, _ := strconv.ParseInt(s.Summary.Properties[key], 10, 64)
			sum += n
		}
	}
	return sum
}

// settle takes a draft for the snapshot's list if the totals confirm it or, if it is certain, if there are none.
func (p *plan) settle(ctx context.Context, d draft, certain bool) (done bool, err error) {
	s, list := d.snapshot, append([]table.Manifest{}, d.kept...)
	made := map[string][]*table.Entry{}
	var rows []table.Manifest
	for _, e := range d.loose {
		m := table.Manifest{SpecID: e.SpecID, SnapshotID: s.SnapshotID, Sequence: s.SequenceNumber}
		if e.Content != manifest.Data {
			m.Kind = table.DeleteManifests
		} else {
			m.FirstRowID = s.FirstRowID
		}
		// No file has such a path. It only stands for the manifest until that is written.
		m.Path = fmt.Sprintf("rebuilt for %d: kind %d, spec %d", s.SnapshotID, m.Kind, m.SpecID)
		if made[m.Path] == nil {
			rows = append(rows, m)
		}
		made[m.Path] = append(made[m.Path], adopt(m, []*table.Entry{e})...)
		if m.FirstRowID != nil && e.FirstRowID == nil {
			return false, nil
		}
	}
	for _, m := range rows {
		list = append(list, counted(m, made[m.Path]))
	}
	recounted := slices.Clone(list)
	for i, m := range d.kept {
		if s.FirstRowID != nil && m.Kind == table.DataManifests && m.FirstRowID == nil {
			return false, nil
		}
		if known := p.examiner.Manifest(&m); !m.Counted() || known != nil && !known.Lost() {
			entries, _, err := p.entriesOf(ctx, m)
			if recounted[i] = counted(m, entries); err != nil {
				return false, err
			}
		}
	}
	if totals := table.CompareTotalsWith(s, recounted); !totals.Confirms() && (totals.Stated || !certain) {
		return false, nil
	}
	maps.Copy(p.rebuilt, made)
	p.lists[s.SnapshotID] = list
	return true, nil
}
