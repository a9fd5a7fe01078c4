package table

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/storage"
)

// pathReader finds out which data files a position delete file names, where its metadata does not tell.
type pathReader struct {
	files storage.FS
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
		if known || e.Format != "PARQUET" || e.KeyMetadata != "" {
			continue
		}
		tasks.Go(func() error {
			paths, err := r.read(ctx, e.Path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return reading(e.Path, err)
			}
			mu.Lock()
			defer mu.Unlock()
			r.named[e.Path] = paths
			return nil
		})
	}
	return tasks.Wait()
}

// mayName is true unless the delete file has been read, and does not name the path.
func (r *pathReader) mayName(deletes *Entry, path string) bool {
	named := r.named[deletes.Path]
	return named == nil || named[bare(path)]
}

func (r *pathReader) read(ctx context.Context, path string) (map[string]bool, error) {
	f, err := r.files.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	source, err := file.NewParquetReader(io.NewSectionReader(f, 0, f.Size()))
	if err != nil {
		return nil, err
	}
	index := source.MetaData().Schema.ColumnIndexByName("file_path")
	if index < 0 {
		return nil, nil
	}
	paths, values := map[string]bool{}, make([]parquet.ByteArray, 1024)
	var rows int64
	var last []byte
	for group := range source.NumRowGroups() {
		column, err := source.RowGroup(group).Column(index)
		if err != nil {
			return nil, err
		}
		texts, ok := column.(*file.ByteArrayColumnChunkReader)
		if !ok {
			return nil, nil
		}
		for texts.HasNext() {
			_, n, err := texts.ReadBatch(int64(len(values)), values, nil, nil)
			if err != nil {
				return nil, err
			}
			for _, value := range values[:n] {
				if !bytes.Equal(value, last) {
					last = append(last[:0], value...)
					paths[bare(string(value))] = true
				}
			}
			rows += int64(n)
		}
		if err := texts.Err(); err != nil {
			return nil, err
		}
	}
	if rows != source.NumRows() {
		return nil, nil
	}
	return paths, nil
}
