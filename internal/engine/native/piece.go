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
	// rows counts those of its segments, deleted or not.
	rows int64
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

// dropDeleted masks a piece's deleted rows, and counts its rows.
func (j *job) dropDeleted(p *piece) {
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
}

// eachColumn gives each of some columns a task of its own.
func (j *job) eachColumn(ctx context.Context, columns []int, work func(t *task, column int) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(columnsAtOnce)
	for _, i := range columns {
		tasks.Go(func() error {
			t := j.table.Resources.newTask(ctx)
			defer t.end()
			return work(t, i)
		})
	}
	return tasks.Wait()
}

func (j *job) encode(ctx context.Context, p *piece) error {
	release, err := p.fetch()
	defer release()
	if err != nil {
		return err
	}
	j.dropDeleted(p)
	p.chunks = make([]*parquet.Encoded, len(j.layout.leaves))
	err = j.eachColumn(ctx, p.largestFirst(), func(t *task, i int) (err error) {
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
	for _, s := range p.segments {
		s.release()
	}
	p.segments = nil
	return err
}

// fetch reads those of the piece's row groups that are small, in files that are not in memory.
func (p *piece) fetch() (release func(), err error) {
	releases := make([]func(), len(p.segments))
	var reads errgroup.Group
	reads.SetLimit(columnsAtOnce)
	for i, s := range p.segments {
		if s.Held() < s.Size() && s.rows() == s.group.Rows {
			reads.Go(func() (err error) {
				if releases[i], err = s.Fetch(s.group); err != nil {
					return reading(s.path(), err)
				}
				return nil
			})
		}
	}
	return func() {
		for _, release := range releases {
			if release != nil {
				release()
			}
		}
	}, reads.Wait()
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
	digest  parquet.Digest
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
	e.digest.Reset(parquet.Leaf{}, nil)
	if e.scanner.forget(); t.held == 0 && !e.writer.Large() {
		idleEncoders.Put(e)
	}
	return chunk, err
}

func (j *job) encodeColumn(t *task, p *piece, i int) (*parquet.Encoded, error) {
	return j.withEncoder(t, i, func(e *encoder) (*parquet.Encoded, error) { return j.transcode(t.ctx, e, p, i) })
}

// scanColumn yields the pages of one column of some segments, and counts their nulls.
func (j *job) scanColumn(ctx context.Context, scan *scanner, segments []segment, i int, yield func(*segment, *parquet.Page) error) error {
	for n := range segments {
		s := &segments[n]
		for scan.reset(*s, &s.columns[i]); ; {
			page, err := scan.next()
			if err != nil {
				return err
			}
			if page == nil {
				break
			}
			if err := cmp.Or(yield(s, page), ctx.Err()); err != nil {
				return err
			}
		}
		if s.listed[i] {
			j.nullsRead[i].Add(scan.nulls)
		}
	}
	return nil
}

func (j *job) transcode(ctx context.Context, e *encoder, p *piece, i int) (*parquet.Encoded, error) {
	var nulls int64
	err := j.scanColumn(ctx, &e.scanner, p.segments, i, func(s *segment, page *parquet.Page) error {
		nulls += int64(len(page.Def) - bytes.Count(page.Def, []byte{e.writer.MaxDef}))
		before := e.writer.Size()
		if err := e.writer.Write(page); err != nil {
			return err
		}
		if grown := e.writer.Size() - before; grown > 0 && p.encoded.Add(grown) > encodedBytes {
			return outcome.Unsupported(outcome.CodeTooLargeForMemory, "a new row group with rows from %s would be larger than %s, which is the most that the native engine holds in memory", s.path(), units.FormatSize(encodedBytes))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return j.finishChunk(e, i, p.live, nulls)
}

// finishChunk ends a column's chunk, which must have been given so many rows and nulls.
func (j *job) finishChunk(e *encoder, i int, rows, nulls int64) (*parquet.Encoded, error) {
	chunk, written, err := e.writer.Finish()
	if err == nil && (written != rows || chunk.Stats.Nulls != nulls) {
		return nil, j.group.CheckFailed("column %s was read with %s and %s, but written with %s and %s",
			j.layout.leaves[i].fullName, units.Count(rows, "row"), units.Count(nulls, "null"), units.Number(written), units.Number(chunk.Stats.Nulls))
	}
	return chunk, err
}
