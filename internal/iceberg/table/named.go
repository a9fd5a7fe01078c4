package table

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// ReadPaths calls yield with each data file's path that a position delete file names. It is passed in because this
// package reads no Parquet. An outcome.Ending says that it cannot tell, and the delete file is then kept.
type ReadPaths func(ctx context.Context, files storage.FS, deletes *Entry, yield func(path string)) error

// pathReader finds out which data files a position delete file names, where its metadata does not tell.
type pathReader struct {
	files storage.FS
	read  ReadPaths
	// named has each delete file's bare paths, or nil for one that cannot be read here.
	named map[string]map[string]bool
}

const pathReaders = 8

func (r *pathReader) load(ctx context.Context, deletes []*Entry) error {
	if r.named == nil {
		r.named = map[string]map[string]bool{}
	}
	var mu sync.Mutex
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(pathReaders)
	for _, e := range deletes {
		mu.Lock()
		_, known := r.named[e.Path]
		mu.Unlock()
		if known {
			continue
		}
		tasks.Go(func() error {
			paths := map[string]bool{}
			err := r.read(ctx, r.files, e, func(path string) { paths[storage.Bare(path)] = true })
			if outcome.CodeOf(err) != "" {
				paths = nil
			} else if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			r.named[e.Path] = paths
			return nil
		})
	}
	return tasks.Wait()
}

// Naming returns a function that gives the position deletes which may name a data file. It reads, once each, those whose
// metadata does not tell.
func (t *Table) Naming(read ReadPaths) func(ctx context.Context, d *Deletes, data *Entry) ([]*Entry, error) {
	r := &pathReader{files: t.Files, read: read}
	return func(ctx context.Context, d *Deletes, data *Entry) ([]*Entry, error) {
		return r.naming(ctx, d, slices.Clone(d.Positions(data)), data)
	}
}

// naming returns those of some position deletes that may name a data file, in their memory.
func (r *pathReader) naming(ctx context.Context, d *Deletes, deletes []*Entry, data *Entry) ([]*Entry, error) {
	err := r.load(ctx, slices.DeleteFunc(slices.Clone(deletes), func(e *Entry) bool { return !d.Shared(e) }))
	return slices.DeleteFunc(deletes, func(e *Entry) bool { return !r.mayName(e, data.Path) }), err
}

// mayName is true unless the delete file has been read, and does not name the path.
func (r *pathReader) mayName(deletes *Entry, path string) bool {
	named := r.named[deletes.Path]
	return named == nil || named[storage.Bare(path)]
}
