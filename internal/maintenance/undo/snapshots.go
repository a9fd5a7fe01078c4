package undo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/units"
)

// restoration is what the run removed from the table's metadata, as far as it is wanted and t lacks it. A run that had
// to try again, or had two steps of expiry, has several bins. They go back newest first.
func (p *plan) restoration(t *table.Table, wanted func(id int64) bool) (all document.Removed, lostRefs []string, err error) {
	all.Refs = map[string]json.RawMessage{}
	for _, bin := range slices.Backward(p.bins) {
		preview, err := t.Preview(document.Edit{Restore: all})
		if err != nil {
			return all, nil, err
		}
		part, lost, err := preview.Document.Restorable(p.covers[bin].Removed, wanted)
		if err != nil {
			return all, nil, err
		}
		all.Snapshots, all.Log = append(part.Snapshots, all.Snapshots...), slices.Concat(part.Log, all.Log)
		all.Statistics, lostRefs = append(all.Statistics, part.Statistics...), append(lostRefs, lost...)
		maps.Copy(all.Refs, part.Refs)
	}
	return all, lostRefs, nil
}

func (p *plan) isWhole(id int64) bool { return p.whole[id] }

// findWhole examines the expired snapshots as they would be read through some files.
func (p *plan) findWhole(ctx context.Context, files storage.FS, wanted func(int64) bool) error {
	removed, _, err := p.restoration(p.table, wanted)
	if err != nil || len(removed.Snapshots) == 0 {
		return err
	}
	preview, err := p.table.Through(files).Preview(document.Edit{Restore: document.Removed{Snapshots: removed.Snapshots}})
	if err != nil {
		return err
	}
	var snapshots []icetable.Snapshot
	for _, id := range removed.SnapshotIDs() {
		s := preview.Metadata.SnapshotByID(id)
		p.whole[id] = s.SchemaID == nil || slices.ContainsFunc(preview.Metadata.Schemas(), func(schema *iceberg.Schema) bool { return schema.ID == *s.SchemaID })
		if snapshots = append(snapshots, *s); !p.whole[id] {
			p.obstacle("snapshot %d stays expired, because the table no longer has its schema", id)
		}
	}
	report, err := verify.NewExaminer(verify.Shallow, nil, nil).Snapshots(ctx, preview, snapshots)
	if err != nil {
		return err
	}
	var broken []verify.Damage
	for _, s := range report.Snapshots {
		damage := s.All()
		// Any other damage was there before the expiry, and the snapshot is as readable as it was.
		if i := slices.IndexFunc(damage, func(d verify.Damage) bool { return d.Lost() || d.Kind == verify.WrongSize && p.replaced[d.Path] }); i >= 0 {
			p.whole[s.SnapshotID], broken = false, append(broken, damage[i])
		}
	}
	if len(broken) > 0 {
		p.obstacle("%s expired, because of files that cannot be put back, such as %s", units.Count(len(broken), "snapshot")+units.Plural(len(broken), " stays", " stay"), broken[0])
	}
	for _, s := range removed.Statistics {
		// This only has a finder note the file. Statistics that are missing do not keep a snapshot from being read.
		path, _ := s.File()
		_, _ = files.Stat(ctx, path)
	}
	return nil
}

func (p *plan) planSnapshots(ctx context.Context) error {
	finder := p.finder()
	if err := p.findWhole(ctx, finder, func(int64) bool { return true }); err != nil {
		return err
	}
	removed, lostRefs, err := p.restoration(p.table, p.isWhole)
	if err != nil {
		return err
	}
	p.need(finder, "the expired snapshots need")
	if len(lostRefs) > 0 {
		p.obstacle("%s cannot come back, because the name has been taken or the snapshot is gone", refsNamed(lostRefs))
	}
	if p.table.FixedHistory {
		removed.Log = nil
	}
	p.restores = !document.Edit{Restore: removed}.Empty()
	switch {
	case p.table.FixedHistory && len(removed.Snapshots) > 0:
		p.step("write a metadata file with %s, for you to register, because a REST catalog cannot take them back", describe(removed))
	case p.restores:
		p.step("put back %s", describe(removed))
	}
	return nil
}

func refsNamed(names []string) string {
	return units.Plural(len(names), "the branch or tag ", "the branches or tags ") + strings.Join(names, ", ")
}

func describe(r document.Removed) string {
	var parts []string
	if len(r.Snapshots) > 0 {
		parts = append(parts, units.Count(len(r.Snapshots), "expired snapshot"))
	}
	if len(r.Refs) > 0 {
		parts = append(parts, refsNamed(slices.Sorted(maps.Keys(r.Refs))))
	}
	return cmp.Or(strings.Join(parts, " and "), "the start of the snapshot log")
}

func (p *plan) restoreSnapshots(ctx context.Context, job maintenance.Job, result *maintenance.Result) (string, error) {
	if !p.restores {
		return "", nil
	}
	// The files are back by now, unless a copy has turned out to be gone.
	if err := p.findWhole(ctx, p.table.Files, p.isWhole); err != nil {
		return "", err
	}
	var removed document.Removed
	var written string
	unmarker := newUnmarker()
	latest, err := p.table.Update(ctx, job.CommitOptions(), func(current *table.Table) (change table.Change, err error) {
		if change.Edit.Restore, _, err = p.restoration(current, p.isWhole); err != nil {
			return change, err
		}
		restore := change.Edit.Restore
		if change.Edit.Empty() {
			return change, nil
		}
		removed = restore
		if change.Edit.Amend, err = unmarker.inRestored(ctx, current, restore); err != nil {
			return change, err
		}
		if current.FixedHistory && len(restore.Snapshots) > 0 {
			written, err = writeAside(ctx, current, change.Edit)
			return table.Change{}, err
		} else if current.FixedHistory {
			change.Edit.Restore.Log = nil
		}
		for name := range restore.Refs {
			change.Requirements = append(change.Requirements, icetable.AssertRefSnapshotID(name, nil))
		}
		// If it has, the next try finds nothing to restore.
		change.Landed = func(*table.Table) bool { return false }
		return change, nil
	})
	switch p.table = latest; {
	case err != nil || document.Edit{Restore: removed}.Empty():
		return "", err
	case written != "":
		p.obstacles = slices.Insert(p.obstacles, 0, fmt.Sprintf("a REST catalog cannot take back %s. To read them, register the metadata file %s as a table: it also has every commit until now. If you do not, delete that file",
			describe(removed), written))
		return "wrote a metadata file to register", nil
	}
	result.Snapshots = append(result.Snapshots, removed.SnapshotIDs()...)
	result.Figures["snapshotsRestored"], result.Figures["refsRestored"] = int64(len(removed.Snapshots)), int64(len(removed.Refs))
	return "put back " + describe(removed), nil
}

// writeAside stores the version that an edit would make, and does not commit it.
func writeAside(ctx context.Context, t *table.Table, edit document.Edit) (string, error) {
	next, err := t.Edited(edit)
	if err != nil {
		return "", err
	}
	return catalog.WriteMetadata(ctx, t.Files, next.Metadata, next.Document.Text(), t.Location)
}
