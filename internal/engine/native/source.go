package native

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/semaphore"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// source is an open Parquet file whose footer agrees with its manifest entry.
type source struct {
	entry *manifest.Entry
	*parquet.File
	root *node
	ids  idUse
	// columns are bound for a data file only, one to each leaf of the layout.
	columns []binding
	// listed marks the columns whose nulls are checked against the manifest.
	listed []bool
	// nans are the manifest's counts.
	nans  map[int]int64
	parts parts
	users atomic.Int32
	close func()
}

func (s *source) path() string { return s.entry.Path }

func (s *source) release() {
	if s.users.Add(-1) == 0 {
		s.close()
	}
}

// open finds the footer from the file's real size, because the size in a manifest can be wrong. That size only
// decides whether the file is fetched whole or in ranges.
func open(ctx context.Context, files storage.FS, input *manifest.Entry) (s *source, err error) {
	if err := Readable(input); err != nil {
		return nil, err
	}
	s = &source{entry: input, close: func() {}}
	s.users.Store(1)
	if err := s.fetch(ctx, files); err != nil {
		return nil, reading(s.path(), err)
	}
	if err := s.checkFooter(); err != nil {
		s.release()
		return nil, reading(s.path(), err)
	}
	return s, nil
}

func (s *source) fetch(ctx context.Context, files storage.FS) error {
	if err := requests.Acquire(ctx, 1); err != nil {
		return err
	}
	defer requests.Release(1)
	if s.entry.Size <= wholeFileBytes {
		data, err := files.Read(ctx, s.path())
		if err == nil {
			s.File, err = parquet.Load(data)
		}
		return err
	}
	file, err := files.Open(ctx, s.path())
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = file.Close() })
	s.close = func() {
		if stop() {
			_ = file.Close()
		}
	}
	s.File, err = parquet.Open(file, file.Size())
	return err
}

func (s *source) checkFooter() error {
	rows, err := s.readFooter()
	if err == nil && rows != s.entry.Records {
		return contradiction("the file holds %s, but its manifest says %s", units.Count(rows, "row"), units.Number(s.entry.Records))
	}
	return err
}

// readFooter parses the file's schema, and counts its rows.
func (s *source) readFooter() (rows int64, err error) {
	var types []format.Type
	if s.root, types, err = storedSchema(s.Schema); err != nil {
		return 0, err
	}
	s.ids = s.root.idUse()
	for _, group := range s.RowGroups {
		if !slices.EqualFunc(group.Chunks, types, func(c parquet.Chunk, t format.Type) bool { return c.Meta.Type == t }) || group.Rows < 0 {
			return 0, errors.New("the file's row groups do not match its schema")
		}
		for i := range group.Chunks {
			if group.Chunks[i].FilePath != "" {
				return 0, outcome.Unsupported(outcome.CodeUnsupportedFormat, "the file keeps a column in another file, which the native engine cannot read")
			}
		}
		rows += group.Rows
	}
	return rows, nil
}

// prefetch yields the inputs in order, while it opens the next ones in the background. The caller releases each.
// Whatever is not released is closed when ctx ends.
func prefetch(ctx context.Context, files storage.FS, inputs []*manifest.Entry) iter.Seq2[*source, error] {
	type fetch struct {
		source *source
		err    error
		done   chan struct{}
	}
	weight := func(input *manifest.Entry) int64 {
		return min(max(input.Size, windowBytes/maxRequests), wholeFileBytes)
	}
	return func(yield func(*source, error) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		window := semaphore.NewWeighted(windowBytes)
		var ahead []*fetch
		for i, input := range inputs {
			for next := i + len(ahead); next < len(inputs) && window.TryAcquire(weight(inputs[next])); next++ {
				f := &fetch{done: make(chan struct{})}
				ahead = append(ahead, f)
				running.Go(func() {
					defer close(f.done)
					f.source, f.err = open(ctx, files, inputs[next])
				})
			}
			f := ahead[0]
			ahead[0], ahead = nil, ahead[1:]
			<-f.done
			if !yield(f.source, f.err) {
				return
			}
			window.Release(weight(input))
		}
	}
}

// segment is a range of the rows of one row group.
type segment struct {
	*source
	group *parquet.RowGroup
	// first is the position in the file of the row group's first row. lo and hi count from there.
	first, lo, hi int64
	// dropped has a 1 for each row of the range that is deleted. It is nil if there are none.
	dropped []byte
}

func (s *source) segments() []segment {
	var first int64
	all := make([]segment, 0, len(s.RowGroups))
	for i := range s.RowGroups {
		if group := &s.RowGroups[i]; group.Rows > 0 {
			all = append(all, segment{source: s, group: group, first: first, hi: group.Rows})
			first += group.Rows
		}
	}
	return all
}

func (s *segment) rows() int64 { return s.hi - s.lo }

// drop marks a row, counted from the start of the range.
func (s *segment) drop(row int64) {
	if s.dropped == nil {
		s.dropped = make([]byte, s.rows())
	}
	s.dropped[row] = 1
}
