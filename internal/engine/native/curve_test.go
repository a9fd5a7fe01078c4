package native

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"icetender/internal/iceberg/keyrange"
)

func TestTheHilbertCurveVisitsEveryCellByUnitSteps(t *testing.T) {
	for _, c := range []struct{ columns, bits int }{{2, 5}, {3, 3}, {4, 2}} {
		cells := make([][]uint32, 1<<(c.columns*c.bits))
		for n := range cells {
			cell, ranks := make([]uint32, c.columns), make([]uint32, c.columns)
			for i := range cell {
				cell[i] = uint32(n >> (i * c.bits) & (1<<c.bits - 1))
				ranks[i] = cell[i] << (rankBits - c.bits)
			}
			cells[(&curve{hilbert: true}).position(ranks)>>(c.columns*(rankBits-c.bits))] = cell
		}
		for at := 1; at < len(cells); at++ {
			distance := 0
			for i := range min(len(cells[at]), len(cells[at-1])) {
				distance += int(max(cells[at][i], cells[at-1][i]) - min(cells[at][i], cells[at-1][i]))
			}
			if distance != 1 {
				t.Fatalf("in %d columns, the curve goes from %v to %v", c.columns, cells[at-1], cells[at])
			}
		}
	}
}

func TestKeysAreSortedAsByComparison(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var keys sortKeys
		keys.reset()
		prefix, n := bytes.Repeat([]byte{'p'}, random.IntN(40)), random.IntN(600)
		want := make([]int32, n)
		for i := range want {
			value := slices.Clone(prefix)
			for range random.IntN(20) {
				value = append(value, []byte{0, 1, 2, 0xff}[random.IntN(1+n%4)])
			}
			keys.data, want[i] = keyrange.AppendBytes(keys.data, value), int32(i)
			keys.end()
		}
		slices.SortStableFunc(want, func(a, b int32) int { return bytes.Compare(keys.at(a), keys.at(b)) })
		if got := keys.order(nil); !slices.Equal(got, want) {
			t.Fatalf("%d keys are in the order\n%v, want\n%v", n, got, want)
		}
	}
}
