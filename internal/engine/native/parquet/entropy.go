package parquet

import (
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/huff0"
)

// Random keys, hashes and packed indices do not repeat, so zstd's search for matches is most of its time and gains
// nothing. Such pages become zstd frames that have only Huffman-coded literals (RFC 8878, section 3.1.1). The library
// has the coder, but no level that skips the search.

const (
	zstdMagic = 0xFD2FB528
	// The frame's header says that its size follows in four bytes, and that the window is one block.
	zstdSizeFollows, zstdBlockWindow = 0x80, 7 << 3
	zstdBlockBytes                   = 128 << 10
	zstdRawBlock, zstdCodedBlock     = 0, 2
	// zstdFourStreams starts literals that have their own table, four streams and sizes of 18 bits.
	zstdFourStreams = 2 | 3<<2
	// zstdCodedOverhead is the literals' header, and a count of no sequences.
	zstdCodedOverhead = 5 + 1
	// leastCoded is the size below which a block cannot pay for its table.
	leastCoded = 256
)

var huffman = sync.Pool{New: func() any { return &huff0.Scratch{Reuse: huff0.ReusePolicyNone} }}

// literalsOnly is a compressor.
func literalsOnly(dst, src []byte) ([]byte, error) {
	scratch := huffman.Get().(*huff0.Scratch)
	defer huffman.Put(scratch)
	dst = append(binary.LittleEndian.AppendUint32(dst[:0], zstdMagic), zstdSizeFollows, zstdBlockWindow)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(src)))
	for {
		block := src[:min(len(src), zstdBlockBytes)]
		src = src[len(block):]
		// Its errors only say that the block is not worth coding.
		coded, _, err := huff0.Compress4X(block, scratch)
		if err != nil || len(block) < leastCoded || len(coded)+zstdCodedOverhead >= len(block) {
			dst = append(appendBlockHeader(dst, zstdRawBlock, len(block), len(src) == 0), block...)
		} else {
			dst = appendBlockHeader(dst, zstdCodedBlock, len(coded)+zstdCodedOverhead, len(src) == 0)
			dst = appendLittle(dst, zstdFourStreams|uint64(len(block))<<4|uint64(len(coded))<<22, 5)
			dst = append(append(dst, coded...), 0)
		}
		if len(src) == 0 {
			return dst, nil
		}
	}
}

func appendBlockHeader(dst []byte, kind, size int, last bool) []byte {
	header := uint64(size<<3 | kind<<1)
	if last {
		header |= 1
	}
	return appendLittle(dst, header, 3)
}

func appendLittle(dst []byte, value uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, value)[:len(dst)+size]
}
