package storage

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
)

// Copier makes files without replacing any. Each method fails with fs.ErrExist if there is one at the new path.
type Copier interface {
	// CreateNew is Create for a path that must be free when the Writer is closed.
	CreateNew(ctx context.Context, path string) (Writer, error)
	// Clone has the store itself copy a file or one version of it, whose true size must be given. It fails with
	// errors.ErrUnsupported if the bytes would have to pass through this process.
	Clone(ctx context.Context, from Object, to string) error
	// Rename moves a file in one step. It fails with errors.ErrUnsupported where that cannot be done.
	Rename(ctx context.Context, from, to string) error
}

// streamBuffer is how much of a file one request fetches during a copy.
const streamBuffer = 8 << 20

// Copy copies a file or one version of it to a free path, in the cheapest way.
func Copy(ctx context.Context, files FS, from Object, to string) error {
	if err := files.Clone(ctx, from, to); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	file, err := OpenObject(ctx, files, from)
	if err != nil {
		return err
	}
	defer file.Close()
	return PutNew(ctx, files, to, bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Size()), int(min(file.Size(), streamBuffer))))
}

// PutNew is Put for a path that must be free.
func PutNew(ctx context.Context, files FS, path string, body io.Reader) error {
	w, err := files.CreateNew(ctx, path)
	if err != nil {
		return err
	}
	return fill(w, body)
}

// CheckFree fails unless there is no file at the path. It is for stores that may ignore the condition on a write.
func CheckFree(ctx context.Context, files FS, path string) error {
	if _, err := files.Stat(ctx, path); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, error(&fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}))
	}
	return nil
}
