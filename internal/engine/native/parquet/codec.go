package parquet

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/compress/brotli"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/snappy"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// ErrUnsupported marks valid Parquet that this package cannot handle.
var ErrUnsupported = errors.New("not supported by the native engine")

// Codec compresses pages.
type Codec struct {
	ID format.CompressionCodec
	// quick, unless nil, is a faster level that may stand in where it does almost as well.
	encode, quick compressor
}

// WeakerThan reports whether the codec is of a kind that compresses less than another.
func (c Codec) WeakerThan(other format.CompressionCodec) bool {
	strength := func(id format.CompressionCodec) int {
		switch id {
		case format.Uncompressed:
			return 0
		case format.Snappy, format.Lz4Raw:
			return 1
		}
		return 2
	}
	return strength(c.ID) < strength(other)
}

// A compressor may overwrite dst.
type compressor func(dst, src []byte) ([]byte, error)

// NewCodec takes a codec's name as Iceberg spells it. Level 0 is its default.
func NewCodec(name string, level int) (Codec, error) {
	switch strings.ToLower(name) {
	case "zstd":
		if level == 0 {
			return Codec{ID: format.Zstd, encode: zstdEncoders[zstd.SpeedDefault], quick: zstdEncoders[zstd.SpeedFastest]}, nil
		}
		return Codec{ID: format.Zstd, encode: zstdEncoders[zstd.EncoderLevelFromZstd(level)]}, nil
	case "snappy":
		return Codec{ID: format.Snappy, encode: func(dst, src []byte) ([]byte, error) { return snappyCodec.Encode(dst[:cap(dst)], src) }}, nil
	case "gzip":
		if level < 1 || level > gzip.BestCompression {
			level = gzip.DefaultCompression
		}
		return Codec{ID: format.Gzip, encode: (&gzip.Codec{Level: level}).Encode}, nil
	case "brotli":
		return Codec{ID: format.Brotli, encode: (&brotli.Codec{Quality: max(level, 1)}).Encode}, nil
	case "lz4_raw", "lz4raw", "lz4":
		// Parquet has deprecated its first LZ4 framing, on which writers never agreed.
		return Codec{ID: format.Lz4Raw, encode: func(dst, src []byte) ([]byte, error) {
			dst = resize(dst[:0], lz4.CompressBlockBound(len(src)))
			n, err := lz4.CompressBlock(src, dst, nil)
			return dst[:n], err
		}}, nil
	case "uncompressed", "none":
		return Codec{ID: format.Uncompressed, encode: func(dst, src []byte) ([]byte, error) { return append(dst[:0], src...), nil }}, nil
	}
	return Codec{}, fmt.Errorf("the codec %q is %w", name, ErrUnsupported)
}

// Cores is how many pages are compressed at once. Each takes several MiB, so the size of the machine must not decide.
var Cores = min(runtime.GOMAXPROCS(0), 6)

// A zstd coder keeps one state for each of Cores, and is shared by the whole process.
var (
	zstdEncoders = map[zstd.EncoderLevel]compressor{
		zstd.SpeedFastest:           zstdEncoder(zstd.SpeedFastest),
		zstd.SpeedDefault:           zstdEncoder(zstd.SpeedDefault),
		zstd.SpeedBetterCompression: zstdEncoder(zstd.SpeedBetterCompression),
		zstd.SpeedBestCompression:   zstdEncoder(zstd.SpeedBestCompression),
	}
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(Cores), zstd.WithDecoderMaxMemory(maxPageBytes))
	})
	snappyCodec snappy.Codec
	gzipCodec   gzip.Codec
	brotliCodec brotli.Codec
)

func zstdEncoder(level zstd.EncoderLevel) compressor {
	shared := sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(Cores), zstd.WithLowerEncoderMem(true),
			zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true), zstd.WithZeroFrames(true))
	})
	return func(dst, src []byte) ([]byte, error) {
		encoder, err := shared()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(src, dst[:0]), nil
	}
}

// slack is spare capacity after a page, which lets the zstd and bit-packing decoders take their fast paths.
const slack = 64

// decompress overwrites dst with exactly size bytes.
func decompress(codec format.CompressionCodec, dst, src []byte, size int) (out []byte, err error) {
	if cap(dst) < size+slack && size > UsualBytes {
		// Growing would copy the old contents, and add a quarter.
		dst = make([]byte, size+slack)
	}
	dst = resize(dst[:0], size+slack)[:size]
	if size == 0 {
		return dst, nil
	}
	switch codec {
	case format.Uncompressed:
		out = append(dst[:0], src...)
	case format.Zstd:
		var decoder *zstd.Decoder
		if decoder, err = zstdDecoder(); err == nil {
			out, err = decoder.DecodeAll(src, dst[:0])
		}
	case format.Snappy:
		out, err = snappyCodec.Decode(dst, src)
	case format.Gzip:
		out, err = gzipCodec.Decode(dst, src)
	case format.Brotli:
		out, err = brotliCodec.Decode(dst, src)
	case format.Lz4Raw:
		var n int
		n, err = lz4.UncompressBlock(src, dst)
		out = dst[:n]
	default:
		return nil, fmt.Errorf("the codec %s is %w", codec, ErrUnsupported)
	}
	if err == nil && len(out) != size {
		err = fmt.Errorf("a page's size in bytes is %d, but its header says %d", len(out), size)
	}
	return out, err
}
