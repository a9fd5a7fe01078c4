package native

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// piece is the segments that become one row group.
type piece struct {
	segments []segment
	// alone marks a piece of one segment that is large enough to be a row group by itself.
	alone bool
	// cramped marks one that is small because its inputs' footers took up its memory.
	cramped bool
	// size estimates the bytes that the piece writes, decoded what they are before compression, and weight the memory
	// that it needs. room is how much of the pipeline's room it has taken.
	size, decoded, weight, room int64
	// files and bytes are the progress to report once the piece is written.
	files, bytes int64

	// These are set when done is closed.
	done chan struct{}
	rowGroup
	read                        int64
	dropped                     rowDigest
	copied, encoded, comparable atomic.Int64
}

func (p *piece) add(s segment) {
	s.users.Add(1)
	p.segments = append(p.segments, s)
	rows, size := s.entry.Records, float64(s.entry.Size)
	p.bytes += int64(size*(float64(s.first+s.hi)/float64(rows))) - int64(size*(float64(s.first+s.lo)/float64(rows)))
	if s.first+s.hi == rows {
		p.files++
	}
}

// columnsAtOnce is how many of a piece's chunks are fetched or encoded at a time.
const columnsAtOnce = 8

// markDeleted is a variable so that a test can show that a wrong mask is caught.
var markDeleted = (*job).mark

func (j *job) encode(ctx context.Context, p *piece) error {
	for i := range p.segments {
		s := &p.segments[i]
		markDeleted(j, s)
		p.origins = append(p.origins, origin{s.entry, s.first + s.lo, s.first + s.hi, p.read - p.dropped.rows})
		p.read += s.rows()
		file := pathDigest(s.path())
		for row, dropped := range s.dropped {
			if dropped != 0 {
				p.dropped.add(file, s.first+s.lo+int64(row))
			}
		}
	}
	p.live = p.read - p.dropped.rows
	p.chunks = make([]*parquet.Encoded, len(j.layout.leaves))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(columnsAtOnce)
	for _, i := range p.largestFirst() {
		tasks.Go(func() (err error) {
			t := j.table.Resources.newTask(ctx)
			defer t.end()
			if j.copyable(p, i) {
				p.chunks[i], err = j.copyColumn(t, p, i)
			} else {
				p.chunks[i], err = j.encodeColumn(t, p, i)
			}
			if err == nil && j.storedAlike(p, i) {
				p.comparable.Add(p.chunks[i].Meta.StoredSize)
			}
			return err
		})
	}
	err := tasks.Wait()
	for _, s := range p.segments {
		s.release()
	}
	p.segments = nil
	return err
}

