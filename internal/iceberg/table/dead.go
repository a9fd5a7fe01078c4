package table

import (
	"context"
	"math"
	"slices"

	"icetender/internal/iceberg/manifest"
)

// DeadDeletes are the delete files of main's head that apply to no data file.
func (t *Table) DeadDeletes(ctx context.Context, read ReadPaths) ([]*Entry, error) {
	return t.deadWithout(ctx, nil, nil, &pathReader{files: t.Files, read: read})
}

// deadWithout finds the deletes that apply to nothing once the gone data files are replaced by the added ones,
// which are new, so that no position delete names them.
func (t *Table) deadWithout(ctx context.Context, gone func(*Entry) bool, added []*Entry, reader *pathReader) ([]*Entry, error) {
	d, err := t.Deletes(ctx)
	if err != nil || len(d.all) == 0 {
		return nil, err
	}
	// oldest has the least sequence number of the data files that stay, for each partition.
	oldest, oldestOfAll := map[scope]int64{}, int64(math.MaxInt64)
	noteKept := func(e *Entry) {
		if n, known := oldest[scopeOf(&e.File)]; !known || e.Sequence < n {
			oldest[scopeOf(&e.File)] = e.Sequence
		}
		oldestOfAll = min(oldestOfAll, e.Sequence)
	}
	for _, e := range added {
		noteKept(e)
	}
	// Metadata alone cannot always show whether a position delete is still needed. It is in mayApplyToKept if metadata
	// allows it to apply to a data file that stays, and also in probablyApplies if that file was not committed after
	// it. It is in appliedToRemoved if it may have applied to a file that goes. The doubtful ones are then read.
	mayApplyToKept, probablyApplies, appliedToRemoved := map[*Entry]bool{}, map[*Entry]bool{}, map[*Entry]bool{}
	err = t.Scan(ctx, DataManifests, func(e *Entry) error {
		goes := gone != nil && gone(e)
		if !goes {
			noteKept(e)
		}
		for _, p := range d.positionsFor(e) {
			if goes {
				appliedToRemoved[p] = true
			} else if mayApplyToKept[p] = true; p.FileSequence == manifest.Inherit || p.FileSequence >= e.FileSequence {
				probablyApplies[p] = true
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	doubtful := slices.DeleteFunc(slices.Clone(d.all), func(p *Entry) bool {
		return !mayApplyToKept[p] || !d.shared(p) || probablyApplies[p] && !appliedToRemoved[p]
	})
	if err := t.confirm(ctx, d, doubtful, gone, mayApplyToKept, reader); err != nil {
		return nil, err
	}
	global := map[*Entry]bool{}
	for _, e := range d.global {
		global[e] = true
	}
	return slices.DeleteFunc(slices.Clone(d.all), func(e *Entry) bool {
		if e.Content == manifest.PositionDeletes {
			return mayApplyToKept[e]
		}
		n, known := oldest[scopeOf(&e.File)]
		return global[e] && oldestOfAll < e.Sequence || known && n < e.Sequence
	}), nil
}

// confirm reads the doubtful position deletes, and leaves in mayApplyToKept only those that name a file that stays.
func (t *Table) confirm(ctx context.Context, d *Deletes, doubtful []*Entry, gone func(*Entry) bool, mayApplyToKept map[*Entry]bool, reader *pathReader) error {
	if len(doubtful) == 0 {
		return nil
	}
	if err := reader.load(ctx, doubtful); err != nil {
		return err
	}
	for _, p := range doubtful {
		mayApplyToKept[p] = false
	}
	return t.Scan(ctx, DataManifests, func(e *Entry) error {
		if gone == nil || !gone(e) {
			for _, p := range d.positionsFor(e) {
				mayApplyToKept[p] = mayApplyToKept[p] || reader.mayName(p, e.Path)
			}
		}
		return nil
	})
}
