package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack"
)

// Levels, booleans and dictionary indices share one encoding: runs of a repeated value, and runs that are bit-packed.

// nextRun splits off a run, cut to the values that are still wanted, since writers differ in how they pad the last one.
func nextRun(src []byte, width, wanted int) (count int, packed bool, body, rest []byte, err error) {
	header, used := binary.Uvarint(src)
	// Some readers take an empty run for the end of the page, and others go on.
	if used <= 0 || header>>1 == 0 || header >= 1<<32 {
		return 0, false, nil, nil, errShort
	}
	count, packed, src = int(header>>1), header&1 == 1, src[used:]
	length := (width + 7) / 8
	if packed {
		count *= 8
		length = (min(count, wanted)*width + 7) / 8
	}
	if length > len(src) {
		return 0, false, nil, nil, errShort
	}
	return min(count, wanted), packed, src[:length], src[length:], nil
}

// decodeLevels reads n levels, none of which may be above the highest.
func decodeLevels(dst, src []byte, n int, highest byte) ([]byte, error) {
	if highest == 0 {
		return Fill(dst, n, 0), nil
	}
	return decodeSmall(dst, src, n, highest, func(level byte) byte { return level })
}

// decodeBooleans reads n values as 0 or 1. parquet-go 0.25 repeats true as a whole byte of ones.
func decodeBooleans(dst, src []byte, n int) ([]byte, error) {
	return decodeSmall(dst, src, n, 1, func(value byte) byte {
		if value == 0xFF {
			return 1
		}
		return value
	})
}

func decodeSmall(dst, src []byte, n int, highest byte, repeated func(byte) byte) ([]byte, error) {
	width := bits.Len8(highest)
	dst = resize(dst[:0], n+8)
	for at := 0; at < n; {
		count, packed, body, rest, err := nextRun(src, width, n-at)
		if err != nil {
			return nil, err
		}
		var most byte
		if packed {
			if unpackSmall(dst[at:], body, width, count); highest&(highest+1) != 0 {
				most = slices.Max(dst[at : at+count])
			}
		} else {
			most = repeated(body[0])
			Fill(dst[at:at], count, most)
		}
		if most > highest {
			return nil, fmt.Errorf("a page is damaged: it has the level or boolean %d, where the highest possible is %d", most, highest)
		}
		src, at = rest, at+count
	}
	return dst[:n], nil
}

// unpackSmall writes eight values at a time, so dst must have room past count.
func unpackSmall(dst, src []byte, width, count int) {
	for at := 0; at < count; at, src = at+8, src[min(width, len(src)):] {
		if width == 1 {
			// Copy the byte into all eight, leave each its own bit, and move that to the lowest place.
			spread := uint64(src[0]) * 0x0101010101010101 & 0x8040201008040201
			binary.LittleEndian.PutUint64(dst[at:], (spread+0x7F7F7F7F7F7F7F7F)>>7&0x0101010101010101)
			continue
		}
		var group [8]byte
		copy(group[:width], src)
		word := binary.LittleEndian.Uint64(group[:])
		for i := range 8 {
			dst[at+i] = byte(word >> (i * width) & (1<<width - 1))
		}
	}
}

// decodeIndices reads n indices into a dictionary of the given size.
func decodeIndices(dst []int32, src []byte, n, size int) ([]int32, error) {
	if len(src) == 0 || src[0] > 32 {
		return nil, errShort
	}
	width := int(src[0])
	dst, src = resize(dst[:0], n), src[1:]
	for at := 0; at < n; {
		count, packed, body, rest, err := nextRun(src, width, n-at)
		if err != nil {
			return nil, err
		}
		if out := dst[at : at+count]; packed && width > 0 {
			bitpack.Unpack(out, slices.Grow(body, bitpack.PaddingInt32)[:len(body)+bitpack.PaddingInt32], uint(width))
		} else {
			var word [4]byte
			copy(word[:], body)
			Fill(out, count, int32(binary.LittleEndian.Uint32(word[:])))
		}
		src, at = rest, at+count
	}
	for _, index := range dst {
		if uint32(index) >= uint32(size) {
			return nil, errors.New("a page points outside its dictionary")
		}
	}
	return dst, nil
}
