// Package spill holds on a local disk what a rewrite has no memory for.
package spill

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/klauspost/compress/zstd"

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

// unknownRoom is assumed where the system does not say how much of a disk is free.
const unknownRoom = 8 << 30

// Room is about how much more the files can take.
func (s *Space) Room() int64 {
	room, known := free(cmp.Or(s.Folder, os.TempDir()))
	if !known {
		room = unknownRoom
	}
	if s.Limit > 0 {
		return min(room, s.Limit-s.used.Load())
	}
	return room
}

// Extent is where some bytes are in a File.
type Extent struct {
	offset int64
	// stored is less than length if they are compressed.
	length, stored int
	sum            uint32
	// held is set if they are in memory.
	held []byte
}

// Len is how many bytes they are.
func (e Extent) Len() int { return e.length }

// File is a temporary file that is made on first use. It has no name, so that a crash leaves nothing behind. It is safe
// for concurrent use.
type File struct {
	// Hold is how many more bytes stay in memory, and Compress says whether the others are compressed. Neither may be set
	// during an Append.
	Hold     int64
	Compress bool

	space *Space
	mu    sync.Mutex
	file  *os.File
	size  int64
}

// NewFile returns a file that the caller closes.
func (s *Space) NewFile() *File { return &File{space: s} }

// Append stores the bytes.
func (f *File) Append(data []byte) (at Extent, err error) {
	if at.length = len(data); f.holds(len(data)) {
		at.held = bytes.Clone(data)
		return at, nil
	}
	if f.Compress {
		if small := coders().encoder.EncodeAll(data, nil); len(small) < len(data) {
			data = small
		}
	}
	at.stored, at.sum = len(data), crc32.ChecksumIEEE(data)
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

func (f *File) holds(bytes int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if bytes == 0 || int64(bytes) > f.Hold {
		return false
	}
	f.Hold -= int64(bytes)
	return true
}

type zstdCoders struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

var coders = sync.OnceValue(func() (c zstdCoders) {
	// These fail only on options that are not valid.
	c.encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(4),
		zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
	c.decoder, _ = zstd.NewReader(nil)
	return c
})

// Read returns what was appended, in the memory of into if it fits.
func (f *File) Read(at Extent, into []byte) ([]byte, error) {
	if cap(into) < at.length {
		into = make([]byte, at.length)
	}
	if at.held != nil {
		return append(into[:0], at.held...), nil
	}
	stored := into[:at.stored]
	if at.stored < at.length {
		stored = make([]byte, at.stored)
	}
	_, err := f.file.ReadAt(stored, at.offset)
	if err == nil && crc32.ChecksumIEEE(stored) != at.sum {
		err = errors.New("it gave back other bytes than were written")
	}
	if err == nil && at.stored < at.length {
		stored, err = coders().decoder.DecodeAll(stored, into[:0])
	}
	return stored, f.space.explain(err)
}

// ReadAt reads any part of a file that neither holds nor compresses, without a checksum.
func (f *File) ReadAt(into []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(into, offset)
	return n, f.space.explain(err)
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
		cause = "is full, with no room for " + units.FormatSize(s.used.Load())
	}
	return outcome.Fail(outcome.CodeNoScratchSpace, "the scratch space in %s %s. The table has lost nothing. Set TMPDIR to a folder with more room or, on a stack, raise WorkerScratchMB",
		cmp.Or(s.Folder, os.TempDir()), cause)
}
