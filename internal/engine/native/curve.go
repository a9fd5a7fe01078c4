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
	Version int         `json:"version"`
	Columns []rankSteps `json:"columns"`
	hilbert bool
}

// rankSteps are one column's ranks. The first is that of the least keys, and the others start at the keys in From.
type rankSteps struct {
	From  [][]byte `json:"from"`
	Ranks []uint32 `json:"ranks"`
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

// stepsOf gives each distinct key of a sample the rank of the middle of its rows, in at most so many steps.
func stepsOf(sample [][]byte, most int) rankSteps {
	slices.SortFunc(sample, bytes.Compare)
	steps := rankSteps{Ranks: []uint32{0}}
	for from, i := 0, 1; i <= len(sample); i++ {
		if i < len(sample) && bytes.Equal(sample[i], sample[from]) {
			continue
		}
		switch rank := uint32((from + i) * most / (2 * len(sample)) << rankBits / most); {
		case from == 0:
			steps.Ranks[0] = rank
		case rank != steps.Ranks[len(steps.From)]:
			// The shortest key that parts the two is enough.
			steps.From, steps.Ranks = append(steps.From, sample[from][:sharedBytes(sample[from-1], sample[from])+1]), append(steps.Ranks, rank)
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
	if err != nil || c.Version != curveVersion || len(c.Columns) != columns || slices.ContainsFunc(c.Columns, func(s rankSteps) bool { return len(s.Ranks) != len(s.From)+1 }) {
		return nil, errors.New("its name says that its footer has the curve on which it is ordered, but that curve cannot be read")
	}
	return c, nil
}

func (c *curve) rank(column int, key []byte) uint32 {
	steps := &c.Columns[column]
	return steps.Ranks[sort.Search(len(steps.From), func(i int) bool { return bytes.Compare(steps.From[i], key) > 0 })]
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
