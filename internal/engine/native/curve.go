package native

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/bits"
	"slices"
	"sort"
)

// curve maps the values of several columns to a position on a Z or Hilbert curve. It is drawn over each value's rank
// among a sample, so that a column of few or close values counts as much as any other.
type curve struct {
	Version int `json:"version"`
	// Columns have the steps of each column in ascending order. The first is from the least possible key.
	Columns [][]rankStep `json:"columns"`
	hilbert bool
}

// rankStep gives a rank to the keys from one on.
type rankStep struct {
	From []byte `json:"from"`
	Rank uint32 `json:"rank"`
}

const (
	// A column has up to 1,024 ranks.
	rankBits = 10
	// curveKey is the footer's key for a curve that later rewrites use too.
	curveKey     = "icetender.curve"
	curveVersion = 1
	// MostCurveColumns leaves each column one bit of a position.
	MostCurveColumns = 64
)

// rankSteps gives each distinct key of a sample the rank of the middle of its rows.
func rankSteps(sample [][]byte) []rankStep {
	slices.SortFunc(sample, bytes.Compare)
	steps := []rankStep{{}}
	for from, i := 0, 1; i <= len(sample); i++ {
		if i < len(sample) && bytes.Equal(sample[i], sample[from]) {
			continue
		}
		switch rank := uint32((from + i) << (rankBits - 1) / len(sample)); {
		case from == 0:
			steps[0].Rank = rank
		case rank != steps[len(steps)-1].Rank:
			// The shortest key that parts the two is enough.
			steps = append(steps, rankStep{sample[from][:sharedBytes(sample[from-1], sample[from])+1], rank})
		}
		from = i
	}
	return steps
}

func sharedBytes(a, b []byte) (n int) {
	most := min(len(a), len(b))
	for ; n+8 <= most; n += 8 {
		if differing := le.Uint64(a[n:]) ^ le.Uint64(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

func parseCurve(text string, columns int) (*curve, error) {
	c := new(curve)
	err := json.Unmarshal([]byte(text), c)
	if err != nil || c.Version != curveVersion || len(c.Columns) != columns || slices.ContainsFunc(c.Columns, func(steps []rankStep) bool { return len(steps) == 0 }) {
		return nil, errors.New("its name says that its footer has the curve on which it is ordered, but that curve cannot be read")
	}
	return c, nil
}

func (c *curve) rank(column int, key []byte) uint32 {
	steps := c.Columns[column]
	return steps[sort.Search(len(steps)-1, func(i int) bool { return bytes.Compare(steps[i+1].From, key) > 0 })].Rank
}

// position takes a rank for each column, and overwrites them.
func (c *curve) position(ranks []uint32) (position uint64) {
	bits := min(rankBits, MostCurveColumns/len(ranks))
	for i := range ranks {
		ranks[i] >>= rankBits - bits
	}
	if c.hilbert {
		turnForHilbert(ranks, bits)
	}
	for bit := bits - 1; bit >= 0; bit-- {
		for _, rank := range ranks {
			position = position<<1 | uint64(rank>>bit&1)
		}
	}
	return position
}

// turnForHilbert changes a point so that its interleaved bits are its Hilbert index. The method is John Skilling's, from
// "Programming the Hilbert curve" (2004): each level reflects or swaps the bits below it, and a Gray code is then undone.
func turnForHilbert(point []uint32, bits int) {
	for level := bits - 1; level > 0; level-- {
		below := uint32(1)<<level - 1
		for i, x := range point {
			if x>>level&1 == 1 {
				point[0] ^= below
			} else {
				differing := (point[0] ^ x) & below
				point[0] ^= differing
				point[i] ^= differing
			}
		}
	}
	var parity uint32
	for i := range point {
		parity ^= point[i]
		point[i] = parity
	}
	var flips uint32
	for rest := parity >> 1; rest != 0; rest >>= 1 {
		flips ^= rest
	}
	for i := range point {
		point[i] ^= flips
	}
}
