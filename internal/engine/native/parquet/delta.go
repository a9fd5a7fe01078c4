package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errDelta = errors.New("a page's deltas are damaged")

// maxExpandedBytes bounds a page of byte arrays once their shared prefixes are written out.
const maxExpandedBytes = 4 * maxPageBytes

// decodeDeltas reads the n integers of a DELTA_BINARY_PACKED stream, and returns what follows it. Sums wrap around
// in 64 bits and are then cut to size, as in parquet-java. That also reads DuckDB's 32-bit columns, whose deltas
// can take 33 bits.
func decodeDeltas[T int32 | int64](dst []T, src []byte, n int) (values []T, rest []byte, err error) {
	r := deltaReader{rest: src}
	block, miniblocks, total, last := r.unsigned(), r.unsigned(), r.unsigned(), r.signed()
	if r.bad || total != uint64(n) || block > 1<<24 || miniblocks == 0 || block%miniblocks != 0 || block/miniblocks%8 != 0 || block == 0 {
		return nil, nil, errDelta
	}
	size := int(block / miniblocks)
	dst = resize(dst[:0], n)
	dst[0] = T(last)
	for at := 1; at < n; {
		least := r.signed()
		if r.bad || int(miniblocks) > len(r.rest) {
			return nil, nil, errDelta
		}
		// The last block has a width for each of its miniblocks, but bytes only for those that it needs.
		for _, width := range r.take(int(miniblocks)) {
			out := dst[at:min(n, at+size)]
			if len(out) == 0 {
				break
			}
			packed := r.take(size / 8 * int(width))
			if width > 64 || len(out)*int(width) > 8*len(packed) {
				return nil, nil, errDelta
			}
			for i := range out {
				last += least + int64(bitsAt(packed, i*int(width), uint(width)))
				out[i] = T(last)
			}
			at += len(out)
		}
	}
	return dst, r.rest, nil
}

// bitsAt is the number of the given width that starts at a bit of data.
func bitsAt(data []byte, bit int, width uint) uint64 {
	data, shift := data[bit/8:], uint(bit%8)
	if len(data) < 9 {
		var padded [9]byte
		copy(padded[:], data)
		return (binary.LittleEndian.Uint64(padded[:]) >> shift) & (1<<width - 1)
	}
	return (binary.LittleEndian.Uint64(data)>>shift | uint64(data[8])<<(64-shift)) & (1<<width - 1)
}

type deltaReader struct {
	rest []byte
	bad  bool
}

func (r *deltaReader) unsigned() uint64 {
	n, used := binary.Uvarint(r.rest)
	r.rest, r.bad = r.rest[max(used, 0):], r.bad || used <= 0
	return n
}

func (r *deltaReader) signed() int64 {
	n := r.unsigned()
	return int64(n>>1) ^ -int64(n&1)
}

// take returns fewer than n bytes at the end, since some writers do not pad their last miniblock.
func (r *deltaReader) take(n int) (taken []byte) {
	taken, r.rest = r.rest[:min(n, len(r.rest))], r.rest[min(n, len(r.rest)):]
	return taken
}

// decodeByteArrays reads n values of DELTA_LENGTH_BYTE_ARRAY into s.plain or, if they are prefixed, of DELTA_BYTE_ARRAY.
func (s *scratch) decodeByteArrays(src []byte, n int, prefixed bool) (err error) {
	if s.prefixes = Fill(s.prefixes, n, 0); prefixed {
		if s.prefixes, src, err = decodeDeltas(s.prefixes, src, n); err != nil {
			return err
		}
	}
	if s.ints, src, err = decodeDeltas(s.ints, src, n); err != nil {
		return err
	}
	s.value = s.value[:0]
	for i, length := range s.ints {
		prefix := s.prefixes[i]
		if prefix < 0 || int(prefix) > len(s.value) || length < 0 || int(length) > len(src) {
			return errDelta
		}
		s.value, src = append(s.value[:prefix], src[:length]...), src[length:]
		if s.plain.Width > 0 && len(s.value) != s.plain.Width {
			return errDelta
		}
		if s.plain.Add(s.value); len(s.plain.Data) > maxExpandedBytes {
			return fmt.Errorf("a page that grows past %d MiB is %w", maxExpandedBytes>>20, ErrUnsupported)
		}
	}
	return nil
}
