// Package storage reads, writes, lists and deletes files on disk and on S3.
//
// Paths are taken literally, as Iceberg's metadata spells them: nothing is percent-decoded, and an
// object's key is never cleaned.
package storage

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// FS is a table's files. It is safe for concurrent use. A missing file is fs.ErrNotExist, and one
// that may not be touched is fs.ErrPermission.
type FS interface {
	// Read fetches a whole file in one request.
	Read(ctx context.Context, path string) ([]byte, error)
	// Open costs one request, which also fetches the file's last TailSize bytes. Reads last as long as ctx.
	Open(ctx context.Context, path string) (File, error)
	// Write stores a whole file, durably.
	Write(ctx context.Context, path string, data []byte) error
	// Create streams a file. It appears, whole and durable, when Close returns nil.
	Create(ctx context.Context, path string) (Writer, error)
	// List yields every file in a folder and below it, in no set order, spelled as the folder is.
	// A missing folder is empty. An error ends the listing.
	List(ctx context.Context, folder string) iter.Seq2[Object, error]
	// Delete removes files in batches, and takes a missing one as removed.
	Delete(ctx context.Context, paths []string) error
}

// TailSize is how much of a file's end Open fetches from S3: a footer, or all of a small file.
const TailSize = 512 << 10

// File is an open file. ReadAt may be called concurrently; on S3 each call outside the tail is a request.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Writer is a file being written, by one goroutine.
type Writer interface {
	io.WriteCloser
	// Abort discards what was written. After Close it does nothing, so it can be deferred.
	Abort()
}

// Object is one file of a listing.
type Object struct {
	Path string
	Size int64
	// Modified is zero when the store gave no time.
	Modified time.Time
}

// ErrUnsupported marks a path whose scheme is neither S3's nor the disk's.
var ErrUnsupported = errors.New("only files on S3 and on disk are supported")

var errAborted = errors.New("the write was aborted")

// Files is the FS that picks the disk or S3 by each path's scheme.
type Files struct {
	s3 *objectStore
}

// New configures S3 from catalog properties (s3.* and client.*, as PyIceberg spells them).
// It connects to nothing until a path on S3 is used.
func New(properties map[string]string) *Files {
	return &Files{s3: newObjectStore(properties)}
}

// Read implements FS.
func (f *Files) Read(ctx context.Context, path string) ([]byte, error) {
	at, err := f.locate(ctx, path)
	if err != nil {
		return nil, err
	}
	if at.onDisk() {
		return readLocal(at)
	}
	return f.s3.read(ctx, at)
}

// Open implements FS.
func (f *Files) Open(ctx context.Context, path string) (File, error) {
	at, err := f.locate(ctx, path)
	if err != nil {
		return nil, err
	}
	if at.onDisk() {
		return openLocal(at)
	}
	return f.s3.open(ctx, at)
}

// Write implements FS.
func (f *Files) Write(ctx context.Context, path string, data []byte) error {
	at, err := f.locate(ctx, path)
	if err != nil {
		return err
	}
	if !at.onDisk() && len(data) <= partSize {
		return f.s3.put(ctx, at, data)
	}
	w, err := f.Create(ctx, path)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// Create implements FS.
func (f *Files) Create(ctx context.Context, path string) (Writer, error) {
	at, err := f.locate(ctx, path)
	if err != nil {
		return nil, err
	}
	if at.onDisk() {
		return createLocal(at)
	}
	return f.s3.create(ctx, at), nil
}

// List implements FS.
func (f *Files) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		at, err := f.locate(ctx, asFolder(folder))
		switch {
		case err != nil:
			yield(Object{}, err)
		case at.onDisk():
			listLocal(ctx, at, yield)
		default:
			f.s3.list(ctx, at, yield)
		}
	}
}

// Delete implements FS. If any path is malformed, nothing is deleted.
func (f *Files) Delete(ctx context.Context, paths []string) error {
	var local, remote []location
	for _, path := range paths {
		at, err := f.locate(ctx, path)
		switch {
		case err != nil:
			return err
		case at.onDisk():
			local = append(local, at)
		default:
			remote = append(remote, at)
		}
	}
	if err := deleteLocal(ctx, local); err != nil {
		return err
	}
	return f.s3.delete(ctx, remote)
}

func (f *Files) locate(ctx context.Context, path string) (location, error) {
	if err := ctx.Err(); err != nil {
		return location{}, err
	}
	return parse(path)
}

// Discard deletes files that no commit can name, even after ctx has ended. It reports no error, because orphan
// cleanup collects whatever it leaves.
func Discard(ctx context.Context, files FS, paths []string) {
	if len(paths) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	_ = files.Delete(ctx, paths)
}
