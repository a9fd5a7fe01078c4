package repair

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/run"
)

// writer writes the manifests and lists of one round. A try that loses a race uses again what the last one wrote.
type writer struct {
	*table.Amender
	// manifests has what stands in for each damaged row, or nil if nothing does.
	manifests map[standIn]*table.Manifest
	// dropped has the rows that each of those lacks.
	dropped map[standIn]int64
	lists   map[string]document.Amendment
}

// standIn is a manifest as one list has it. Two branches can give the rows of one manifest different ids.
type standIn struct {
	path       string
	firstRowID int64
}

func newWriter() *writer {
	return &writer{table.NewAmender(), map[standIn]*table.Manifest{}, map[standIn]int64{}, map[string]document.Amendment{}}
}

// listFor writes the manifests that a snapshot's new list needs, and returns that list and the rows that it lacks. With
// exact set, it replaces only lost manifests, and corrects and drops nothing.
func (w *writer) listFor(ctx context.Context, p *plan, s *verify.Snapshot, exact bool) (list []table.Manifest, dropped int64, err error) {
	rows, err := p.listOf(ctx, s.Snapshot)
	if err != nil {
		return nil, 0, err
	}
	for _, m := range rows {
		key := standIn{m.Path, *cmp.Or(m.FirstRowID, new(int64(-1)))}
		_, rebuilt := p.rebuilt[m.Path]
		known := p.examiner.Manifest(&m)
		if !rebuilt && (exact || known == nil || !p.changes(known)) {
			list = append(list, m)
			continue
		}
		if _, written := w.manifests[key]; !written {
			if w.manifests[key], w.dropped[key], err = w.replace(ctx, p, m, exact); err != nil {
				delete(w.manifests, key)
				return nil, 0, err
			}
		}
		if dropped += w.dropped[key]; w.manifests[key] != nil {
			list = append(list, *w.manifests[key])
		}
	}
	return list, dropped, nil
}

// changes reports whether a damaged manifest that was not rebuilt is corrected or dropped.
func (p *plan) changes(m *verify.Manifest) bool {
	if m.Lost() {
		return p.drops(m.Row.Kind == table.DataManifests)
	}
	return len(m.Damage) > 0 || slices.ContainsFunc(m.Files, func(f *verify.File) bool { return f.Corrected != nil || p.dropsFile(f) })
}

func (w *writer) replace(ctx context.Context, p *plan, m table.Manifest, exact bool) (_ *table.Manifest, dropped int64, err error) {
	entries, known, err := p.entriesOf(ctx, m)
	if err != nil {
		return nil, 0, err
	} else if !known && m.Kind == table.DataManifests {
		return nil, liveAmount(m).Rows, nil
	}
	// The files of a rebuilt manifest have not been examined as its own, so the next round sees to them.
	_, rebuilt := p.rebuilt[m.Path]
	var kept []*table.Entry
	for _, e := range entries {
		switch f := p.examiner.File(e); {
		case exact || rebuilt || f == nil || e.Status == manifest.Deleted:
		case p.dropsFile(f):
			if e.Content == manifest.Data {
				dropped += e.Records
			}
			continue
		case f.Corrected != nil:
			e = new(*e)
			e.Size, e.Records, e.Metrics = f.Corrected.Size, f.Corrected.Records, f.Corrected.Metrics
		}
		kept = append(kept, e)
	}
	if len(kept) == 0 {
		return nil, dropped, nil
	}
	written, err := w.Manifest(ctx, p.view, m, kept)
	return &written, dropped, err
}

// restoreLists writes the missing lists that could be rebuilt at their own paths, which works in any catalog.
func (s *session) restoreLists(ctx context.Context, job maintenance.Job) (mends []mend, err error) {
	p, w := s.plan, newWriter()
	for _, m := range p.of(listInPlace) {
		snapshot := p.report.Snapshots[slices.IndexFunc(p.report.Snapshots, func(s *verify.Snapshot) bool { return s.ManifestList == m.path })]
		list, _, err := w.listFor(ctx, p, snapshot, true)
		if err == nil {
			err = job.Fence(ctx)
		}
		if err == nil {
			err = p.view.RestoreList(ctx, snapshot.Snapshot, list)
		}
		if err != nil {
			return mends, err
		}
		mends = append(mends, m)
	}
	return mends, nil
}

