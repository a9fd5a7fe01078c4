package parquet

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"testing"
)

func TestTrueMayBeRepeatedAsAWholeByte(t *testing.T) {
	// Three times 0xFF, then eight packed values of which only the second is true.
	got, err := decodeBooleans(nil, []byte{3 << 1, 0xFF, 1<<1 | 1, 0b10}, 11)
	if want := []byte{1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	// Readers do not agree on any other byte, nor on a level that the column cannot have.
	if got, err := decodeBooleans(nil, []byte{3 << 1, 2}, 3); err == nil {
		t.Errorf("a run of 2 was read as %v", got)
	}
	for _, runs := range [][]byte{{3 << 1, 3}, {1<<1 | 1, 0b1100, 0}} {
		if got, err := decodeLevels(nil, runs, 3, 2); err == nil {
			t.Errorf("the levels %v were read, where the highest is 2", got)
		}
	}
}

func TestDeltasOfA32BitColumnMayTake33Bits(t *testing.T) {
	want := []int32{math.MaxInt32, math.MinInt32, math.MaxInt32, 5, -5}
	const least, width = math.MinInt32 - math.MaxInt32, 33
	packed := new(big.Int)
	for i := len(want) - 1; i > 0; i-- {
		packed.Lsh(packed, width).Or(packed, big.NewInt(int64(want[i])-int64(want[i-1])-least))
	}
	miniblock := packed.FillBytes(make([]byte, 32*width/8))
	slices.Reverse(miniblock)
	// A block of 128 values in 4 miniblocks. The widths of the unused ones may be anything.
	page := binary.AppendVarint(binary.AppendVarint([]byte{0x80, 1, 4, byte(len(want))}, int64(want[0])), least)
	page = slices.Concat(page, []byte{width, 0xFF, 0xFF, 0xFF}, miniblock, []byte("rest"))
	if got, rest, err := decodeDeltas[int32](nil, page, len(want)); err != nil || !slices.Equal(got, want) || string(rest) != "rest" {
		t.Errorf("got %v and then %q, %v; want %v", got, rest, err, want)
	}
}
