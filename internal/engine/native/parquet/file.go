package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
	// tailBytes is a guess that covers most footers, so that one request fetches them.
	tailBytes      = 512 << 10
	maxFooterBytes = 128 << 20
	// A long range is fetched in several requests at once, since each is slow on object storage.
	rangeBytes   = 8 << 20
	rangesAtOnce = 4
	// A row group of up to spanBytes is fetched whole, since a request for each of its chunks would cost more than
	// the rest of a copy.
	spanBytes = 2 * rangeBytes
)

// File is a Parquet file, in memory or behind ranged reads.
type File struct {
	Footer
	size   int64
	ranged io.ReaderAt
	// tail is the end of the file, or all of it. It usually holds the page indexes too.
	tail []byte
	// fetched has, as its keys, the *span of each row group that Fetch holds.
	fetched sync.Map
}

type span struct {
	offset int64
	data   []byte
}

// Load parses a file that is all in memory.
func Load(data []byte) (*File, error) {
	f := &File{size: int64(len(data)), tail: data}
	return f, f.parse()
}

// Open reads only a file's footer.
func Open(r io.ReaderAt, size int64) (*File, error) {
	f := &File{size: size, ranged: r}
	tail, err := f.Bytes(max(0, size-tailBytes), min(size, tailBytes))
	if err != nil {
		return nil, err
	}
	f.tail = tail
	return f, f.parse()
}

func (f *File) parse() (err error) {
	defer survive(&err)
	if bytes.HasSuffix(f.tail, []byte(encryptedMagic)) {
		return fmt.Errorf("encryption is %w", ErrUnsupported)
	}
	if len(f.tail) < 12 || !bytes.HasSuffix(f.tail, []byte(magic)) {
		return errors.New("the file does not end as a Parquet file does, so it may have been cut short")
	}
	length := int64(binary.LittleEndian.Uint32(f.tail[len(f.tail)-8:]))
	if length > maxFooterBytes {
		return fmt.Errorf("a footer of %d bytes is %w", length, ErrUnsupported)
	}
	data, err := f.Bytes(f.size-8-length, length)
	if err != nil {
		return err
	}
	// The footer points into what it was decoded from, and parts of it outlive the file's bytes.
	if _, err := unmarshal(bytes.Clone(data), &f.Footer); err != nil {
		return fmt.Errorf("the file's footer is damaged: %w", err)
	}
	if f.Encryption.Value != nil {
		return fmt.Errorf("encryption is %w", ErrUnsupported)
	}
	return nil
}

// Size is the file's.
func (f *File) Size() int64 { return f.size }

// Use has the file read from a copy of it from now on.
func (f *File) Use(copied io.ReaderAt) { f.ranged = copied }

// Property is a value among the footer's keys, or "".
func (f *File) Property(key string) string {
	for _, p := range f.Properties {
		if p.Key == key {
			return p.Value
		}
	}
	return ""
}

// Held is how much of the file is in memory.
func (f *File) Held() int64 { return int64(len(f.tail)) }

// Bytes is a range of the file. The caller must not change it.
func (f *File) Bytes(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || length > f.size-offset {
		return nil, fmt.Errorf("the file is damaged: its footer points to the bytes from %d to %d, but the file ends at %d", offset, offset+length, f.size)
	}
	if start := offset - (f.size - f.Held()); start >= 0 {
		return f.tail[start : start+length], nil
	}
	for held := range f.fetched.Range {
		if s := held.(*span); offset >= s.offset && offset+length <= s.offset+int64(len(s.data)) {
			return s.data[offset-s.offset:][:length:length], nil
		}
	}
	return f.read(offset, length, rangeBytes)
}

// Fetch reads a small row group in one request, and keeps it until release is called. It leaves one whose footer makes no
// sense to those who read its chunks.
func (f *File) Fetch(group *RowGroup) (release func(), err error) {
	from, to := f.size, int64(0)
	for i := range group.Chunks {
		chunk := &group.Chunks[i]
		from, to = min(from, chunk.Meta.Start()), max(to, chunk.Meta.Start()+chunk.Meta.StoredSize)
	}
	if from < 0 || from >= to || to > f.size || to-from > spanBytes || from >= f.size-f.Held() {
		return func() {}, nil
	}
	s := &span{offset: from}
	if s.data, err = f.read(from, to-from, spanBytes); err != nil {
		return nil, err
	}
	f.fetched.Store(s, true)
	return func() { f.fetched.Delete(s) }, nil
}

// read asks for at most each bytes in a request.
func (f *File) read(offset, length, each int64) ([]byte, error) {
	data := make([]byte, length)
	var reads errgroup.Group
	reads.SetLimit(rangesAtOnce)
	for at := int64(0); at < length; at += each {
		reads.Go(func() error {
			part := data[at:min(length, at+each)]
			if n, err := f.ranged.ReadAt(part, offset+at); n < len(part) {
				return fmt.Errorf("reading %d bytes at %d: %w", len(part), offset+at, err)
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return data, nil
}

// survive turns a panic into an error. parquet-go's decoders index past the end of damaged input.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the file is damaged: %v", cause)
	}
}
