package native

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
)

// This file and the next two, scatter.go and collect.go, divide one sort among processes.
//
// The group's inputs are shared out, and each share is sampled. The samples give a Division of the keys into ranges. Each
// share is then scattered: its rows are read once, and packed into parcels by range. Whoever collects all the parcels of a
// range sorts and writes them. The ranges do not overlap, so their files together are one sorted run.

// Division is the ranges of a sort, as plain data.
type Division struct {
	// Curve is nil unless the rows are ordered on one.
	Curve *curve
	// Bounds has the least place of each range but the first. A row's place is its key in the fields of the spec that it moves
	// into, then its key in the order, and then its number, so that even equal keys can be divided.
	Bounds [][]byte
}

// Share is some of the inputs of a divided sort. FirstRow is the number of its first row among those of all the inputs.
type Share struct {
	Group
	FirstRow int64
}

// Account is what one process has read or written of a divided sort.
type Account struct {
	Rows int64
	// Digests are as in sorter, and add up.
	Digests []uint64
}

func (r *Rewriter) sorterOf(share Share) (*sorter, error) {
	j, err := r.newJob(share.Group)
	if err != nil {
		return nil, err
	}
	return j.newSorter(share.FirstRow, func(_, _ int64) {})
}

// pointsPerRange keeps the ranges within about a tenth of one size, even if each row group has a narrow range of keys.
const pointsPerRange = 16

// SamplePoints is at how many points the inputs of a sort in so many ranges are to be sampled, all together.
func (r *Rewriter) SamplePoints(ranges int) int64 {
	if r.curved() {
		return max(samplePoints, int64(ranges)*pointsPerRange)
	}
	return int64(ranges) * pointsPerRange
}

// Sample reads the keys of some of a share's rows, around so many points.
func (r *Rewriter) Sample(ctx context.Context, share Share, points int64) ([]SampledRow, error) {
	s, err := r.sorterOf(share)
	if err != nil {
		return nil, err
	}
	return s.sampleRows(ctx, share.Inputs, slices.Concat(s.fields, s.parts.fields), points)
}

// Divide makes ranges with equal parts of a group's sample. If a curve is to be drawn, that is done over curveSample.
func (r *Rewriter) Divide(ctx context.Context, group Group, sample, curveSample []SampledRow, ranges int) (Division, error) {
	s, err := r.sorterOf(Share{Group: group})
	if err != nil {
		return Division{}, err
	}
	var d Division
	if s.curved() && s.sorting.CurveIn != nil {
		if d.Curve, err = s.readCurve(ctx); err != nil {
			return d, err
		}
	} else if s.curved() {
		d.Curve = s.drawCurve(curveSample)
	}
	s.follow(d.Curve)
	places := make([][]byte, len(sample))
	for i, row := range sample {
		places[i] = s.placeOf(row)
	}
	slices.SortFunc(places, bytes.Compare)
	for i := 1; i < ranges && len(places) > 0; i++ {
		d.Bounds = append(d.Bounds, places[i*len(places)/ranges])
	}
	return d, nil
}

// placeOf need not be exact, since any bounds give a right result. Poor ones only make the ranges uneven.
func (s *sorter) placeOf(row SampledRow) (place []byte) {
	spell := func(fields []keyField, keys [][]byte) {
		for i, key := range keys {
			if place = append(place, key...); fields[i].column < 0 {
				place, _ = fields[i].append(place, nil, 0, nil) // A null has a key.
			}
		}
	}
	spell(s.parts.fields, row.Keys[len(s.fields):])
	if s.curve == nil {
		spell(s.fields, row.Keys[:len(s.fields)])
	} else {
		ranks := make([]uint32, len(s.fields))
		for i := range ranks {
			ranks[i] = s.curve.rank(i, row.Keys[i])
		}
		place = binary.BigEndian.AppendUint64(place, s.curve.position(ranks))
	}
	return binary.BigEndian.AppendUint64(place, uint64(row.Number))
}

// Reconcile shows that the ranges of a group have written each row that its shares have read, once and with its own values.
func (r *Rewriter) Reconcile(group Group, read, written []Account) error {
	var totals [2]Account
	for side, accounts := range [][]Account{read, written} {
		total := &totals[side]
		total.Digests = make([]uint64, len(r.layout.leaves)+1)
		for _, a := range accounts {
			total.Rows += a.Rows
			for i, digest := range a.Digests[:min(len(a.Digests), len(total.Digests))] {
				total.Digests[i] += digest
			}
		}
	}
	if totals[0].Rows != totals[1].Rows {
		return group.CheckFailed("the tasks of a sort read %d live rows and wrote %d", totals[0].Rows, totals[1].Rows)
	}
	return (&job{Rewriter: r, group: group}).checkRows(totals[0].Digests, totals[1].Digests)
}
