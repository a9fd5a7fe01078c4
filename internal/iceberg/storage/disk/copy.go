package disk

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"icetender/internal/iceberg/storage"
)

func (store) Stat(_ context.Context, path string) (storage.Object, error) {
	name, err := nameOf(path)
	if err != nil {
		return storage.Object{}, err
	}
	info, err := os.Stat(name)
	if err != nil {
		return storage.Object{}, err
	}
	return storage.Object{Path: path, Size: info.Size(), Modified: info.ModTime()}, nil
}

func (store) CreateNew(_ context.Context, path string) (storage.Writer, error) {
	return create(path, func(draft, name string) error {
		// Unlike a rename, a link fails if the name is taken.
		switch err := os.Link(draft, name); {
		case err == nil:
			return os.Remove(draft)
		case errors.Is(err, fs.ErrExist):
			return err
		}
		return renameToFree(draft, name)
	})
}

func renameToFree(from, to string) error {
	if _, err := os.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, error(&fs.PathError{Op: "create", Path: to, Err: fs.ErrExist}))
	}
	return os.Rename(from, to)
}

// namesOf gives the names of two paths, and makes the folder of the second.
func namesOf(from, to string) (source, target string, err error) {
	source, badSource := nameOf(from)
	target, badTarget := nameOf(to)
	if err := cmp.Or(badSource, badTarget); err != nil {
		return "", "", err
	}
	return source, target, makeFolder(filepath.Dir(target))
}

// Clone makes a hard link, so the copy keeps the file's owner, mode and times.
func (store) Clone(_ context.Context, from storage.Object, to string) error {
	source, target, err := namesOf(from.Path, to)
	if err != nil {
		return err
	}
	switch err := os.Link(source, target); {
	case err == nil:
		return syncFolder(filepath.Dir(target))
	case errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist):
		return err
	}
	// The paths are on two file systems, or on one without links, or the file is another user's.
	return errors.ErrUnsupported
}

func (store) Rename(_ context.Context, from, to string) error {
	source, target, err := namesOf(from, to)
	if err == nil {
		err = renameToFree(source, target)
	}
	if errors.Is(err, syscall.EXDEV) {
		return errors.ErrUnsupported
	}
	return err
}

func (store) Retention(context.Context, string) (storage.Retention, error) {
	return storage.Retention{Renames: true}, nil
}

func (store) Versions(context.Context, string) ([]storage.Object, error) { return nil, nil }

func (store) OpenVersion(_ context.Context, version storage.Object) (storage.File, error) {
	return nil, &fs.PathError{Op: "open", Path: version.Path, Err: fs.ErrNotExist}
}
