package native

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"icetender/internal/engine"
	"icetender/internal/iceberg/manifest"
)

// Carry writes deletes for a rewrite's outputs, in place of the position deletes that other writers have given its inputs
// since. Now has all the present position deletes of each input whose deletes have changed. It reports false if that
// cannot be done: a row that the rewrite left out is no longer deleted, or a delete file cannot be read.
func (w *DeleteWriter) Carry(ctx context.Context, g Group, r engine.Result, now map[*manifest.Entry][]*manifest.Entry) (files []manifest.File, carried bool, err error) {
	late, err := w.lateRows(ctx, g, r, now)
	if _, fault := errors.AsType[*engine.FileFault](err); fault || errors.Is(err, errRevived) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	moved := make([]Deletion, len(r.Files))
	for i, f := range r.Files {
		moved[i] = Deletion{f, roaring.New()}
	}
	var due, placed uint64
	for _, rows := range late {
		due += rows.late.GetCardinality()
	}
	for _, m := range r.Moves {
		if rows, has := late[m.Input]; has {
			rows.move(m, moved[m.Output].Rows)
		}
	}
	if r.Origins != nil {
		if err := followRows(g, r, late, moved); err != nil {
			return nil, false, err
		}
	}
	moved = slices.DeleteFunc(moved, func(d Deletion) bool { return d.Rows.IsEmpty() })
	for _, d := range moved {
		if int64(d.Rows.Maximum()) < d.Data.Records {
			placed += d.Rows.GetCardinality()
		}
	}
	if placed != due {
		return nil, false, g.CheckFailed("%d rows were deleted during the rewrite, but %d of them were found in the new files", due, placed)
	}
	files, err = w.Write(ctx, cmp.Or(g.Into, g.Spec), moved)
	return files, err == nil, err
}

// followRows finds the late rows among the outputs of a sort.
func followRows(g Group, r engine.Result, late map[int]lateRows, moved []Deletion) error {
	wanted, first := make([]uint64, g.Rows()/64+1), int64(0)
	for i, input := range g.Inputs {
		if rows, has := late[i]; has {
			for position := range roaring.Values(rows.late) {
				if number := first + int64(position); int64(position) < input.Records {
					wanted[number/64] |= 1 << (number % 64)
				}
			}
		}
		first += input.Records
	}
	var position int64
	for number, err := range r.Origins {
		if err != nil {
			return err
		}
		if position == moved[0].Data.Records {
			moved, position = moved[1:], 0
		}
		if wanted[number/64]>>(number%64)&1 == 1 {
			moved[0].Rows.Add(uint32(position))
		}
		position++
	}
	return nil
}

// lateRows are the rows of an input that the rewrite left out, and those that have been deleted since.
type lateRows struct{ dropped, late *roaring.Bitmap }

func (r lateRows) move(m engine.Move, to *roaring.Bitmap) {
	var before int64
	if m.From > 0 {
		before = int64(r.dropped.Rank(uint32(m.From - 1)))
	}
	it := r.late.Iterator()
	for it.AdvanceIfNeeded(uint32(m.From)); it.HasNext() && int64(it.PeekNext()) < m.To; {
		position := it.Next()
		to.Add(uint32(m.At + int64(position) - m.From - (int64(r.dropped.Rank(position)) - before)))
	}
}

var errRevived = errors.New("a row that was left out is no longer deleted")

// lateRows returns them by the input's place in the group.
func (w *DeleteWriter) lateRows(ctx context.Context, g Group, r engine.Result, now map[*manifest.Entry][]*manifest.Entry) (map[int]lateRows, error) {
	deletes := map[*manifest.Entry]bool{}
	for _, some := range now {
		for _, e := range some {
			deletes[e] = true
		}
	}
	found := w.r.newDeleted(nil)
	defer found.Close()
	if err := found.findPositions(ctx, slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(deletes))); err != nil {
		return nil, err
	}
	late := map[int]lateRows{}
	for i, input := range g.Inputs {
		if _, changed := now[input]; !changed {
			continue
		}
		is, err := found.Of(input, func(*manifest.Entry) []*manifest.Entry { return now[input] })
		if err != nil {
			return nil, err
		}
		was, err := unpackRows(r.Deleted[i])
		if err != nil {
			return nil, err
		} else if !roaring.AndNot(was.ByPosition, is.All).IsEmpty() {
			return nil, errRevived
		}
		late[i] = lateRows{was.All, roaring.AndNot(is.All, was.All)}
	}
	return late, nil
}
