package table

import (
	"context"
	"math"
	"slices"

	"icetender/internal/iceberg/manifest"
)

// DeadDeletes are the delete files of main's head that apply to no data file.
func (t *Table) DeadDeletes(ctx context.Context, read ReadPaths) ([]*Entry, error) {
	return t.deadWithout(ctx, nil, restated{}, nil, &pathReader{files: t.Files, read: read})
}

// restated says that some data files no longer need some delete files.
type restated struct{ files, deletes map[Identity]bool }

func (r restated) has(data *Entry) bool { return len(r.files) > 0 && r.files[IdentityOf(data)] }

func (r restated) covers(deletes *Entry) bool { return r.deletes[IdentityOf(deletes)] }

// oldest has the least sequence number of some data files, in each partition and in all.
type oldest struct {
	in  map[scope]int64
	all int64
}

func newOldest() *oldest { return &oldest{map[scope]int64{}, math.MaxInt64} }

func (o *oldest) note(e *Entry) {
	if n, known := o.in[scopeOf(&e.File)]; !known || e.Sequence < n {
		o.in[scopeOf(&e.File)] = e.Sequence
	}
	o.all = min(o.all, e.Sequence)
}

func (o *oldest) needs(equality *Entry, global bool) bool {
	n, known := o.in[scopeOf(&equality.File)]
	return global && o.all < equality.Sequence || known && n < equality.Sequence
}

// deadWithout finds the deletes that apply to nothing once the gone data files are replaced by the added ones,
// which are new, so that no position delete names them. An equality delete stays while any older file does that was
// not scanned for it, such as one that another compaction has added.
func (t *Table) deadWithout(ctx context.Context, gone func(*Entry) bool, restated restated, added []*Entry, reader *pathReader) ([]*Entry, error) {
	d, err := t.Deletes(ctx)
	if err != nil || len(d.all) == 0 {
		return nil, err
	}
	kept, unscanned := newOldest(), newOldest()
	for _, e := range added {
		kept.note(e)
		unscanned.note(e)
	}
	frees := func(data, deletes *Entry) bool {
		return gone != nil && gone(data) || restated.has(data) && restated.covers(deletes)
	}
	// Metadata alone cannot always show whether a position delete is still needed. It is in mayApplyToKept if metadata
	// allows it to apply to a data file that stays, and also in probablyApplies if that file was not committed after
	// it. It is in appliedToRemoved if it may have applied to a file that goes. The doubtful ones are then read.
	mayApplyToKept, probablyApplies, appliedToRemoved := map[*Entry]bool{}, map[*Entry]bool{}, map[*Entry]bool{}
	err = t.Scan(ctx, DataManifests, func(e *Entry) error {
		if gone == nil || !gone(e) {
			if kept.note(e); !restated.has(e) {
				unscanned.note(e)
			}
		}
		for _, p := range d.Positions(e) {
			if frees(e, p) {
				appliedToRemoved[p] = true
			} else if mayApplyToKept[p] = true; MayApply(p, e) {
				probablyApplies[p] = true
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	doubtful := slices.DeleteFunc(slices.Clone(d.all), func(p *Entry) bool {
		return !mayApplyToKept[p] || !d.Shared(p) || probablyApplies[p] && !appliedToRemoved[p]
	})
	if err := t.confirm(ctx, d, doubtful, frees, mayApplyToKept, reader); err != nil {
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
		if restated.covers(e) {
			return unscanned.needs(e, global[e])
		}
		return kept.needs(e, global[e])
	}), nil
}

// confirm reads the doubtful position deletes, and leaves in mayApplyToKept only those that name a file that stays.
func (t *Table) confirm(ctx context.Context, d *Deletes, doubtful []*Entry, frees func(data, deletes *Entry) bool, mayApplyToKept map[*Entry]bool, reader *pathReader) error {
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
		for _, p := range d.Positions(e) {
			mayApplyToKept[p] = mayApplyToKept[p] || !frees(e, p) && reader.mayName(p, e.Path)
		}
		return nil
	})
}
