package storage

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func readLocal(at location) ([]byte, error) { return os.ReadFile(at.key) }

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

func openLocal(at location) (File, error) {
	file, err := os.Open(at.key)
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
	ended bool
	err   error
}

func createLocal(at location) (Writer, error) {
	folder := filepath.Dir(at.key)
	if err := makeFolder(folder); err != nil {
		return nil, err
	}
	// The draft's name is not hidden, so orphan cleanup collects what a crash leaves.
	draft, err := os.OpenFile(filepath.Join(folder, "draft-"+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &localWriter{Writer: bufio.NewWriterSize(draft, 64<<10), draft: draft, name: at.key}, nil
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
		err = os.Rename(w.draft.Name(), w.name)
	}
	if err != nil {
		_ = os.Remove(w.draft.Name())
		return err
	}
	return syncFolder(filepath.Dir(w.name))
}

func (w *localWriter) Abort() {
	if !w.ended {
		w.ended, w.err = true, errAborted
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

// listLocal yields regular files only. It follows no link below the folder, since what a link
// points to is not the table's to clean.
func listLocal(ctx context.Context, at location, yield func(Object, error) bool) bool {
	fail := func(err error) bool {
		yield(Object{}, err)
		return false
	}
	dir, err := os.Open(at.key)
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
			path := at.path + entry.Name()
			if entry.IsDir() && !listLocal(ctx, location{path: path + "/", key: at.key + entry.Name() + "/"}, yield) {
				return false
			}
			if entry.Mode().IsRegular() && !yield(Object{Path: path, Size: entry.Size(), Modified: entry.ModTime()}, nil) {
				return false
			}
		}
	}
}

func deleteLocal(ctx context.Context, files []location) error {
	for _, at := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := os.Remove(at.key); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
