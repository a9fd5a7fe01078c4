package native

import (
	"bufio"
	"context"
	"fmt"

	"github.com/google/uuid"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/version"
)

// output is a file that is being written.
type output struct {
	path    string
	stream  storage.Writer
	buffer  *bufio.Writer
	parquet *parquet.Output
	metrics metrics
}

// rowGroup is encoded columns, and where their rows came from.
type rowGroup struct {
	live    int64
	chunks  []*parquet.Encoded
	origins []origin
}

// origin says that the live rows from one position of an input up to another start at a row of a rowGroup.
type origin struct {
	input        *manifest.Entry
	from, to, at int64
}

func (g *rowGroup) size() (bytes int64) {
	for _, chunk := range g.chunks {
		bytes += chunk.Size()
	}
	return bytes
}

// destination is what a sink's next file is to be.
type destination struct {
	spec     *manifest.Spec
	tuple    manifest.Partition
	place    place
	nextName func() string
	footer   map[string]string
	// orderID is the sort order that it claims. Sorted inputs, one after another, are not sorted.
	orderID *int
}

// sink appends a job's pieces to files as they finish, and starts a new file whenever one is full.
type sink struct {
	*job
	destination
	out *output
	// inputs has the place of each in the group.
	inputs map[*manifest.Entry]int
	// What is still to come is estimated from how the inputs have shrunk so far.
	unread, consumed, produced int64
}

func newSink(j *job) *sink {
	s := &sink{job: j, inputs: map[*manifest.Entry]int{}}
	s.destination = destination{
		spec: j.group.Spec, tuple: j.group.Partition, place: j.writing.place, footer: j.writing.footer,
		nextName: func() string { return "icetender-" + uuid.NewString() + ".parquet" },
	}
	for i, input := range j.group.Inputs {
		s.inputs[input], s.unread = i, s.unread+input.Size
	}
	return s
}

func (s *sink) abort() {
	if s.out != nil {
		s.out.stream.Abort()
	}
}

func (s *sink) drain(ctx context.Context, l *pipeline, done func(files, bytes int64)) error {
	defer s.abort()
	small := gatherer{job: s.job, limit: l.mergeSize}
	for {
		p, err := nextDone(ctx, l.pieces, func(p *piece) <-chan struct{} { return p.done })
		if err != nil {
			return err
		}
		ready, err := small.pass(ctx, p)
		if p != nil {
			s.unread, s.consumed = s.unread-p.bytes, s.consumed+p.bytes
		}
		for i := 0; i < len(ready) && err == nil; i++ {
			err = s.add(ctx, &ready[i])
		}
		if err != nil {
			return err
		} else if p == nil {
			return s.finish()
		}
		s.result.RowsRead += p.read
		s.dropped = s.dropped.plus(p.dropped)
		s.result.BytesCopied += p.copied.Load()
		s.comparable += p.comparable.Load()
		p.chunks = nil
		l.room.Release(p.room)
		done(p.files, p.bytes)
	}
}

func (s *sink) add(ctx context.Context, g *rowGroup) (err error) {
	for i, chunk := range g.chunks {
		if s.writing.uncounted[i] {
			chunk.DropStatistics()
		}
	}
	size := g.size()
	s.produced += size
	rest := int64(float64(s.unread) * float64(s.produced) / float64(max(1, s.consumed)))
	if s.out == nil || roll(s.sizes, s.out.parquet.Size(), size, rest) && (!s.divides(g) || s.out.parquet.Size()+size > s.sizes.Max) {
		if err := s.finish(); err != nil {
			return err
		}
		if s.out, err = s.create(ctx); err != nil {
			return err
		}
	}
	offset, err := s.out.parquet.Add(g.live, g.chunks)
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.out.path, err)
	}
	for _, o := range g.origins {
		s.result.Moves = append(s.result.Moves, engine.Move{Input: s.inputs[o.input], From: o.from, To: o.to, Output: len(s.result.Files), At: s.out.metrics.rows + o.at})
	}
	s.out.metrics.add(s.layout, offset, g)
	return nil
}

// divides reports whether a file that ended before this row group would share a small input of an ordered table with the next.
// Both could then have all of that input's range.
func (s *sink) divides(g *rowGroup) bool {
	return s.keepsOrder() && len(g.origins) > 0 && g.origins[0].from > 0 && g.origins[0].input.Size < s.sizes.Min
}

// nextDone waits for the oldest work in a queue to be done. It returns nil after the last.
func nextDone[T any](ctx context.Context, queue <-chan *T, done func(*T) <-chan struct{}) (work *T, err error) {
	select {
	case work = <-queue:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if work == nil {
		return nil, nil
	}
	select {
	case <-done(work):
		return work, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *sink) create(ctx context.Context) (*output, error) {
	path := s.place.path(s.spec.Path(s.tuple), s.nextName())
	stream, err := s.table.Files.Create(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", path, err)
	}
	s.created = append(s.created, path)
	out := &output{path: path, stream: stream, buffer: bufio.NewWriterSize(stream, 64<<10)}
	out.parquet = parquet.NewOutput(out.buffer, s.layout.elements, s.layout.paths, createdBy(), s.footer)
	return out, nil
}

// createdBy has the form without which parquet-java ignores a file's statistics.
func createdBy() string { return "icetender version " + version.String() + " (build go)" }

// finish ends the open file, if there is one.
func (s *sink) finish() error {
	out := s.out
	if out == nil {
		return nil
	}
	size, err := out.parquet.Close()
	if err == nil {
		err = out.buffer.Flush()
	}
	if err == nil {
		err = out.stream.Close()
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", out.path, err)
	}
	s.result.Files, s.out = append(s.result.Files, s.dataFile(out.path, size, &out.metrics)), nil
	return nil
}

// roll reports whether a file of the given size should end before a row group of next bytes, which rest more
// bytes will follow.
func roll(s engine.Sizes, size, next, rest int64) bool {
	total := size + next + rest
	n := s.Files(total)
	return size+next > s.Max || n > 1 && size >= s.Min && size+next/2 > total/n
}
