// Package spill holds on a local disk what a rewrite has no memory for.
package spill

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Space is a folder for temporary files. Its zero value is the system's, which TMPDIR names.
type Space struct {
	Folder string
	// Limit, unless 0, is the most that the files may take together.
	Limit int64
	used  atomic.Int64
}

// Extent is where some bytes are in a File.
type Extent struct {
	offset int64
	length int
	sum    uint32
}

// File is a temporary file that is made on first use. It has no name, so that a crash leaves nothing behind. It is safe
// for concurrent use.
type File struct {
	space *Space
	mu    sync.Mutex
	file  *os.File
	size  int64
}

// NewFile returns a file that the caller closes.
func (s *Space) NewFile() *File { return &File{space: s} }

// Append stores the bytes.
func (f *File) Append(data []byte) (at Extent, err error) {
	at = Extent{length: len(data), sum: crc32.ChecksumIEEE(data)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		if f.file, err = os.CreateTemp(f.space.Folder, "icetender-spill-"); err != nil {
			return at, f.space.explain(err)
		}
		_ = os.Remove(f.file.Name()) // Where an open file cannot be removed, Close does it.
	}
	at.offset, f.size = f.size, f.size+int64(len(data))
	if used := f.space.used.Add(int64(len(data))); f.space.Limit > 0 && used > f.space.Limit {
		return at, f.space.explain(syscall.ENOSPC)
	}
	_, err = f.file.WriteAt(data, at.offset)
	return at, f.space.explain(err)
}

// Read returns what was appended, in the memory of into if it fits.
func (f *File) Read(at Extent, into []byte) ([]byte, error) {
	if cap(into) < at.length {
		into = make([]byte, at.length)
	}
	into = into[:at.length]
	_, err := f.file.ReadAt(into, at.offset)
	if err == nil && crc32.ChecksumIEEE(into) != at.sum {
		err = errors.New("it gave back other bytes than were written")
	}
	return into, f.space.explain(err)
}

// Close frees the file's space.
func (f *File) Close() {
	if f.file != nil {
		_, _ = f.file.Close(), os.Remove(f.file.Name())
	}
	f.space.used.Add(-f.size)
	f.file, f.size = nil, 0
}

func (s *Space) explain(err error) error {
	if err == nil {
		return nil
	}
	cause := fmt.Sprint("cannot be used: ", err)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		cause = "is full after " + units.FormatSize(s.used.Load())
	}
	return outcome.Fail(outcome.CodeNoScratchSpace, "the scratch space in %s %s. The table has lost nothing. Set TMPDIR to a folder with more room or, on a stack, raise WorkerScratchMB",
		cmp.Or(s.Folder, os.TempDir()), cause)
}
