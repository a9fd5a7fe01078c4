package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

// Set numbers distinct values in the order of their arrival. It holds no pointers, so a large one costs the
// garbage collector nothing.
type Set struct {
	Values
	// spare is the memory that the slots last grew out of.
	slots, spare []slot
	shift        uint
	count        int32
}

// A slot's key is the value itself where that fits in seven bytes or is a word, and otherwise its hash.
type slot struct {
	key uint64
	// number is one more than the value's, so that 0 is an empty slot.
	number int32
}

const (
	firstSlots = 256
	hashed     = 1 << 63
)

var seed = maphash.MakeSeed()

// Reset empties s for values of the given width.
func (s *Set) Reset(width int) {
	s.Values.Reset(width)
	s.slots, s.count = Fill(s.slots, firstSlots, slot{}), 0
	s.shift = uint(64 - bits.TrailingZeros(firstSlots))
}

// Insert adds the value if it is new, and returns its number.
func (s *Set) Insert(value []byte) int32 {
	key, at := s.probe(value)
	if number := s.slots[at].number; number != 0 {
		return number - 1
	}
	s.Add(value)
	s.count++
	s.slots[at] = slot{key, s.count}
	if 2*int(s.count) > len(s.slots) {
		s.grow()
	}
	return s.count - 1
}

func (s *Set) home(key uint64) int { return int((key ^ key>>32) * 0x9E3779B97F4A7C15 >> s.shift) }

func (s *Set) probe(value []byte) (key uint64, at int) {
	exact := true
	switch {
	case s.Width == 8:
		key = binary.LittleEndian.Uint64(value)
	case s.Width == 4:
		key = uint64(binary.LittleEndian.Uint32(value))
	case len(value) < 8:
		key = uint64(len(value))
		for _, b := range value {
			key = key<<8 | uint64(b)
		}
	default:
		key, exact = maphash.Bytes(seed, value)|hashed, false
	}
	for at = s.home(key); ; at = (at + 1) & (len(s.slots) - 1) {
		found := s.slots[at]
		if found.number == 0 || found.key == key && (exact || bytes.Equal(s.At(int(found.number-1)), value)) {
			return key, at
		}
	}
}

func (s *Set) grow() {
	old, doublings := s.slots, uint(1)
	if len(old) < 1<<14 {
		doublings = 2
	}
	s.slots, s.spare = Fill(s.spare, len(old)<<doublings, slot{}), old
	s.shift -= doublings
	for _, entry := range old {
		if entry.number == 0 {
			continue
		}
		at := s.home(entry.key)
		for s.slots[at].number != 0 {
			at = (at + 1) & (len(s.slots) - 1)
		}
		s.slots[at] = entry
	}
}
