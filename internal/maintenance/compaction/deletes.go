package compaction

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// This file decides from metadata which partitions' deletes are to be restated.

// partitionDeletes is what a survey finds of one partition's deletes.
type partitionDeletes struct {
	// files are the data files that have deletes which the native engine can restate.
	files []file
	// rows counts those of all its data files.
	rows int64
	// wanted is set if `where` lets one of its files through.
	wanted bool
	// own and global say whether such files have equality deletes of either kind. ownStay and globalStay say the same of
	// the other files, which keep those deletes in the table.
	own, global, ownStay, globalStay bool
	// piled is set if a file has many position delete files, or ones of which only their rows tell whether they are
	// over the threshold.
	piled bool
	due   bool
}

var pathSeed = maphash.MakeSeed()

// deleteWriter is nil for a table to which only Spark can write.
func deleteWriter(t *table.Table) (*native.DeleteWriter, error) {
	described, err := native.Describe(t)
	if err != nil {
		return nil, err
	}
	writer, err := native.NewDeleteWriter(described)
	if outcome.IsUnsupported(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return writer, nil
}

// prepareDeletes returns a map in which to count how often each path is listed, or nil if the table has no deletes.
func (v *survey) prepareDeletes() (listings map[uint64]uint8, err error) {
	if len(v.deletes.All()) == 0 {
		return nil, nil
	}
	v.keys = map[int]bool{}
	for _, d := range v.deletes.All() {
		v.foreignDeletes = v.foreignDeletes || native.Readable(d) != nil
		for _, id := range d.EqualityIDs {
			v.keys[id] = true
		}
	}
	v.writer, err = deleteWriter(v.table)
	return map[uint64]uint8{}, err
}

// noteDeletes counts a file's deletes, and adds it to its partition's.
func (v *survey) noteDeletes(p *partition, f *file, s settings, writes map[int64]time.Time) {
	own, global := v.deletes.Equality(f.Entry)
	for _, keys := range [][]*table.Entry{own, global} {
		if len(keys) > 0 {
			p.saw(writes[keys[len(keys)-1].SnapshotID])
		}
	}
	var positions int
	var most float64
	for _, d := range v.deletes.Positions(f.Entry) {
		// To count a delete that is older than the file would have a rewrite's own output rewritten again.
		if table.MayApply(d, f.Entry) {
			positions, most = positions+1, most+float64(d.Records)
			if p.saw(writes[d.SnapshotID]); !v.deletes.Shared(d) {
				// Two files may name the same rows.
				f.deletedRows = max(f.deletedRows, float64(d.Records))
			}
		}
	}
	d := &p.deletes
	d.rows, f.deleteFiles = d.rows+f.Records, positions+len(own)+len(global)
	// To bound memory, a large survey holds only the files that need restating, and then those of no further partition.
	settled := f.deleteFiles == 1 && positions == 1 && f.deletedRows == most
	if f.deleteFiles == 0 || settled && v.restatable >= s.mostPlanned/2 {
		return
	}
	if v.restatable >= s.mostPlanned && len(d.files) == 0 {
		v.unplanned++
		d.ownStay, d.globalStay = len(own) > 0, len(global) > 0
		return
	}
	if v.writer == nil || v.unreadable(f.Entry) != nil {
		d.ownStay, d.globalStay = d.ownStay || len(own) > 0, d.globalStay || len(global) > 0
		return
	}
	d.own = d.own || len(own) > 0 && own[0].Sequence <= s.keysUpTo
	d.global = d.global || len(global) > 0 && global[0].Sequence <= s.keysUpTo
	threshold := s.deleteRatio * float64(f.Records)
	d.piled = d.piled || positions >= max(2, s.minInputs) || f.deletedRows < threshold && most >= threshold
	f.Metrics = native.NeededMetrics(f.Metrics, v.keys)
	v.restatable, d.files = v.restatable+1, append(d.files, *f)
}

// judgeDeletes marks the partitions that are due, once all files have been seen.
func (v *survey) judgeDeletes(listings map[uint64]uint8) {
	for _, p := range v.all {
		d := &p.deletes
		// A delete by position would remove a row from both listings of a file, where an equality delete may spare one.
		d.files = slices.DeleteFunc(d.files, func(f file) bool {
			if listings[maphash.String(pathSeed, f.Path)] == 1 {
				return false
			}
			own, global := v.deletes.Equality(f.Entry)
			d.ownStay, d.globalStay, d.piled = d.ownStay || len(own) > 0, d.globalStay || len(global) > 0, false
			return true
		})
		v.globalStay = v.globalStay || d.globalStay
		v.estimateDeletes(p)
	}
	for _, p := range v.all {
		d := &p.deletes
		d.due = d.wanted && (d.piled || d.own && !d.ownStay || d.global && !v.globalStay)
	}
}

// estimateDeletes is for the files whose deleted rows the native engine cannot find. It spreads the rows of each delete
// file evenly over the partition. But a file in another format than the table now writes is worth rewriting for any
// equality delete, which could otherwise never go.
func (v *survey) estimateDeletes(p *partition) {
	restatable := map[*table.Entry]bool{}
	for _, f := range p.deletes.files {
		restatable[f.Entry] = true
	}
	for i := range p.files {
		f := &p.files[i]
		if f.deleteFiles == 0 || restatable[f.Entry] {
			continue
		}
		f.deletedRows = 0
		for _, d := range v.deletes.For(f.Entry) {
			switch keys := d.Content == manifest.EqualityDeletes; {
			case keys && v.writer != nil && native.Readable(f.Entry) != nil:
				f.deletedRows = float64(f.Records)
			case keys || v.deletes.Shared(d) && table.MayApply(d, f.Entry):
				f.deletedRows += float64(d.Records) * float64(f.Records) / float64(max(1, p.deletes.rows))
			case !v.deletes.Shared(d):
				f.deletedRows += float64(d.Records)
			}
		}
	}
}

// withGlobal adds the other partitions if equality deletes that apply in all are due, since those go only once every
// file has been searched.
func (v *survey) withGlobal(due []*partition) []*partition {
	if v.globalStay || !slices.ContainsFunc(due, func(p *partition) bool { return p.deletes.global }) {
		return due
	}
	taken := map[*partition]bool{}
	for _, p := range due {
		taken[p] = true
	}
	return slices.DeleteFunc(slices.Clone(v.all), func(p *partition) bool { return !taken[p] && !p.deletes.global })
}

// searchCost is about how many times cheaper it is to search a file's key columns than to rewrite it.
const searchCost = 10

// withRestating adds to a recommendation the work on the deletes that are due.
func (p *plan) withRestating(r recommendation) recommendation {
	if len(p.due) == 0 {
		return r
	}
	var own, global, positions, files int
	for _, partition := range p.due {
		g := p.inputs(group{partition: partition, files: partition.deletes.files})
		for _, d := range g.Deletes {
			if d.Content == manifest.EqualityDeletes {
				own++
			} else {
				positions++
			}
		}
		if files, global = files+len(g.Inputs), max(global, len(g.Global)); partition.deletes.own || partition.deletes.global {
			r.Bytes += g.Bytes() / searchCost
		}
	}
	why := outcome.Because(outcome.CodeSmallDeletes, "%s for %s %s to be counted and merged",
		units.Count(positions, "position delete file"), units.Count(files, "data file"), units.Plural(positions, "is", "are"))
	if own+global > 0 {
		why = outcome.Because(outcome.CodeEqualityDeletes, "%s %s to be applied to %s, by position where a file is not worth rewriting",
			units.Count(own+global, "equality delete file"), units.Plural(own+global, "is", "are"), units.Count(files, "data file"))
	}
	if r.Action != nil {
		why = outcome.Because(r.Reason.Code, "%s; %s", r.Reason.Text, why.Text)
	} else {
		// Any executor can search for deleted rows, and a large search is worth a cluster.
		r.Check = func(engine.Executor) error { return nil }
	}
	r.Action, r.Reason, r.Files, r.ValidUntil = p, why, r.Files+int64(own+global+positions), time.Time{}
	return r
}

// whyKeysStay adds to the reason for an empty plan.
func (v *survey) whyKeysStay() string {
	if !slices.ContainsFunc(v.all, func(p *partition) bool { return p.deletes.wanted && (p.deletes.ownStay || p.deletes.globalStay) }) {
		return ""
	}
	return fmt.Sprintf("; equality deletes stay, because the native engine cannot read or write the files that they concern, or the table lists one twice. Set %s to have those files rewritten", keyDeleteFiles)
}
