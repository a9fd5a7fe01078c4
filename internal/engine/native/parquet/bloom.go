package parquet

import (
	"math"
	"math/bits"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// bloomBuilder fills the largest filter allowed, and folds it once the number of values is known.
type bloomBuilder struct{ filter bloom.SplitBlockFilter }

func (b *bloomBuilder) reset(maxBytes int) {
	blocks := 1 << (bits.Len(uint(max(1, maxBytes/bloom.BlockSize))) - 1)
	b.filter = Fill(b.filter, blocks, bloom.Block{})
}

func (b *bloomBuilder) add(values *Values) {
	for i := range values.Len() {
		b.filter.Insert(xxhash.Sum64(values.At(i)))
	}
}

func (b *bloomBuilder) finish(distinct int, fpp float64) ([]byte, error) {
	needed := -float64(distinct) / math.Log(1-math.Pow(fpp, 1.0/8))
	// A hash picks its block by its top bits, so in a filter of half the size neighbours share one.
	f := b.filter
	for len(f) > 1 && float64(len(f)/2*bloom.BlockSize) >= needed {
		for i := range len(f) / 2 {
			for word := range f[i] {
				f[i][word] = f[2*i][word] | f[2*i+1][word]
			}
		}
		f = f[:len(f)/2]
	}
	header, err := thrift.Marshal(&compact, &format.BloomFilterHeader{
		NumBytes:    int32(len(f.Bytes())),
		Algorithm:   format.BloomFilterAlgorithm{Value: &format.SplitBlockAlgorithm{}},
		Hash:        format.BloomFilterHash{Value: &format.XxHash{}},
		Compression: format.BloomFilterCompression{Value: &format.BloomFilterUncompressed{}},
	})
	return append(header, f.Bytes()...), err
}
