// Package drivers is the list of storage drivers. It sends each path to the one that has its scheme.
package drivers

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/azure"
	"icetender/internal/iceberg/storage/disk"
	"icetender/internal/iceberg/storage/gcs"
	"icetender/internal/iceberg/storage/s3"
)

var all = [...]storage.Driver{disk.Driver, s3.Driver, gcs.Driver, azure.Driver}

// driverOf is the index in all of the path's driver, or -1.
func driverOf(path string) int {
	scheme, _ := storage.CutScheme(path)
	return slices.IndexFunc(all[:], func(d storage.Driver) bool { return slices.Contains(d.Schemes, scheme) })
}

// Files is the storage.FS for paths of every scheme.
type Files struct {
	stores [len(all)]storage.Store
	vended storage.Vended
}

// New configures every driver from a catalog's properties. It connects to nothing until a path is used.
func New(properties map[string]string) *Files {
	var f Files
	for i, driver := range all {
		f.stores[i] = driver.Open(properties)
	}
	return &f
}

// ForTable gives the files of a table whose catalog sent settings and credentials with it.
func (f *Files) ForTable(vended storage.Vended) *Files {
	own := Files{vended: vended}
	for i, store := range f.stores {
		own.stores[i] = store.ForTable(vended)
	}
	return &own
}

// Vended is what ForTable was given.
func (f *Files) Vended() storage.Vended { return f.vended }

func (f *Files) storeOf(ctx context.Context, path string) (storage.Store, error) {
	i := driverOf(path)
	if i < 0 {
		return nil, fmt.Errorf("%s: %w", path, storage.ErrUnsupported)
	}
	return f.stores[i], ctx.Err()
}

// ask calls the store that has the path.
func ask[T any](ctx context.Context, f *Files, path string, call func(storage.Store) (T, error)) (answer T, err error) {
	store, err := f.storeOf(ctx, path)
	if err != nil {
		return answer, err
	}
	return call(store)
}

// Region implements storage.FS.
func (f *Files) Region(path string) string {
	if i := driverOf(path); i >= 0 {
		return f.stores[i].Region(path)
	}
	return ""
}

// Read implements storage.FS.
func (f *Files) Read(ctx context.Context, path string) ([]byte, error) {
	return ask(ctx, f, path, func(s storage.Store) ([]byte, error) { return s.Read(ctx, path) })
}

// Open implements storage.FS.
func (f *Files) Open(ctx context.Context, path string) (storage.File, error) {
	return ask(ctx, f, path, func(s storage.Store) (storage.File, error) { return s.Open(ctx, path) })
}

// Write implements storage.FS.
func (f *Files) Write(ctx context.Context, path string, data []byte) error {
	store, err := f.storeOf(ctx, path)
	if err != nil {
		return err
	}
	return store.Write(ctx, path, data)
}

// Create implements storage.FS.
func (f *Files) Create(ctx context.Context, path string) (storage.Writer, error) {
	return ask(ctx, f, path, func(s storage.Store) (storage.Writer, error) { return s.Create(ctx, path) })
}

// List implements storage.FS.
func (f *Files) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	store, err := f.storeOf(ctx, storage.AsFolder(folder))
	if err != nil {
		return func(yield func(storage.Object, error) bool) { yield(storage.Object{}, err) }
	}
	return store.List(ctx, folder)
}

// Delete implements storage.FS. If any path is malformed, nothing is deleted.
func (f *Files) Delete(ctx context.Context, paths []string) error {
	byStore := map[storage.Store][]string{}
	for _, path := range paths {
		store, err := f.storeOf(ctx, path)
		if err == nil {
			err = store.Check(path)
		}
		if err != nil {
			return err
		}
		byStore[store] = append(byStore[store], path)
	}
	for _, store := range f.stores {
		if err := store.Delete(ctx, byStore[store]); err != nil {
			return err
		}
	}
	return nil
}
