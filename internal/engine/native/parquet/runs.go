package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/bitpack"
)

const (
	// leastRun is how often a value must repeat to be written as a run. Libraries start at 8, but so many changes between runs
	// and packed bits are slower to read, and compress less well.
	leastRun = 48
	// At most mostPacked values follow one header. DuckDB reads lists from longer stretches much more slowly.
	mostPacked = 256
)

// appendHybrid appends levels or indices in Parquet's hybrid of runs and packed bits.
func appendHybrid[T byte | int32](dst []byte, values []T, width int, pack func(dst []byte, values []T, width int)) []byte {
	literal := func(values []T) {
		for values := range slices.Chunk(values, mostPacked) {
			groups, whole := (len(values)+7)/8, len(values)/8
			dst = binary.AppendUvarint(dst, uint64(groups)<<1|1)
			at := len(dst)
			dst = slices.Grow(dst, groups*width+slack)[:at+groups*width]
			if pack(dst[at:cap(dst)], values[:8*whole], width); whole < groups {
				var last [8]T
				copy(last[:], values[8*whole:])
				pack(dst[at+whole*width:cap(dst)], last[:], width)
			}
		}
	}
	start := 0
	// Packed values come in groups of eight.
	for at := 0; at < len(values); {
		value, end := values[at], at+1
		if values[min(at+leastRun, len(values))-1] == value {
			for end < len(values) && values[end] == value {
				end++
			}
		}
		if end-at < leastRun && end < len(values) {
			at += 8
			continue
		}
		literal(values[start:at])
		dst = binary.AppendUvarint(dst, uint64(end-at)<<1)
		dst = binary.LittleEndian.AppendUint32(dst, uint32(value))
		dst, start, at = dst[:len(dst)-4+(width+7)/8], end, end
	}
	literal(values[start:])
	return dst
}

func packIndices(dst []byte, indices []int32, width int) {
	if len(indices) > 0 {
		bitpack.Pack(dst, indices, uint(width))
	}
}

// packLevels writes up to eight bytes past the end of the levels.
func packLevels(dst, levels []byte, width int) {
	for ; len(levels) > 0; dst, levels = dst[width:], levels[8:] {
		bits := binary.LittleEndian.Uint64(levels)
		bits = bits&0x00FF00FF00FF00FF | bits&0xFF00FF00FF00FF00>>(8-width)
		bits = bits&0x0000FFFF0000FFFF | bits&0xFFFF0000FFFF0000>>(16-2*width)
		binary.LittleEndian.PutUint64(dst, bits&0xFFFFFFFF|bits>>32<<(4*width))
	}
}
