package catalog

import (
	"context"
	"io"
	"io/fs"
	"path"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"icetender/internal/iceberg/storage"
)

// IO adapts files to iceberg-go's interface, for as long as ctx lasts. Its Remove does nothing, because the library can
// wrongly conclude that a commit failed, and would then delete that commit's files.
func IO(ctx context.Context, files storage.FS) iceio.WriteFileIO { return libraryIO{ctx, files} }

type libraryIO struct {
	ctx   context.Context
	files storage.FS
}

func (l libraryIO) Remove(string) error { return nil }

func (l libraryIO) ReadFile(name string) ([]byte, error) { return l.files.Read(l.ctx, name) }

func (l libraryIO) WriteFile(name string, data []byte) error { return l.files.Write(l.ctx, name, data) }

func (l libraryIO) Open(name string) (iceio.File, error) {
	file, err := l.files.Open(l.ctx, name)
	if err != nil {
		return nil, err
	}
	return libraryFile{io.NewSectionReader(file, 0, file.Size()), file, path.Base(name)}, nil
}

func (l libraryIO) Create(name string) (iceio.FileWriter, error) {
	w, err := l.files.Create(l.ctx, name)
	if err != nil {
		return nil, err
	}
	return libraryWriter{w}, nil
}

type libraryWriter struct{ storage.Writer }

func (w libraryWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.Writer, r) }

// libraryFile is its own fs.FileInfo.
type libraryFile struct {
	*io.SectionReader
	io.Closer
	name string
}

func (f libraryFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f libraryFile) Name() string               { return f.name }
func (f libraryFile) Mode() fs.FileMode          { return 0o444 }
func (f libraryFile) ModTime() time.Time         { return time.Time{} }
func (f libraryFile) IsDir() bool                { return false }
func (f libraryFile) Sys() any                   { return nil }
