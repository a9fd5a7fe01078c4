package native

import (
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/manifest"
)

// rowStore holds some rows of each data file, by position, and spills them when they outgrow its memory. It is safe for
// concurrent use.
type rowStore struct {
	mu      sync.Mutex
	held    map[*manifest.Entry]*roaring.Bitmap
	spilled map[*manifest.Entry][]spill.Extent
	file    *spill.File
	// grown is the most that held can have grown by since it was measured.
	grown, limit int64
}

func (r *Resources) newRowStore() *rowStore {
	return &rowStore{
		held: map[*manifest.Entry]*roaring.Bitmap{}, spilled: map[*manifest.Entry][]spill.Extent{}, file: r.scratch.NewFile(), limit: r.rowBytes(),
	}
}

func (s *rowStore) add(file *manifest.Entry, rows []uint32) error {
	if len(rows) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[file] == nil {
		s.held[file] = roaring.New()
	}
	s.held[file].AddMany(rows)
	if s.grown += 2 * int64(len(rows)); s.grown < s.limit/2 {
		return nil
	}
	var size int64
	for _, bitmap := range s.held {
		size += int64(bitmap.GetSizeInBytes())
	}
	if s.grown = 0; size < s.limit/2 {
		return nil
	}
	for file, bitmap := range s.held {
		at, err := s.file.Append(pack(bitmap))
		if err != nil {
			return err
		}
		s.spilled[file] = append(s.spilled[file], at)
	}
	clear(s.held)
	return nil
}

// get returns a bitmap of the caller's own.
func (s *rowStore) get(file *manifest.Entry) (*roaring.Bitmap, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := roaring.New()
	if held := s.held[file]; held != nil {
		rows.Or(held)
	}
	for _, at := range s.spilled[file] {
		packed, err := s.file.Read(at, nil)
		if err != nil {
			return nil, err
		}
		more, err := unpack(packed)
		if err != nil {
			return nil, err
		}
		rows.Or(more)
	}
	return rows, nil
}

// pack is nil for no rows.
func pack(rows *roaring.Bitmap) []byte {
	if rows.IsEmpty() {
		return nil
	}
	packed, _ := rows.ToBytes() // It writes to memory.
	return packed
}

func unpack(packed []byte) (*roaring.Bitmap, error) {
	rows := roaring.New()
	if len(packed) == 0 {
		return rows, nil
	}
	return rows, rows.UnmarshalBinary(packed)
}
