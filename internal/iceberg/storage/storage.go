// Package storage is the contract for reading, writing, listing and deleting a table's files. Each kind of store has
// a driver in a package below, and package drivers picks among them by a path's scheme.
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
	// Open costs one request, or two on Azure, and also fetches the file's last TailSize bytes. Reads last as long as ctx.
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
	// Stat describes one file, for one request.
	Stat(ctx context.Context, path string) (Object, error)
	// Region is where the path's bucket has turned out to be, if a request was sent elsewhere first, and otherwise "".
	Region(path string) string
	Copier
	Versioner
}

// TailSize is how much of a file's end Open fetches from a bucket: a footer, or all of a small file.
const TailSize = 512 << 10

// File is an open file. ReadAt may be called concurrently; in a bucket each call outside the tail is a request.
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

// Object describes a file.
type Object struct {
	Path string
	Size int64
	// Modified is zero when the store gave no time.
	Modified time.Time
	// Version names these contents in a store that keeps versions. A listing leaves it empty.
	Version string
}

// ErrUnsupported marks a path whose scheme no driver has.
var ErrUnsupported = errors.New("only files on S3, Google Cloud Storage, Azure and disks are supported")

// ErrThrottled marks a request that the store kept refusing because it was too busy.
var ErrThrottled = errors.New("the store asked for fewer requests")

// ErrBrokeOff marks a download that ended early.
var ErrBrokeOff = errors.New("the download broke off")

// ErrAborted is what a Writer's Close returns after Abort.
var ErrAborted = errors.New("the write was aborted")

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

// Put streams all of body into a file, or leaves no file.
func Put(ctx context.Context, files FS, path string, body io.Reader) error {
	w, err := files.Create(ctx, path)
	if err != nil {
		return err
	}
	return fill(w, body)
}

func fill(w Writer, body io.Reader) error {
	defer w.Abort()
	if _, err := io.Copy(w, body); err != nil {
		return err
	}
	return w.Close()
}
