package native

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"iter"
	"maps"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
)

// write merges the chains into new files.
func (s *sorter) write(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	slabs := make(chan *slab, s.table.Resources.sortsAtOnce()-1)
	var buffers idle[slabBuffers]
	var vectors idle[parquet.Vector]
	var releases []func()
	tasks.Go(func() error {
		err := s.merge(func(l *slab) (err error) {
			weight := s.weightOf(l)
			if l.release, err = s.table.Resources.reserveRows(ctx, weight+min(weight, s.rowGroupSizes().mergeSize)); err != nil {
				return err
			}
			l.done, releases = make(chan struct{}), append(releases, l.release)
			select {
			case slabs <- l:
			case <-ctx.Done():
				return ctx.Err()
			}
			tasks.Go(func() error {
				b := buffers.get()
				if err := s.gather(ctx, l, b, &vectors); err != nil {
					return err
				}
				if close(l.done); s.keeps(weight, 2*s.table.Resources.slabBytes()) {
					buffers.put(b)
				}
				return nil
			})
			return nil
		})
		// After an error the channel stays open, so that the sink does not take the group to be complete.
		if err == nil {
			close(slabs)
		}
		return err
	})
	tasks.Go(func() error { return s.newSortedSink().drain(ctx, slabs) })
	err := tasks.Wait()
	for _, release := range releases {
		release()
	}
	return err
}

// sortedSink writes each part of a sort into files of its own. It counts what is still to come in rows.
type sortedSink struct {
	*sink
	sorter *sorter
	part   *sortPart
	name   engine.SortedFile
	// origins are the rows' numbers among the inputs, in the rewriter's scratch file.
	origins []spill.Extent
}

func (s *sorter) newSortedSink() *sortedSink {
	w := &sortedSink{sink: newSink(s.job), sorter: s}
	w.spec, w.name = s.parts.spec, engine.SortedFile{Written: s.sorting.Written}
	if s.curve != nil && s.sorting.Curve != "" {
		text, _ := json.Marshal(s.curve)
		w.footer, w.name.Curve = maps.Clone(w.footer), s.sorting.Curve
		w.footer[curveKey] = string(text)
	}
	if !s.unordered.Load() {
		w.orderID = s.order.SortOrderID
	}
	if s.order.Folder != "" {
		w.place.root += "/" + s.order.Folder
		w.nextName = func() string {
			w.name.Number++
			return w.name.Name()
		}
	}
	return w
}

func (w *sortedSink) drain(ctx context.Context, slabs <-chan *slab) error {
	defer w.abort()
	s := w.sorter
	files, bytes := int64(len(s.group.Inputs)), s.group.bytes()-s.reported
	for rows := s.result.RowsRead - s.dropped.rows; ; {
		l, err := nextDone(ctx, slabs, func(l *slab) <-chan struct{} { return l.done })
		if err != nil {
			return err
		} else if l == nil {
			s.result.Origins = w.originsIn(s.origins)
			s.progress(files, bytes)
			return w.finish()
		}
		for i := range l.groups {
			if err := w.addGroup(ctx, &l.groups[i]); err != nil {
				return err
			}
		}
		at, err := s.origins.Append(l.numbers)
		if w.origins = append(w.origins, at); err != nil {
			return err
		}
		share := int64(float64(bytes) * float64(len(l.order)) / float64(rows))
		rows, bytes = rows-int64(len(l.order)), bytes-share
		l.release()
		s.progress(0, share)
	}
}

func (w *sortedSink) addGroup(ctx context.Context, g *slabGroup) error {
	if g.part != w.part {
		if err := w.finish(); err != nil {
			return err
		}
		w.part, w.tuple, w.unread = g.part, g.part.partition, g.part.rows
		if w.name.Run, w.name.Series, w.name.End = w.sorter.sorting.Run, rand.Uint64(), g.part.end; g.part.tail {
			w.name.Run = w.sorter.sorting.Tail
		}
	}
	for i, chunk := range g.chunks {
		if !w.sorter.unlike[i] {
			w.comparable += chunk.Meta.StoredSize
		}
	}
	w.name.From, w.unread, w.consumed = g.position, w.unread-g.live, w.consumed+g.live
	return w.add(ctx, &g.rowGroup)
}

func (w *sortedSink) originsIn(file *spill.File) iter.Seq2[int64, error] {
	extents := w.origins
	return func(yield func(int64, error) bool) {
		var buffer []byte
		for _, at := range extents {
			var err error
			if buffer, err = file.Read(at, buffer); err != nil {
				yield(0, err)
				return
			}
			for data := buffer; len(data) > 0; {
				number, size := binary.Uvarint(data)
				if data = data[size:]; !yield(int64(number), nil) {
					return
				}
			}
		}
	}
}
