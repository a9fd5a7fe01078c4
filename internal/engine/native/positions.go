package native

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// The columns of a position delete file.
const (
	pathFieldID     = 2147483546
	positionFieldID = 2147483545
)

// positions are the deleted rows of a group's data files, by path. They take at most a bit for each row.
type positions map[string]*roaring.Bitmap

// pathMismatch refuses a delete that some engines apply and others do not.
func pathMismatch(deleteFile, named, listed string) error {
	return outcome.Refuse(outcome.CodeDeletePathMismatch, "%s deletes rows of %s, but the table lists that file as %s. Engines disagree on whether those rows are deleted. "+
		"Rewrite the data file with the engine that wrote the deletes", deleteFile, named, listed)
}

func (j *job) loadPositions(ctx context.Context) (positions, error) {
	var files []*manifest.Entry
	vectors := map[string][]*manifest.Entry{}
	for _, input := range j.group.Deletes {
		if input.IsVector() {
			vectors[input.Path] = append(vectors[input.Path], input)
		} else if input.Content == manifest.PositionDeletes {
			files = append(files, input)
		}
	}
	if len(files)+len(vectors) == 0 {
		return nil, nil
	}
	l := &positionLoader{exact: map[string]*manifest.Entry{}, bare: map[string]string{}, found: positions{}}
	for _, input := range j.group.Inputs {
		path := input.Path
		l.exact[path], l.bare[storage.Bare(path)] = input, path
	}
	for file, err := range prefetch(ctx, j.table.Files, files) {
		if err == nil {
			err = l.addFile(file)
		}
		if err != nil {
			return nil, err
		}
	}
	// A deletion vector replaces whatever position delete files say of its data file.
	l.vectors = positions{}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(maxRequests / 4)
	for path, blobs := range vectors {
		tasks.Go(func() error { return readVectors(ctx, j.table.Files, path, blobs, l.addVector) })
	}
	err := tasks.Wait()
	maps.Copy(l.found, l.vectors)
	return l.found, err
}

type positionLoader struct {
	exact          map[string]*manifest.Entry
	bare           map[string]string
	mu             sync.Mutex
	found, vectors positions
	reader         positionReader
}

// target is the bitmap for a path that a delete names, or nil if that delete is not for this group.
func (l *positionLoader) target(in positions, deletes *manifest.Entry, path string) (*roaring.Bitmap, error) {
	data, ok := l.exact[path]
	if listed, near := l.bare[storage.Bare(path)]; near && !ok {
		return nil, pathMismatch(deletes.Path, path, listed)
	}
	if !ok || data.Sequence > deletes.Sequence {
		return nil, nil
	}
	if in[path] == nil {
		in[path] = roaring.New()
	}
	return in[path], nil
}

var positionFields = []iceberg.NestedField{
	{ID: pathFieldID, Name: "file_path", Type: iceberg.PrimitiveTypes.String, Required: true},
	{ID: positionFieldID, Name: "pos", Type: iceberg.PrimitiveTypes.Int64, Required: true},
}

func bindPositions(file *source) (paths, rows binding, err error) {
	l, err := newLayout(positionFields)
	if err != nil {
		return paths, rows, err
	}
	mapping := iceberg.NewSchema(0, positionFields...).NameMapping()
	if paths, err = bind(file, l.leaves[0], mapping, noConstants); err == nil {
		rows, err = bind(file, l.leaves[1], mapping, noConstants)
	}
	return paths, rows, reading(file.path(), err)
}

// positionReader reads position delete files, one after another, with the same buffers.
type positionReader struct{ paths, rows cursor }

// read calls named whenever the data file changes, and deleted with the position of each row.
func (r *positionReader) read(file *source, named func(path string) error, deleted func(position uint64)) error {
	defer file.release()
	paths, rows, err := bindPositions(file)
	if err != nil {
		return err
	}
	var last []byte
	for _, segment := range file.segments() {
		r.paths.reset(segment, &paths)
		r.rows.reset(segment, &rows)
		for range segment.rows() {
			path, _, err := r.paths.advance()
			if err != nil {
				return err
			}
			if !bytes.Equal(path, last) {
				last = append(last[:0], path...)
				if err := named(string(path)); err != nil {
					return err
				}
			}
			row, _, err := r.rows.advance()
			if err != nil {
				return err
			}
			deleted(le.Uint64(row))
		}
	}
	return nil
}

// ReadPaths yields the data files that a position delete file names. It is a table.ReadPaths.
func ReadPaths(ctx context.Context, files storage.FS, deletes *manifest.Entry, yield func(path string)) error {
	if err := Readable(deletes); err != nil {
		return err
	}
	for file, err := range prefetch(ctx, files, []*manifest.Entry{deletes}) {
		if err == nil {
			err = new(positionReader).read(file, func(path string) error { yield(path); return nil }, func(uint64) {})
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *positionLoader) addFile(file *source) error {
	var bitmap *roaring.Bitmap
	return l.reader.read(file, func(path string) (err error) {
		bitmap, err = l.target(l.found, file.entry, path)
		return err
	}, func(position uint64) {
		if bitmap != nil && position < 1<<32 {
			bitmap.Add(uint32(position))
		}
	})
}

// readVectors decodes deletion vectors of one Puffin file.
func readVectors(ctx context.Context, files storage.FS, path string, blobs []*manifest.Entry, use func(*manifest.Entry, *dv.RoaringPositionBitmap) error) error {
	file, err := files.Open(ctx, path)
	if err != nil {
		return reading(path, err)
	}
	defer file.Close()
	for _, blob := range blobs {
		if blob.ReferencedDataFile == "" || blob.ContentSize <= 0 || blob.ContentSize > file.Size() {
			return fmt.Errorf("the manifest entry of a deletion vector in %s has no referenced data file, or no valid size", path)
		}
		raw := make([]byte, blob.ContentSize)
		if n, err := file.ReadAt(raw, blob.ContentOffset); n < len(raw) {
			return reading(path, err)
		}
		vector, err := dv.DeserializeDV(raw, blob.Records)
		if err != nil {
			return reading(path, err)
		}
		if err := use(blob, vector); err != nil {
			return err
		}
	}
	return nil
}

func (l *positionLoader) addVector(blob *manifest.Entry, vector *dv.RoaringPositionBitmap) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	bitmap, err := l.target(l.vectors, blob, blob.ReferencedDataFile)
	if bitmap == nil {
		return err
	}
	for position := range vector.Positions() {
		if position < 1<<32 {
			bitmap.Add(uint32(position))
		}
	}
	return nil
}

func (p positions) mark(s *segment) {
	bitmap := p[s.path()]
	if bitmap == nil {
		return
	}
	start := s.first + s.lo
	it := bitmap.Iterator()
	for it.AdvanceIfNeeded(uint32(start)); it.HasNext() && int64(it.PeekNext()) < start+s.rows(); {
		s.drop(int64(it.Next()) - start)
	}
}
