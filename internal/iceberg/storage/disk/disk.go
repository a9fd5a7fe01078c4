package disk

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"

	"icetender/internal/iceberg/storage"
)

func (store) Read(_ context.Context, path string) ([]byte, error) {
	name, err := nameOf(path)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(name)
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

func (store) Open(_ context.Context, path string) (storage.File, error) {
	name, err := nameOf(path)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return localFile{file, info.Size()}, nil
}

// localWriter writes beside the file and renames, so that a crash never leaves half of one.
type localWriter struct {
	*bufio.Writer
	draft *os.File
	name  string
	// place gives the draft its name.
	place func(draft, name string) error
	ended bool
	err   error
}

func (s store) Write(ctx context.Context, path string, data []byte) error {
	return storage.Put(ctx, s, path, bytes.NewReader(data))
}

func (store) Create(_ context.Context, path string) (storage.Writer, error) {
	return create(path, os.Rename)
}

func create(path string, place func(draft, name string) error) (storage.Writer, error) {
	name, err := nameOf(path)
	if err != nil {
		return nil, err
	}
	folder := filepath.Dir(name)
	if err := makeFolder(folder); err != nil {
		return nil, err
	}
	// The draft's name is not hidden, so orphan cleanup collects what a crash leaves.
	draft, err := os.OpenFile(filepath.Join(folder, "draft-"+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &localWriter{Writer: bufio.NewWriterSize(draft, 64<<10), draft: draft, name: name, place: place}, nil
}

func (w *localWriter) Close() error {
	if !w.ended {
		w.ended, w.err = true, w.publish()
	}
	return w.err
}

func (w *localWriter) publish() error {
	err := errors.Join(w.Flush(), w.draft.Sync(), w.draft.Close())
	if err == nil {
		err = w.place(w.draft.Name(), w.name)
	}
	if err != nil {
		_ = os.Remove(w.draft.Name())
		return err
	}
	return syncFolder(filepath.Dir(w.name))
}

func (w *localWriter) Abort() {
	if !w.ended {
		w.ended, w.err = true, storage.ErrAborted
		_ = w.draft.Close()
		_ = os.Remove(w.draft.Name())
	}
}

// makeFolder is os.MkdirAll, with each new folder made durable in its parent.
func makeFolder(folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(folder)
	if parent != folder {
		if err := makeFolder(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(folder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(folder string) error {
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some network file systems cannot sync a folder.
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func (store) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		folder := storage.AsFolder(folder)
		if name, err := nameOf(folder); err != nil {
			yield(storage.Object{}, err)
		} else {
			walk(ctx, folder, name, yield)
		}
	}
}

// walk yields regular files only. It follows no link below the folder, since what a link
// points to is not the table's to clean.
func walk(ctx context.Context, folder, name string, yield func(storage.Object, error) bool) bool {
	fail := func(err error) bool {
		yield(storage.Object{}, err)
		return false
	}
	dir, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return true
	} else if err != nil {
		return fail(err)
	}
	defer dir.Close()
	for {
		if err := ctx.Err(); err != nil {
			return fail(err)
		}
		entries, err := dir.Readdir(1000)
		if errors.Is(err, io.EOF) {
			return true
		} else if err != nil {
			return fail(err)
		}
		for _, entry := range entries {
			path := folder + entry.Name()
			if entry.IsDir() && !walk(ctx, path+"/", name+entry.Name()+"/", yield) {
				return false
			}
			if entry.Mode().IsRegular() && !yield(storage.Object{Path: path, Size: entry.Size(), Modified: entry.ModTime()}, nil) {
				return false
			}
		}
	}
}

func (store) Delete(ctx context.Context, paths []string) error {
	for _, path := range paths {
		name, err := nameOf(path)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
