package native

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// batch is the segments that are sorted together in memory. Its weight estimates that memory.
type batch struct {
	piece
	// number keeps rows with equal keys in the order of the inputs.
	number int
	size   atomic.Int64
	*batchBuffers
}

// batchBuffers are kept from one batch to the next.
type batchBuffers struct {
	columns []*parquet.Vector
	numbers parquet.Values
	weights []uint64
	keys    sortKeys
	order   []int32
	sizes   []int64
	packed  []packedColumn
	block   []byte
}

// loader cuts a group's inputs into batches, and starts them.
type loader struct {
	*sorter
	keep    func(context.Context, *batch) error
	tasks   *errgroup.Group
	filling *batch
	started int
	buffers idle[batchBuffers]
	// staged are the copies of inputs in scratch space.
	staged []*spill.File
}

// load reads all the group's live rows, and gives each batch of them to keep.
func (s *sorter) load(ctx context.Context, keep func(context.Context, *batch) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	l := &loader{sorter: s, keep: keep, tasks: tasks}
	tasks.SetLimit(1 + s.table.Resources.sortsAtOnce())
	tasks.Go(func() error {
		for file, err := range prefetch(ctx, s.table.Files, s.group.Inputs) {
			if err == nil {
				err = l.addFile(ctx, file)
			}
			if err != nil {
				return err
			}
		}
		return l.start(ctx)
	})
	err := tasks.Wait()
	for _, file := range l.staged {
		file.Close()
	}
	return err
}

func (l *loader) addFile(ctx context.Context, file *source) error {
	defer file.release()
	if err := l.admit(file); err != nil {
		return err
	}
	most, usual := l.table.Resources.batchBytes(), l.table.Resources.usualBatch(l.footprint)
	var weights []int64
	for _, s := range file.segments() {
		weight, err := l.weigh(ctx, s)
		if weights = append(weights, weight); err != nil {
			return reading(file.path(), err)
		}
	}
	if file.entry.Size > wholeFileBytes && slices.Max(append(weights, 0)) > 2*most {
		if err := l.stage(file); err != nil {
			return err
		}
	}
	for i, s := range file.segments() {
		rows := s.rows()
		parts := min(rows, weights[i]/most+1)
		for part := range parts {
			if l.filling != nil && l.filling.weight+weights[i]/parts > usual {
				if err := l.start(ctx); err != nil {
					return err
				}
			}
			if l.filling == nil {
				l.filling = &batch{number: l.started}
			}
			s.lo, s.hi = rows*part/parts, rows*(part+1)/parts
			l.filling.add(s)
			l.filling.weight += weights[i] / parts
		}
	}
	return nil
}

// weigh estimates the memory that a row group takes in a batch.
func (l *loader) weigh(ctx context.Context, s segment) (int64, error) {
	weight := s.rows() * (sortItemBytes + parquet.SlotBytes)
	for i := range s.columns {
		b := &s.columns[i]
		if b.chunk < 0 {
			weight += s.rows() * parquet.SlotBytes
			continue
		}
		meta := &s.group.Chunks[b.chunk].Meta
		weight += meta.Entries*parquet.SlotBytes + meta.StoredSize + chunkBytes
		if !isBytes(b.target.leaf) || b.absent {
			continue
		}
		if weight += meta.RawSize + meta.Entries*int64(b.target.leaf.Width); slices.Contains(meta.Encodings, format.DeltaByteArray) {
			size, err := l.decodedSize(ctx, s, b)
			if weight += size; err != nil {
				return 0, err
			}
		}
	}
	return weight, nil
}

// decodedSize is for values that are stored without their shared prefixes, whose size no footer tells.
func (l *loader) decodedSize(ctx context.Context, s segment, b *binding) (size int64, err error) {
	t := l.table.Resources.newTask(ctx)
	defer t.end()
	reader := parquet.Reader{Grow: t.grow}
	reader.Reset(s.File, &s.group.Chunks[b.chunk], b.leaf)
	for page := new(parquet.Page); ; {
		if _, err := reader.Next(page, 0); err == io.EOF { //nolint:errorlint // only a bare EOF ends the chunk
			return size, nil
		} else if err != nil {
			return 0, err
		} else if page.Dictionary == 0 {
			size += int64(len(page.Values.Data))
		}
	}
}