// largestFirst orders the columns so that no core is left with a long one at the end.
func (p *piece) largestFirst() []int {
	s := p.segments[0]
	order, sizes := make([]int, len(s.columns)), make([]int64, len(s.columns))
	for i, b := range s.columns {
		order[i] = i
		if !b.absent {
			sizes[i] = s.group.Chunks[b.chunk].Meta.RawSize
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	return order
}

// storedAlike reports whether all of a piece's inputs have a column in the type in which it is written, and in no
// stronger codec.
func (j *job) storedAlike(p *piece, i int) bool {
	return !slices.ContainsFunc(p.segments, func(s segment) bool {
		b := &s.columns[i]
		return b.absent || b.convert != nil || iceberg.IsMetadataColumn(b.target.ID) || j.writing.codec.WeakerThan(s.group.Chunks[b.chunk].Meta.Codec)
	})
}

func (j *job) copyable(p *piece, i int) bool {
	s := &p.segments[0]
	b := &s.columns[i]
	if j.reencode || j.writing.uncounted[i] || !p.alone || p.live != s.group.Rows || !b.verbatim() || !s.Ordered() {
		return false
	}
	meta := &s.group.Chunks[b.chunk].Meta
	inherits := iceberg.IsMetadataColumn(b.target.ID) && (!meta.Statistics.Nulls.Valid || meta.Statistics.Nulls.V > 0)
	return meta.Codec == j.writing.codec.ID && !inherits && (meta.BloomOffset > 0 || j.writing.columns[i].BloomBytes == 0)
}

func (j *job) copyColumn(t *task, p *piece, i int) (*parquet.Encoded, error) {
	s := &p.segments[0]
	b := &s.columns[i]
	noNaNs := true
	if b.leaf.Floating() {
		n, counted := s.nans[b.target.ID]
		noNaNs = counted && n == 0
	}
	chunk, err := s.Copy(&s.group.Chunks[b.chunk], b.target.leaf, noNaNs, t.grow)
	if err != nil {
		return nil, reading(s.path(), err)
	}
	if b.leaf.MaxRep == 0 && chunk.Stats.Entries != p.live {
		return nil, contradiction("%s is damaged: its column %s has %s in a row group of %s",
			s.path(), b.target.fullName, units.Count(chunk.Stats.Entries, "value"), units.Count(p.live, "row"))
	}
	if s.listed[i] {
		j.nullsRead[i].Add(chunk.Stats.Nulls)
	}
	p.copied.Add(chunk.Meta.StoredSize)
	return chunk, nil
}

// encoder is the buffers of one column's task.
type encoder struct {
	scanner scanner
	writer  parquet.Writer
}

var idleEncoders = sync.Pool{New: func() any { return new(encoder) }}

// withEncoder waits for a core, and lends the task an encoder that is set up for a column. One whose buffers have grown
// large is not used again.
func (j *job) withEncoder(t *task, column int, use func(*encoder) (*parquet.Encoded, error)) (*parquet.Encoded, error) {
	if err := t.occupy(); err != nil {
		return nil, err
	}
	e, settings := idleEncoders.Get().(*encoder), j.writing.columns[column]
	settings.Recompress, e.scanner.reader.Grow = j.reencode, t.grow
	e.writer.Reset(settings)
	chunk, err := use(e)
	if e.scanner.forget(); t.held == 0 && !e.writer.Large() {
		idleEncoders.Put(e)
	}
	return chunk, err
}

func (j *job) encodeColumn(t *task, p *piece, i int) (*parquet.Encoded, error) {
	return j.withEncoder(t, i, func(e *encoder) (*parquet.Encoded, error) { return j.transcode(t.ctx, e, p, i) })
}

func (j *job) transcode(ctx context.Context, e *encoder, p *piece, i int) (*parquet.Encoded, error) {
	leaf := j.layout.leaves[i]
	var nulls int64
	for _, s := range p.segments {
		e.scanner.reset(s, &s.columns[i])
		for {
			page, err := e.scanner.next()
			if err != nil {
				return nil, err
			}
			if page == nil {
				break
			}
			nulls += int64(len(page.Def) - bytes.Count(page.Def, []byte{leaf.leaf.MaxDef}))
			before := e.writer.Size()
			if err := e.writer.Write(page); err != nil {
				return nil, err
			}
			if grown := e.writer.Size() - before; grown > 0 && p.encoded.Add(grown) > encodedBytes {
				return nil, outcome.Unsupported(outcome.CodeTooLargeForMemory, "a new row group with rows from %s would be larger than %s, which is the most that the native engine holds in memory", s.path(), units.FormatSize(encodedBytes))
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		if s.listed[i] {
			j.nullsRead[i].Add(e.scanner.nulls)
		}
	}
	chunk, rows, err := e.writer.Finish()
	if err == nil && (rows != p.live || chunk.Stats.Nulls != nulls) {
		return nil, j.group.CheckFailed("column %s was read with %s and %s, but written with %s and %s",
			leaf.fullName, units.Count(p.live, "row"), units.Count(nulls, "null"), units.Number(rows), units.Number(chunk.Stats.Nulls))
	}
	return chunk, err
}
