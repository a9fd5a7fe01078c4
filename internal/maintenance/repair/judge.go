package repair

import (
	"context"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/units"
)

const fixedHistory = "a REST catalog cannot change a snapshot that is not the current one, so this stays until it expires"

// judge decides whether a damaged snapshot gets a new list.
func (p *plan) judge(ctx context.Context, s *verify.Snapshot) error {
	isHead := s.SnapshotID == p.view.Version().SnapshotID
	_, rebuilt := p.lists[s.SnapshotID]
	switch {
	case rebuilt && s.Damage[0].Kind == verify.Missing:
		p.mend(listInPlace, s.ManifestList, map[string]int64{listsRebuilt: 1}, "rebuild the manifest list %s", s.ManifestList)
		return nil
	case s.ListLost() && !rebuilt:
		p.judgeLostList(s)
		return nil
	case p.view.FixedHistory && !isHead:
		for _, d := range s.All() {
			p.remain(d, fixedHistory)
		}
		return nil
	}
	changes := false
	switch {
	case rebuilt:
		changes = true
		p.mend(committed, s.ManifestList, map[string]int64{listsRebuilt: 1}, "rebuild the manifest list %s", s.ManifestList)
	case len(s.Damage) > 0:
		if explained, err := p.onlyTotalsAreWrong(ctx, s); err != nil {
			return err
		} else if !explained && !p.options.Bool(DropMissing) {
			// A new list would come with new totals, which are the only sign of the loss.
			p.remain(s.Damage[0], "files may have been lost from the list, and %s accepts it as it is", p.command(DropMissing))
			return nil
		}
		changes = true
		p.mend(committed, s.ManifestList, map[string]int64{corrections: 1}, "correct the totals: %s", s.Damage[0].Text)
	}
	for _, m := range s.Manifests {
		changes = p.judgeManifest(m) || changes
	}
	if changes {
		p.amended = append(p.amended, s)
	}
	return nil
}

// onlyTotalsAreWrong is false if the totals count files that the list lacks, and nothing shows that none was lost.
func (p *plan) onlyTotalsAreWrong(ctx context.Context, s *verify.Snapshot) (bool, error) {
	for ancestor := range p.view.Ancestry(s.Snapshot) {
		if known := p.damaged[ancestor.SnapshotID]; known != nil && known.ListLost() {
			// This is where a shortfall would have come from.
			return false, nil
		}
		totals, err := p.view.CompareTotals(ctx, ancestor)
		if table.IsDamaged(err) {
			return false, nil
		} else if err != nil || !totals.Short || ancestor.ParentSnapshotID == nil {
			return err == nil, err
		}
	}
	return false, nil
}

func (p *plan) judgeLostList(s *verify.Snapshot) {
	d, t := s.Damage[0], p.view
	for ref, at := range t.Metadata.Refs() {
		if at.SnapshotID != s.SnapshotID {
			continue
		}
		if parent := t.ParentOf(s.Snapshot); s.SnapshotID == t.Version().SnapshotID && parent != nil {
			p.remain(d, "%s gives up that commit", table.RollbackCommand(t.Name, parent.SnapshotID))
		} else {
			p.remain(d, "put it back from a backup, or drop the %s %s", at.SnapshotRefType, ref)
		}
		return
	}
	switch {
	case p.hidesCheckpoint(s):
		p.remain(d, "a streaming job needs snapshot %d to find its checkpoint, until it has committed again", s.SnapshotID)
	case p.options.Bool(DropMissing):
		p.edit.RemoveSnapshots = append(p.edit.RemoveSnapshots, s.SnapshotID)
		p.mend(committed, d.Path, map[string]int64{snapshotsRemoved: 1}, "remove snapshot %d, whose manifest list %s is lost", s.SnapshotID, d.Path)
	default:
		p.remain(d, "%s removes snapshot %d", p.command(DropMissing), s.SnapshotID)
	}
}

// hidesCheckpoint reports whether the newest job of some engine has to pass this snapshot on its way back through main.
func (p *plan) hidesCheckpoint(s *verify.Snapshot) bool {
	engines, passed := map[string]bool{}, false
	for ancestor := range p.view.Ancestry(p.view.Metadata.CurrentSnapshot()) {
		passed = passed || ancestor.SnapshotID == s.SnapshotID
		for _, writer := range gc.WritersOf(ancestor) {
			if passed && !engines[writer.Engine] {
				return true
			}
			engines[writer.Engine] = true
		}
	}
	return false
}

