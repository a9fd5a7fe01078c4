package parquet

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/rle"
)

func TestRunsAndPackedBitsAreReadByAnotherDecoder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		width := 1 + random.IntN(24)
		var indices []int32
		var levels []byte
		for range random.IntN(30) {
			value, n := random.Int32N(1<<width), []int{1, 1, 1, 7, leastRun - 1, leastRun + random.IntN(200)}[random.IntN(6)]
			indices, levels = append(indices, slices.Repeat([]int32{value}, n)...), append(levels, slices.Repeat([]byte{byte(value)}, n)...)
		}
		decoder := &rle.Encoding{BitWidth: width}
		if got, err := decoder.DecodeInt32(nil, appendHybrid(nil, indices, width, packIndices)); err != nil || len(got)/8 > (len(indices)+7)/8 || !slices.Equal(got[:len(indices)], indices) {
			t.Fatalf("%d bits: %v is read as %v: %v", width, indices, got, err)
		}
		if width > 8 {
			continue
		}
		if got, err := decoder.DecodeLevels(nil, appendHybrid(nil, levels, width, packLevels)); err != nil || !slices.Equal(got[:len(levels)], levels) {
			t.Fatalf("%d bits: the levels %v are read as %v: %v", width, levels, got, err)
		}
	}
}
