package tabletest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"icetender/internal/iceberg/storage"
)

// memory is a storage.FS.
type memory struct {
	mu    sync.Mutex
	files map[string]blob
}

type blob struct {
	data     []byte
	modified time.Time
}

func (m *memory) Read(ctx context.Context, path string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b, ok := m.files[path]
	if !ok {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	return bytes.Clone(b.data), ctx.Err()
}

func (m *memory) Open(ctx context.Context, path string) (storage.File, error) {
	data, err := m.Read(ctx, path)
	if err != nil {
		return nil, err
	}
	return struct {
		*bytes.Reader
		io.Closer
	}{bytes.NewReader(data), io.NopCloser(nil)}, nil
}

func (m *memory) Write(ctx context.Context, path string, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[path] = blob{bytes.Clone(data), time.Now()}
	return nil
}

func (m *memory) Create(ctx context.Context, path string) (storage.Writer, error) {
	return &buffered{store: func(data []byte) error { return m.Write(ctx, path, data) }}, nil
}

type buffered struct {
	bytes.Buffer
	store func([]byte) error
}

func (b *buffered) Close() error { return b.store(b.Bytes()) }

func (b *buffered) Abort() {}

func (m *memory) List(_ context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		files := m.clone()
		for _, path := range slices.Sorted(maps.Keys(files)) {
			object := storage.Object{Path: path, Size: int64(len(files[path].data)), Modified: files[path].modified}
			if strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/") && !yield(object, nil) {
				return
			}
		}
	}
}

func (m *memory) Delete(ctx context.Context, paths []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, path := range paths {
		delete(m.files, path)
	}
	return nil
}

func (m *memory) clone() map[string]blob {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.files)
}

// Save returns a function that puts a table of an InMemory lake, and all the lake's files, back as they are now.
func (t *Table) Save() (restore func()) {
	m := t.Files.(*memory)
	files, location := m.clone(), t.Load().Location
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.files = maps.Clone(files)
		t.Register(t.Name.Name, location)
	}
}

func (*memory) Region(string) string { return "" }

func (m *memory) Stat(_ context.Context, path string) (storage.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b, ok := m.files[path]
	if !ok {
		return storage.Object{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return storage.Object{Path: path, Size: int64(len(b.data)), Modified: b.modified}, nil
}

func (m *memory) CreateNew(ctx context.Context, path string) (storage.Writer, error) {
	return &buffered{store: func(data []byte) error {
		if _, err := m.Stat(ctx, path); err == nil {
			return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
		}
		return m.Write(ctx, path, data)
	}}, nil
}

// The rest is as on a bucket without versions that cannot copy.

func (*memory) Clone(context.Context, storage.Object, string) error { return errors.ErrUnsupported }

func (*memory) Rename(context.Context, string, string) error { return errors.ErrUnsupported }

func (*memory) Retention(context.Context, string) (storage.Retention, error) {
	return storage.Retention{}, nil
}

func (*memory) Versions(context.Context, string) ([]storage.Object, error) { return nil, nil }

func (*memory) OpenVersion(context.Context, storage.Object) (storage.File, error) {
	return nil, fs.ErrNotExist
}