// drops reports whether a lost manifest or file is to be taken out. Without a delete file, deleted rows come back.
func (p *plan) drops(holdsData bool) bool {
	return p.options.Bool(DropMissing) && (holdsData || p.options.Bool(DropDeletes))
}

// dropsFile is false for a file with a damaged page, most of whose rows can still be saved.
func (p *plan) dropsFile(f *verify.File) bool {
	return f.Lost() && f.Damage[0].Kind != verify.Undecodable && p.drops(f.Entry.Content == manifest.Data)
}

// judgeManifest reports whether a manifest is replaced or dropped.
func (p *plan) judgeManifest(m *verify.Manifest) (changes bool) {
	if _, rebuilt := p.rebuilt[m.Row.Path]; rebuilt {
		p.mend(committed, m.Row.Path, map[string]int64{manifestsRebuilt: 1}, "rebuild the manifest %s", m.Row.Path)
		return true
	} else if m.Lost() {
		p.judgeLoss(m.Damage[0], m.Row.SnapshotID, m.Row.Kind == table.DataManifests, liveAmount(m.Row).Files, liveAmount(m.Row).Rows)
		return p.drops(m.Row.Kind == table.DataManifests)
	}
	for _, d := range m.Damage {
		changes = true
		p.mend(committed, d.Path, map[string]int64{corrections: 1}, "correct %s", d)
	}
	for _, f := range m.Files {
		changes = changes || f.Corrected != nil || p.dropsFile(f)
		for _, d := range f.Damage {
			switch {
			case d.Kind == verify.Undecodable && f.Entry.Content != manifest.Data:
				p.remain(d, "put a good copy in its place or, to let its deleted rows come back, move it away and run %s", p.command(DropMissing, DropDeletes))
			case d.Kind == verify.Undecodable:
				p.remain(d, "put a good copy in its place or, to give up its rows, move it away and run %s", p.command(DropMissing))
			case d.Lost():
				p.judgeLoss(d, f.AddedBy, f.Entry.Content == manifest.Data, 1, f.Entry.Records)
			case d.Kind == verify.WrongPartition:
				p.remain(d, "write its rows again with the engine that wrote them")
			case f.Corrected == nil:
				p.remain(d, "it may not be the file that was committed, so put that one back, or write its rows again")
			default:
				p.mend(committed, d.Path, map[string]int64{corrections: 1}, "correct %s", d)
			}
		}
	}
	return changes
}

func (p *plan) judgeLoss(d verify.Damage, addedBy int64, holdsData bool, files, rows int64) {
	figures := map[string]int64{filesDropped: files}
	where := "earlier snapshots"
	if p.inHead[d] {
		where = "the table"
	}
	switch {
	case p.drops(holdsData) && holdsData:
		if p.inHead[d] {
			figures[rowsDropped] = rows
		}
		p.mend(committed, d.Path, figures, "drop %s, and with it %s, from %s", d.Path, units.Count(rows, "row"), where)
	case p.drops(holdsData):
		p.mend(committed, d.Path, figures, "drop %s from %s, so that the rows of its %s come back", d.Path, where, units.Count(rows, "delete"))
	case holdsData:
		p.remain(d, "%s%s drops its %s from %s", p.gentler(d, addedBy), p.command(DropMissing), units.Count(rows, "row"), where)
	default:
		p.remain(d, "%s%s drops it from %s, and the rows of its %s then come back", p.gentler(d, addedBy), p.command(DropMissing, DropDeletes), where, units.Count(rows, "delete"))
	}
}

func (p *plan) judgeFlaws() {
	for _, flaw := range p.report.Flaws {
		if p.view.FixedHistory && flaw.Cure.ChangesHistory() {
			p.remain(flaw.Damage, "a REST catalog cannot change a schema in place, so correct a copy of that file and register it")
			continue
		}
		p.edit.Defaults = append(p.edit.Defaults, flaw.Cure.Defaults...)
		p.edit.SetStatistics = append(p.edit.SetStatistics, flaw.Cure.SetStatistics...)
		if flaw.File == gc.Statistics {
			p.mend(committed, flaw.Path, map[string]int64{corrections: 1}, "forget the statistics in %s, which can be computed again", flaw.Damage)
		} else {
			p.mend(committed, flaw.Path, map[string]int64{corrections: 1}, "correct the metadata: %s", flaw.Text)
		}
	}
}
