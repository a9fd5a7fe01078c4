package native

import (
	"bufio"
	"context"
	"fmt"

	"github.com/google/uuid"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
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

// write appends the pieces as they finish, and starts a new file whenever one is full.
func (j *job) write(ctx context.Context, l *pipeline, done func(files, bytes int64)) (err error) {
	var out *output
	defer func() {
		if out != nil {
			out.stream.Abort()
		}
	}()
	// What is still to come is estimated from how the inputs have shrunk so far.
	var unread, consumed, produced int64
	for _, input := range j.group.Inputs {
		unread += input.Size
	}
	for {
		p, err := l.next(ctx)
		if err != nil {
			return err
		}
		if p == nil {
			return j.finish(out)
		}
		unread, consumed = unread-p.bytes, consumed+p.bytes
		if p.live > 0 {
			var size int64
			for _, chunk := range p.chunks {
				size += chunk.Size()
			}
			produced += size
			rest := int64(float64(unread) * float64(produced) / float64(max(1, consumed)))
			if out == nil || roll(j.sizes, out.parquet.Size(), size, rest) {
				if err := j.finish(out); err != nil {
					return err
				}
				if out, err = j.create(ctx); err != nil {
					return err
				}
			}
			offset, err := out.parquet.Add(p.live, p.chunks)
			if err != nil {
				return fmt.Errorf("writing %s: %w", out.path, err)
			}
			out.metrics.add(j.layout, offset, p)
		}
		j.result.RowsRead += p.read
		j.dropped = j.dropped.plus(p.dropped)
		j.result.BytesCopied += p.copied.Load()
		p.chunks = nil
		l.room.Release(p.room)
		done(p.files, p.bytes)
	}
}

// next waits for the oldest piece to be encoded. It returns nil after the last.
func (l *pipeline) next(ctx context.Context) (p *piece, err error) {
	select {
	case p = <-l.pieces:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p == nil {
		return nil, nil
	}
	select {
	case <-p.done:
		return p, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (j *job) create(ctx context.Context) (*output, error) {
	path := j.writing.place.path(j.group.Spec.Path(j.group.Partition), "icetender-"+uuid.NewString()+".parquet")
	stream, err := j.table.Files.Create(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", path, err)
	}
	j.created = append(j.created, path)
	out := &output{path: path, stream: stream, buffer: bufio.NewWriterSize(stream, 64<<10)}
	// parquet-java ignores the statistics of a file whose writer's name is not in this form.
	createdBy := "icetender version " + version.String() + " (build go)"
	out.parquet = parquet.NewOutput(out.buffer, j.layout.elements, j.layout.paths, createdBy, j.writing.footer)
	return out, nil
}

func (j *job) finish(out *output) error {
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
	j.result.Files = append(j.result.Files, j.dataFile(out.path, size, &out.metrics))
	return nil
}

// roll reports whether a file of the given size should end before a row group of next bytes, which rest more
// bytes will follow.
func roll(s engine.Sizes, size, next, rest int64) bool {
	total := size + next + rest
	n := s.Files(total)
	return size+next > s.Max || n > 1 && size >= s.Min && size+next/2 > total/n
}
