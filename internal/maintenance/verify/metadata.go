package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"slices"
	"strconv"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/units"
)

// flawsOf checks the table's defaults and statistics, both of which icetender's first release could spoil.
func flawsOf(ctx context.Context, t *table.Table) ([]Flaw, error) {
	defaults, err := badDefaults(ctx, t)
	if err != nil {
		return nil, err
	}
	statistics, err := badStatistics(ctx, t)
	if err != nil {
		return nil, err
	}
	lost, err := lostStatistics(ctx, t)
	return slices.Concat(defaults, statistics, lost), err
}

func inMetadata(t *table.Table, kind Kind, format string, args ...any) Damage {
	return Damage{Kind: kind, File: gc.Metadata, Path: t.Location, Text: fmt.Sprintf(format, args...), Current: true}
}

// logged yields the versions in the table's metadata log that can still be read, newest first.
func logged(ctx context.Context, t *table.Table) iter.Seq2[*table.Table, error] {
	return func(yield func(*table.Table, error) bool) {
		for _, entry := range slices.Backward(slices.Collect(t.Metadata.PreviousFiles())) {
			version, err := t.ReadVersion(ctx, entry.MetadataFile)
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, icetable.ErrInvalidMetadata) && !yield(version, err) {
				return
			}
		}
	}
}

// throughFloat is a number as it comes out after a trip through a float64.
func throughFloat(number string) string {
	f, _ := strconv.ParseFloat(number, 64)
	text, _ := json.Marshal(f)
	return string(text)
}

func badDefaults(ctx context.Context, t *table.Table) (flaws []Flaw, err error) {
	defaults, err := t.Document.Defaults()
	if err != nil {
		return nil, err
	}
	seen := map[document.Default]bool{}
	note := func(d document.Default, to, why string) {
		if !seen[d] {
			seen[d], flaws = true, append(flaws, Flaw{
				inMetadata(t, BadDefault, "the %s of column %s is written as %s, %s", d.Key, d.Column, d.Value, why),
				document.Edit{Defaults: []document.Respelling{{Default: d, To: to}}},
			})
		}
	}
	var suspects []document.Default
	for _, d := range defaults {
		if f, _ := strconv.ParseFloat(d.Value, 64); d.LacksPoint() {
			note(d, d.Value+".0", "which Iceberg's Java library cannot parse")
		} else if d.Type == "long" && math.Abs(f) >= 1<<53 && d.Value == throughFloat(d.Value) {
			suspects = append(suspects, d)
		}
	}
	if len(suspects) == 0 {
		return flaws, nil
	}
	for version, err := range logged(ctx, t) {
		var earlier []document.Default
		if err == nil {
			earlier, err = version.Document.Defaults()
		}
		if err != nil {
			return nil, err
		}
		for _, d := range suspects {
			for _, was := range earlier {
				if was.FieldID == d.FieldID && was.Key == d.Key && was.Value != d.Value && throughFloat(was.Value) == d.Value {
					note(d, was.Value, "but was "+was.Value+" before it was rounded")
				}
			}
		}
	}
	return flaws, nil
}

func badStatistics(ctx context.Context, t *table.Table) (flaws []Flaw, err error) {
	all, err := t.Document.Statistics()
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		path, listed := s.File()
		object, err := t.Files.Stat(ctx, path)
		flaw := Flaw{Cure: document.Edit{SetStatistics: []document.Statistics{{Kind: s.Kind, SnapshotID: s.SnapshotID}}}}
		switch mended, hadNulls := s.WithoutNulls(); {
		case errors.Is(err, fs.ErrNotExist):
			flaw.Damage = missing(path, gc.Statistics)
		case err != nil:
			return nil, err
		case object.Size != listed:
			flaw.Damage = Damage{Kind: WrongSize, File: gc.Statistics, Path: path,
				Text: fmt.Sprintf("it has %s, but the table's metadata says %s", units.GroupedCount(object.Size, "byte"), units.Number(listed))}
		case hadNulls:
			flaw.Damage = inMetadata(t, BadStatistics, "the statistics of snapshot %d have null properties, which Iceberg's Java library cannot parse", s.SnapshotID)
			flaw.Cure.SetStatistics[0] = mended
		default:
			continue
		}
		flaw.Snapshots, flaw.Current = 1, flaw.Current || s.SnapshotID == t.Version().SnapshotID
		flaws = append(flaws, flaw)
	}
	return flaws, nil
}

// lostStatistics finds statistics that icetender's own rewrites left behind: main's head lacks them, and has the same
// rows as the snapshot that had them. That snapshot may have expired, so the metadata log is searched back to it.
func lostStatistics(ctx context.Context, t *table.Table) ([]Flaw, error) {
	head := t.Metadata.CurrentSnapshot()
	if head == nil {
		return nil, nil
	}
	// id walks back from the head over rewrites. ours is set once it has passed one of icetender's.
	id, ours := head.SnapshotID, false
	search := func(version *table.Table) (found *document.Statistics, done bool, err error) {
		all, err := version.Document.Statistics()
		for s := version.Metadata.SnapshotByID(id); err == nil && s != nil; s = version.Metadata.SnapshotByID(id) {
			if i := slices.IndexFunc(all, func(s document.Statistics) bool { return s.Kind == document.TableStatistics && s.SnapshotID == id }); i >= 0 {
				return &all[i], true, nil
			}
			if s.Summary == nil || s.Summary.Operation != icetable.OpReplace || s.ParentSnapshotID == nil || *s.ParentSnapshotID == id {
				return nil, true, nil
			}
			id, ours = *s.ParentSnapshotID, ours || s.Summary.Properties[table.SummaryRun] != ""
		}
		return nil, false, err
	}
	found, done, err := search(t)
	if !done && err == nil && ours {
		for version, unread := range logged(ctx, t) {
			if err = unread; err == nil {
				found, done, err = search(version)
			}
			if done || err != nil {
				break
			}
		}
	}
	if found == nil || !ours || err != nil {
		return nil, err
	}
	path, listed := found.File()
	if object, err := t.Files.Stat(ctx, path); errors.Is(err, fs.ErrNotExist) || err == nil && object.Size != listed {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	carried, _ := found.For(head.SnapshotID).WithoutNulls()
	return []Flaw{{
		inMetadata(t, BadStatistics, "the current snapshot has the rows of snapshot %d, but has lost its statistics in %s", id, path),
		document.Edit{SetStatistics: []document.Statistics{carried}},
	}}, nil
}