// stage copies a file to scratch space, because each of the batches that share a row group reads it from its start.
func (l *loader) stage(file *source) (err error) {
	staged := l.table.Resources.scratch.NewFile()
	l.staged = append(l.staged, staged)
	for at := int64(0); at < file.Size(); at += wholeFileBytes {
		data, err := file.Bytes(at, min(wholeFileBytes, file.Size()-at))
		if err != nil {
			return reading(file.path(), err)
		}
		if _, err := staged.Append(data); err != nil {
			return err
		}
	}
	file.close()
	file.close = staged.Close
	file.Use(staged)
	return nil
}

func (l *loader) start(ctx context.Context) error {
	b := l.filling
	if b == nil {
		return nil
	}
	release, err := l.table.Resources.reserveRows(ctx, b.weight)
	if err != nil {
		return err
	}
	if l.started == 0 && float64(b.weight)*float64(l.group.bytes()) > float64(l.table.Resources.scratch.Room())*float64(b.bytes) {
		l.scratch.Compress = true
	}
	l.filling, l.started = nil, l.started+1
	l.tasks.Go(func() error {
		defer release()
		b.batchBuffers = l.buffers.get()
		if err := l.read(ctx, b); err != nil {
			return err
		}
		err := l.keep(ctx, b)
		if l.keeps(b.size.Load(), l.table.Resources.batchBytes()) {
			l.buffers.put(b.batchBuffers)
		}
		return err
	})
	return nil
}

// read fills the batch's columns with its live rows.
func (s *sorter) read(ctx context.Context, b *batch) error {
	s.dropDeleted(&b.piece)
	b.numbers.Reset(8)
	for _, segment := range b.segments {
		first := s.firstRows[segment.entry] + segment.first + segment.lo
		for row := range segment.rows() {
			if segment.dropped == nil || segment.dropped[row] == 0 {
				b.numbers.Data = le.AppendUint64(b.numbers.Data, uint64(first+row))
			}
		}
	}
	for len(b.columns) < len(s.leaves) {
		b.columns = append(b.columns, new(parquet.Vector))
	}
	numbers, last := &parquet.Page{Def: make([]byte, b.live), Values: &b.numbers}, len(s.leaves)-1
	b.weights = appendWeights(b.weights[:0], numbers)
	var digest parquet.Digest
	digest.Reset(s.leaves[last], b.weights)
	digest.Add(numbers)
	s.loaded[last].Add(digest.Sum)
	b.columns[last].Reset(s.leaves[last], int(b.live), 0)
	b.columns[last].Append(numbers)

	err := s.eachColumn(ctx, b.largestFirst(), func(t *task, i int) error {
		_, err := s.withEncoder(t, i, func(e *encoder) (*parquet.Encoded, error) { return nil, s.readColumn(t.ctx, e, b, i) })
		return err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range last {
		s.unlike[i] = s.unlike[i] || !s.storedAlike(&b.piece, i)
	}
	for _, segment := range b.segments {
		segment.release()
	}
	b.segments = nil
	s.result.RowsRead, s.dropped = s.result.RowsRead+b.read, s.dropped.plus(b.dropped)
	// Reading is the first half of the work.
	s.reported += b.bytes / 2
	s.progress(0, b.bytes/2)
	return err
}

var errMoreRows = errors.New("a column has more rows than its row group")

func (s *sorter) readColumn(ctx context.Context, e *encoder, b *batch, i int) error {
	v, most := b.columns[i], s.table.Resources.rowsBytes()
	var raw float64
	for _, segment := range b.segments {
		if chunk := segment.columns[i].chunk; chunk >= 0 {
			raw += float64(segment.group.Chunks[chunk].Meta.RawSize) * float64(segment.rows()) / float64(segment.group.Rows)
		}
	}
	v.Reset(s.leaves[i], int(b.live), int(min(max(raw, 0), float64(most))))
	e.digest.Reset(s.leaves[i], b.weights)
	err := s.scanColumn(ctx, &e.scanner, b.segments, i, func(from *segment, page *parquet.Page) error {
		if !e.digest.Add(page) {
			return reading(from.path(), errMoreRows)
		}
		before := v.Size()
		if v.Append(page); b.size.Add(int64(v.Size()-before)) > most {
			return reading(from.path(), outcome.Unsupported(outcome.CodeTooLargeForMemory, "some of its rows are so much longer than the others that they do not fit in the %s in which the native engine sorts", units.FormatSize(most)))
		}
		return nil
	})
	if s.loaded[i].Add(e.digest.Sum); err == nil && int64(v.Rows()) != b.live {
		return s.group.CheckFailed("column %s was read with %s, and not %s", s.layout.leaves[i].fullName, units.Count(v.Rows(), "row"), units.Number(b.live))
	}
	return err
}
