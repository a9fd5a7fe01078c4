package drivers

import (
	"context"
	"errors"

	"icetender/internal/iceberg/storage"
)

// Stat implements storage.FS.
func (f *Files) Stat(ctx context.Context, path string) (storage.Object, error) {
	return ask(ctx, f, path, func(s storage.Store) (storage.Object, error) { return s.Stat(ctx, path) })
}

// CreateNew implements storage.Copier.
func (f *Files) CreateNew(ctx context.Context, path string) (storage.Writer, error) {
	return ask(ctx, f, path, func(s storage.Store) (storage.Writer, error) { return s.CreateNew(ctx, path) })
}

// storeOfBoth fails with errors.ErrUnsupported for the paths of two drivers.
func (f *Files) storeOfBoth(ctx context.Context, from, to string) (storage.Store, error) {
	store, err := f.storeOf(ctx, from)
	if err == nil && driverOf(from) != driverOf(to) {
		err = errors.ErrUnsupported
	}
	return store, err
}

// Clone implements storage.Copier.
func (f *Files) Clone(ctx context.Context, from storage.Object, to string) error {
	store, err := f.storeOfBoth(ctx, from.Path, to)
	if err != nil {
		return err
	}
	return store.Clone(ctx, from, to)
}

// Rename implements storage.Copier.
func (f *Files) Rename(ctx context.Context, from, to string) error {
	store, err := f.storeOfBoth(ctx, from, to)
	if err != nil {
		return err
	}
	return store.Rename(ctx, from, to)
}

// Retention implements storage.Versioner.
func (f *Files) Retention(ctx context.Context, path string) (storage.Retention, error) {
	return ask(ctx, f, path, func(s storage.Store) (storage.Retention, error) { return s.Retention(ctx, path) })
}

// Versions implements storage.Versioner.
func (f *Files) Versions(ctx context.Context, path string) ([]storage.Object, error) {
	return ask(ctx, f, path, func(s storage.Store) ([]storage.Object, error) { return s.Versions(ctx, path) })
}

// OpenVersion implements storage.Versioner.
func (f *Files) OpenVersion(ctx context.Context, version storage.Object) (storage.File, error) {
	return ask(ctx, f, version.Path, func(s storage.Store) (storage.File, error) { return s.OpenVersion(ctx, version) })
}
