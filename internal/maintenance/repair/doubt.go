package repair

import (
	"context"
	"fmt"
	"slices"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/units"
)

func has(f *verify.File, kinds ...verify.Kind) bool {
	return slices.ContainsFunc(f.Damage, func(d verify.Damage) bool { return slices.Contains(kinds, d.Kind) })
}

// rejectBadCopies reports whether a copy has turned out to be damaged, or not to be the file that the table lists.
func (p *plan) rejectBadCopies() bool {
	var rejected []string
	bad, misfit := map[string]bool{}, map[string]bool{}
	for _, d := range p.report.Damage() {
		bad[d.Path] = bad[d.Path] || d.Lost() && d.Kind != verify.Missing
	}
	for _, s := range p.report.Snapshots {
		for _, m := range s.Manifests {
			for _, f := range m.Files {
				bad[f.Entry.Path] = bad[f.Entry.Path] || f.Corrected == nil && has(f, verify.WrongSize)
				misfit[f.Entry.Path] = misfit[f.Entry.Path] || has(f, verify.WrongSize, verify.WrongBounds, verify.WrongCounts, verify.WrongPartition)
			}
		}
	}
	for _, c := range p.finder.Found() {
		// Where a path has had several contents, only the manifest can tell which were the table's.
		if (bad[c.Path] || misfit[c.Path] && c.Contested) && !p.restored[c.Path] {
			rejected = append(rejected, c.Path)
			p.finder.Reject(c.Path)
		}
	}
	if len(rejected) > 0 {
		p.examiner.Forget(rejected...)
	}
	return len(rejected) > 0
}

// doubtReplaced keeps an entry as it is if its file contradicts it and was written after it. To correct the entry would
// hide the only sign that something else has taken the file's place.
func (p *plan) doubtReplaced(ctx context.Context) error {
	for _, s := range p.report.Snapshots {
		for _, m := range s.Manifests {
			for _, f := range m.Files {
				if f.Corrected == nil || !has(f, verify.WrongBounds) || p.restored[f.Entry.Path] {
					continue
				}
				file, err := p.view.Files.Stat(ctx, f.Entry.Path)
				if err != nil {
					return err
				}
				listing, err := p.view.Files.Stat(ctx, m.Row.Path)
				if err != nil {
					return err
				}
				if !listing.Modified.IsZero() && file.Modified.After(listing.Modified) {
					f.Corrected = nil
				}
			}
		}
	}
	return nil
}

// gentler names a way to get the current snapshot's lost rows back, followed by "; or ". It is "" if there is none.
// AddedBy is the snapshot that wrote what is lost.
func (p *plan) gentler(d verify.Damage, addedBy int64) string {
	t := p.view
	if !p.inHead[d] {
		return ""
	}
	if s := t.Metadata.SnapshotByID(addedBy); s != nil && s.Summary != nil && s.Summary.Operation == icetable.OpReplace && d.File != gc.Manifest {
		if run := s.Summary.Properties[table.SummaryRun]; run != "" && s.Summary.Properties[table.SummaryCure] == "" {
			return fmt.Sprintf("`icetender undo %s` brings its rows back from the files that it was compacted from; or ", run)
		}
	}
	later := 0
	for s := range t.Ancestry(t.Metadata.CurrentSnapshot()) {
		if known := p.damaged[s.SnapshotID]; known == nil || !slices.ContainsFunc(known.All(), verify.Damage.Lost) {
			return fmt.Sprintf("%s gives up the last %s; or ", table.RollbackCommand(t.Name, s.SnapshotID), units.Plural(later, "commit", units.Count(later, "commit")))
		}
		later++
	}
	return ""
}
