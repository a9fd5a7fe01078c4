package drivers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/s3"
)

// Archive is a maintenance.Archive in a folder on disk or on S3.
type Archive struct {
	files  storage.FS
	folder string
}

// NewArchive keeps files in a folder or under an s3:// prefix. On S3 it uses the process's own credentials and never
// the data role, because the bucket belongs to the stack.
func NewArchive(folder string) *Archive {
	return &Archive{files: New(map[string]string{"s3.role-arn": s3.NoRole}), folder: storage.AsFolder(folder)}
}

func (a *Archive) path(key string) (string, error) {
	if !fs.ValidPath(key) {
		return "", fmt.Errorf("%q is not a key within the archive", key)
	}
	return a.folder + key, nil
}

// Put stores all of body under key, or nothing.
func (a *Archive) Put(ctx context.Context, key string, body io.Reader) error {
	path, err := a.path(key)
	if err != nil {
		return err
	}
	return storage.Put(ctx, a.files, path, body)
}

// Open fails with fs.ErrNotExist for a key that is not there.
func (a *Archive) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	path, err := a.path(key)
	if err != nil {
		return nil, err
	}
	file, err := a.files.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Size()), int(min(file.Size(), 8<<20)))
	return struct {
		io.Reader
		io.Closer
	}{buffered, file}, nil
}

// Remove takes a missing key as removed.
func (a *Archive) Remove(ctx context.Context, key string) error {
	path, err := a.path(key)
	if err != nil {
		return err
	}
	return a.files.Delete(ctx, []string{path})
}