// commit makes all of a plan's other mends in one commit. If another writer gets in first, only its new snapshots are
// examined, and they are mended too.
func (s *session) commit(ctx context.Context, job maintenance.Job) ([]mend, error) {
	p, w := s.plan, newWriter()
	_, err := s.table.Update(ctx, job.CommitOptions(), func(current *table.Table) (_ table.Change, err error) {
		if current != s.table {
			next, err := s.planFor(ctx, current)
			if err != nil {
				return table.Change{}, err
			}
			p = next
		}
		return w.stage(ctx, p, job)
	})
	if err != nil {
		return nil, err
	}
	return p.of(committed), nil
}

func (w *writer) stage(ctx context.Context, p *plan, job maintenance.Job) (change table.Change, err error) {
	t := p.view
	var amendments []document.Amendment
	for i, s := range p.amended {
		job.Report("writing manifests", run.Figure{Done: int64(i), Total: int64(len(p.amended))}, run.Figure{})
		isHead := s.SnapshotID == t.Version().SnapshotID
		if amendment, written := w.lists[s.ManifestList]; written && !isHead && amendment.SnapshotID == s.SnapshotID {
			amendments = append(amendments, amendment)
			continue
		}
		list, dropped, err := w.listFor(ctx, p, s, false)
		if err != nil {
			return change, err
		}
		if !t.FixedHistory {
			if w.lists[s.ManifestList], err = w.amend(ctx, t, s, list, dropped); err != nil {
				return change, err
			}
			amendments = append(amendments, w.lists[s.ManifestList])
		}
		// Engines that remember a table by its snapshot's id need a new one to notice the repair. It is left out only if it
		// would keep a branch from being published.
		if _, until := t.Unpublished(job.Now); isHead && (t.FixedHistory || until.IsZero()) {
			if change, err = w.addSnapshot(ctx, t, job, list, dropped); err != nil {
				return change, err
			}
		}
	}
	change.Edit.Amend, change.Edit.Defaults = amendments, p.edit.Defaults
	change.Edit.SetStatistics, change.Edit.RemoveSnapshots = p.edit.SetStatistics, p.edit.RemoveSnapshots
	// Statistics that are being mended are not carried over as they were. The next round carries them.
	if len(p.edit.SetStatistics) > 0 {
		change.Edit.Statistics = nil
	}
	for name, ref := range t.Metadata.Refs() {
		change.Requirements = append(change.Requirements, icetable.AssertRefSnapshotID(name, &ref.SnapshotID))
	}
	if change.Landed == nil {
		// If it has, the next plan is empty.
		change.Landed = func(*table.Table) bool { return false }
	}
	return change, nil
}

func (w *writer) amend(ctx context.Context, t *table.Table, s *verify.Snapshot, list []table.Manifest, dropped int64) (document.Amendment, error) {
	amendment, err := w.List(ctx, t, s.Snapshot, list)
	if err == nil {
		amendment.Summary, err = w.Totals(ctx, t, list)
	}
	if err == nil && dropped > 0 {
		amendment.Summary[table.SummaryDropped] = strconv.FormatInt(dropped+summed(s.Snapshot, table.SummaryDropped), 10)
	}
	return amendment, err
}

func (w *writer) addSnapshot(ctx context.Context, t *table.Table, job maintenance.Job, list []table.Manifest, dropped int64) (table.Change, error) {
	operation, summary := icetable.OpReplace, map[string]string{}
	if dropped > 0 {
		operation, summary["deleted-records"] = icetable.OpDelete, strconv.FormatInt(dropped, 10)
	}
	return w.AddSnapshot(ctx, t, job.CommitOptions(), operation, summary, slices.DeleteFunc(slices.Clone(list), func(m table.Manifest) bool { return m.Empty() }))
}
