package native

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// The columns of a position delete file.
const (
	pathFieldID     = 2147483546
	positionFieldID = 2147483545
)

// pathMismatch refuses a delete that some engines apply and others do not.
func pathMismatch(deleteFile, named, listed string) error {
	return &engine.FileFault{Path: listed, Err: outcome.Refuse(outcome.CodeDeletePathMismatch, "%s deletes rows of %s, but the table lists that file as %s. Engines disagree on whether those rows are deleted. "+
		"Rewrite the data file with the engine that wrote the deletes", deleteFile, named, listed)}
}

// findPositions applies the position deletes and vectors among some deletes to the inputs.
func (d *Deleted) findPositions(ctx context.Context, inputs, deletes []*manifest.Entry) error {
	var files []*manifest.Entry
	vectors := map[string][]*manifest.Entry{}
	for _, e := range deletes {
		if e.IsVector() {
			vectors[e.Path] = append(vectors[e.Path], e)
		} else if e.Content == manifest.PositionDeletes {
			files = append(files, e)
		}
	}
	if len(files)+len(vectors) == 0 {
		return nil
	}
	l := &positionLoader{found: d, listed: map[string][]*manifest.Entry{}, vectored: map[*manifest.Entry]bool{}}
	for _, input := range inputs {
		l.listed[storage.Bare(input.Path)] = append(l.listed[storage.Bare(input.Path)], input)
	}
	for _, e := range deletes {
		if e.IsVector() {
			for _, data := range l.targets(e, e.ReferencedDataFile) {
				l.vectored[data] = true
			}
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for file, err := range prefetch(ctx, d.reader.table.Files, files) {
		if err == nil {
			err = l.addFile(file)
		}
		if err := d.excuse(err); err != nil {
			return err
		}
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(maxRequests / 4)
	for path, blobs := range vectors {
		tasks.Go(func() error { return d.excuse(readVectors(ctx, d.reader.table.Files, path, blobs, l.addVector)) })
	}
	return tasks.Wait()
}

type positionLoader struct {
	found *Deleted
	// listed has the inputs by their bare paths.
	listed map[string][]*manifest.Entry
	// vectored are those that have a deletion vector, which replaces whatever position delete files say of them.
	vectored map[*manifest.Entry]bool
	reader   positionReader
}

// targets are the inputs that a delete of a path applies to.
func (l *positionLoader) targets(deletes *manifest.Entry, path string) (targets []*manifest.Entry) {
	near := l.listed[storage.Bare(path)]
	if len(near) > 0 && !slices.ContainsFunc(near, func(data *manifest.Entry) bool { return data.Path == path }) {
		_ = l.found.excuse(pathMismatch(deletes.Path, path, near[0].Path)) // It is the file's fault.
	}
	for _, data := range near {
		if data.Path == path && data.Sequence <= deletes.Sequence && (deletes.IsVector() || !l.vectored[data]) {
			targets = append(targets, data)
		}
	}
	return targets
}

// gathered are positions on their way to the store.
type gathered struct {
	store   *rowStore
	targets []*manifest.Entry
	rows    []uint32
}

func (g *gathered) add(position uint64) error {
	if len(g.targets) == 0 || position >= uint64(g.targets[0].Records) {
		return nil
	}
	if g.rows = append(g.rows, uint32(position)); len(g.rows) < 1<<16 {
		return nil
	}
	return g.flush()
}

func (g *gathered) flush() (err error) {
	for _, data := range g.targets {
		err = cmp.Or(err, g.store.add(data, g.rows))
	}
	g.rows = g.rows[:0]
	return err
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
func (r *positionReader) read(file *source, named func(path string) error, deleted func(position uint64) error) error {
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
			if err == nil {
				err = deleted(le.Uint64(row))
			}
			if err != nil {
				return err
			}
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
			err = new(positionReader).read(file, func(path string) error { yield(path); return nil }, func(uint64) error { return nil })
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *positionLoader) addFile(file *source) error {
	g := gathered{store: l.found.byPosition}
	err := l.reader.read(file, func(path string) error {
		err := g.flush()
		g.targets = l.targets(file.entry, path)
		return err
	}, g.add)
	return cmp.Or(err, g.flush())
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
	g := gathered{store: l.found.byPosition, targets: l.targets(blob, blob.ReferencedDataFile)}
	for position := range vector.Positions() {
		if err := g.add(position); err != nil {
			return err
		}
	}
	return g.flush()
}
