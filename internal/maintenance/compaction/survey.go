package compaction

import (
	"context"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
)

// survey is what main's manifests say of a table's files.
type survey struct {
	table      *table.Table
	deletes    *table.Deletes
	partitions []*partition
	// dataFiles counts them all, and matching those that `where` lets through.
	dataFiles, matching int
	// small counts the matching files that bin-packing may merge. smallSorted counts those that it may not, because
	// a sort wrote them.
	small, smallSorted int
	// planned counts the files that were added to partitions. unplanned counts those left out because of mostPlanned.
	planned, unplanned int
	aside              *aside
}

// To bound memory, a survey that has mostPlanned files fills each partition only up to leastPlanned, which is enough to
// make progress.
const (
	mostPlanned  = 200_000
	leastPlanned = 64
)

type partitionKey struct {
	spec  int
	tuple manifest.Partition
}

// newSurvey reads no data file. If only is not nil, it keeps just those partitions.
func newSurvey(ctx context.Context, t *table.Table, s settings, only map[partitionKey]bool) (v *survey, err error) {
	var where matcher
	if s.where != nil {
		if where, err = compile(s.where, t.Metadata.CurrentSchema(), false); err != nil {
			return nil, err
		}
	}
	v = &survey{table: t, aside: new(aside)}
	if v.deletes, err = t.Deletes(ctx); err != nil {
		return nil, err
	}
	writes := writeTimes(t, s)
	byKey := map[partitionKey]*partition{}
	var all []*partition
	// rowsCovered is how many rows each delete file may apply to.
	rowsCovered := map[*table.Entry]int64{}
	err = t.Scan(ctx, table.DataManifests, func(e *table.Entry) error {
		v.dataFiles++
		key := partitionKey{e.SpecID, e.Partition}
		p := byKey[key]
		if p == nil {
			spec, err := t.Spec(e.SpecID)
			if err != nil {
				return err
			}
			p = &partition{spec: spec, tuple: e.Partition}
			byKey[key], all = p, append(all, p)
		}
		p.saw(writes[e.SnapshotID])
		f := file{Entry: e, sorted: isSorted(e.Path)}
		deletes := v.deletes.For(e)
		for _, d := range deletes {
			if mayApply(d, e) {
				f.deleteFiles++
				rowsCovered[d] += e.Records
				p.saw(writes[d.SnapshotID])
			}
		}
		if only != nil && !only[key] {
			return nil
		}
		if where != nil {
			values, err := p.spec.Values(p.tuple)
			if err != nil || !where(&evidence{p.spec, values, e.Metrics.Decode()}) {
				return err
			}
		}
		v.keep(p, f, deletes, s)
		return nil
	})
	for _, p := range all {
		if len(p.files) > 0 {
			v.estimateDeletes(p, rowsCovered)
			v.partitions = append(v.partitions, p)
		}
	}
	return v, err
}

// keep counts a file that `where` lets through, and adds it to its partition unless bin-packing has no use or no room
// for it. Memory therefore does not grow with the size of the table.
func (v *survey) keep(p *partition, f file, deletes []*table.Entry, s settings) {
	v.matching++
	if s.small(f) {
		v.small++
	} else if f.Size < s.sizes.Min {
		v.smallSorted++
	}
	switch binpack := s.strategy == strategyBinpack; {
	case binpack && len(deletes) == 0 && !s.small(f) && !s.oversized(f):
	case s.skipUnreadable && unreadable(f.Entry, deletes) != nil:
		v.aside.add(f.Path, unreadable(f.Entry, deletes))
	case binpack && v.planned >= s.mostPlanned && len(p.files) >= leastPlanned && !s.oversized(f):
		v.unplanned++
	default:
		v.planned++
		f.Metrics = native.NeededMetrics(f.Metrics)
		p.files = append(p.files, f)
	}
}

// mayApply rules out a position delete that was committed before the data file was, and so cannot name it.
// Counting those would have a rewrite's own output rewritten again.
func mayApply(deletes, data *table.Entry) bool {
	return deletes.Content != manifest.PositionDeletes || deletes.FileSequence == manifest.Inherit || deletes.FileSequence >= data.FileSequence
}

// estimateDeletes spreads each delete file's rows evenly over the rows that it may apply to.
func (v *survey) estimateDeletes(p *partition, rowsCovered map[*table.Entry]int64) {
	for i := range p.files {
		f := &p.files[i]
		if f.deleteFiles == 0 {
			continue
		}
		for _, d := range v.deletes.For(f.Entry) {
			if mayApply(d, f.Entry) {
				f.deletedRows += float64(d.Records) * float64(f.Records) / float64(max(1, rowsCovered[d]))
			}
		}
	}
}

func (p *partition) saw(write time.Time) {
	if write.After(p.written) {
		p.written = write
	}
}

// writeTimes returns the times of the snapshots that changed rows. Rewrites are left out, so that they do not restart a
// partition's quiet period.
func writeTimes(t *table.Table, s settings) map[int64]time.Time {
	if s.quiet == 0 {
		return nil
	}
	times := map[int64]time.Time{}
	for _, snapshot := range t.Metadata.Snapshots() {
		if snapshot.Summary == nil || snapshot.Summary.Operation != icetable.OpReplace {
			times[snapshot.SnapshotID] = time.UnixMilli(snapshot.TimestampMs)
		}
	}
	return times
}

// inputs are a group's data files, and every delete file that may apply to one of them.
func (v *survey) inputs(g group) engine.Group {
	out := engine.Group{SpecID: g.partition.spec.ID, Partition: g.partition.tuple}
	seen := map[*table.Entry]bool{}
	for _, f := range g.files {
		out.Inputs = append(out.Inputs, f.Entry)
		for _, d := range v.deletes.For(f.Entry) {
			if !seen[d] {
				seen[d], out.Deletes = true, append(out.Deletes, d)
			}
		}
	}
	return out
}
