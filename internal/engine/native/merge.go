package native

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"icetender/internal/engine/spill"
)

// mostChains lets a chain's index fit in two bytes.
const mostChains = math.MaxUint16

// chainCursor is at one row of a chain.
type chainCursor struct {
	blocks []block
	// rest is the keys that follow in the block.
	buffer, rest, key []byte
	// high and low are the first 16 bytes of the key.
	high, low uint64
	done      bool
	// rowWeight and rowBytes are a row's share of the block's weight and data.
	rowWeight, rowBytes float64
}

func (c *chainCursor) advance(scratch *spill.File) (err error) {
	if len(c.rest) == 0 {
		if c.done = len(c.blocks) == 0; c.done {
			c.high, c.low = math.MaxUint64, math.MaxUint64
			return nil
		}
		b := &c.blocks[0]
		if c.buffer, err = scratch.Read(b.keys, c.buffer); err != nil {
			return err
		}
		c.rest, c.blocks = c.buffer, c.blocks[1:]
		c.rowWeight, c.rowBytes = float64(b.weight)/float64(b.rows), float64(b.data.Len())/float64(b.rows)
	}
	shared, n := binary.Uvarint(c.rest)
	more, m := binary.Uvarint(c.rest[n:])
	c.key, c.rest = append(c.key[:shared], c.rest[n+m:][:more]...), c.rest[n+m+int(more):]
	if shared < 16 {
		padded := append(c.key, make([]byte, 16)...) //nolint:gocritic // the key keeps its length
		c.key, c.high, c.low = padded[:len(c.key)], binary.BigEndian.Uint64(padded), binary.BigEndian.Uint64(padded[8:])
	}
	return nil
}

// tournament finds the chain with the least key. Each node holds the loser of its match, and node 0 the winner of all.
type tournament struct {
	cursors []chainCursor
	nodes   []int
}

func (t *tournament) beats(i, j int) bool {
	a, b := &t.cursors[i], &t.cursors[j]
	switch {
	case a.high != b.high:
		return a.high < b.high
	case a.low != b.low:
		return a.low < b.low
	case a.done || b.done:
		return b.done
	}
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(i, j)) < 0
}

// play holds all the matches below a node, and returns their winner.
func (t *tournament) play(node int) int {
	if node >= len(t.cursors) {
		return node - len(t.cursors)
	}
	winner, loser := t.play(2*node), t.play(2*node+1)
	if t.beats(loser, winner) {
		winner, loser = loser, winner
	}
	t.nodes[node] = loser
	return winner
}

// replay holds the matches of the last winner again, after its cursor has moved.
func (t *tournament) replay() {
	winner := t.nodes[0]
	for node := (winner + len(t.cursors)) / 2; node > 0; node /= 2 {
		if t.beats(t.nodes[node], winner) {
			t.nodes[node], winner = winner, t.nodes[node]
		}
	}
	t.nodes[0] = winner
}

// slab is consecutive rows of the result that are gathered together, for one row group or several small ones.
type slab struct {
	// order has the chain of each row. from and to are the rows of each chain that it has.
	order    []uint16
	from, to []int
	groups   []slabGroup

	// These are set when done is closed. numbers has the rows' numbers among the inputs, as varints.
	done    chan struct{}
	numbers []byte
	release func()
}

// slabGroup is a row group of a slab.
type slabGroup struct {
	rowGroup
	part *sortPart
	// position is that of its first row on the curve.
	position uint64
}

// mark is a place between two rows where a row group can end.
type mark struct {
	// row counts from the start of the slab, and fill and weight are sums up to there.
	row          int
	fill, weight float64
	// shared is how many bits the keys on either side have in common.
	shared   int
	position uint64
}

// cutter cuts the merged rows into row groups and slabs. A row group ends where the keys differ most, so that as few as
// possible share a value of the first column, or a cell of the curve.
type cutter struct {
	*sorter
	emit func(*slab) error
	slab *slab
	part *sortPart
	// start is where the open row group began, at is the present, and best is where it might end.
	start, at, best mark
	last            []byte
}

// merge yields the slabs in order.
func (s *sorter) merge(emit func(*slab) error) error {
	if len(s.chains) == 0 {
		return nil
	}
	slices.SortFunc(s.chains, func(a, b *chain) int { return cmp.Or(cmp.Compare(a.batch, b.batch), cmp.Compare(a.from, b.from)) })
	t := &tournament{make([]chainCursor, len(s.chains)), make([]int, len(s.chains))}
	for i, c := range s.chains {
		t.cursors[i].blocks = c.blocks
		if err := t.cursors[i].advance(s.scratch); err != nil {
			return err
		}
	}
	t.nodes[0] = t.play(1)
	// A row group is full when it should have the size of a merged one, or has the most weight.
	live := float64(s.result.RowsRead-s.dropped.rows) / float64(s.result.RowsRead)
	perByte := live * float64(s.group.bytes()) / float64(s.packedBytes) / float64(s.rowGroupSizes().mergeSize)
	perWeight := 1 / float64(s.table.Resources.slabBytes())
	c := &cutter{sorter: s, emit: emit, slab: &slab{from: make([]int, len(s.chains))}}
	for next := &t.cursors[t.nodes[0]]; !next.done; next = &t.cursors[t.nodes[0]] {
		if c.part == nil || s.parts.several || c.at.fill-c.start.fill >= leastFill {
			if err := c.before(next.key); err != nil {
				return err
			}
		}
		c.slab.order = append(c.slab.order, uint16(t.nodes[0]))
		c.at.row, c.at.weight, c.at.fill = c.at.row+1, c.at.weight+next.rowWeight, c.at.fill+max(next.rowBytes*perByte, next.rowWeight*perWeight)
		if c.at.fill-c.start.fill >= leastFill {
			c.last = append(c.last[:0], next.key...)
		}
		if err := next.advance(s.scratch); err != nil {
			return err
		}
		t.replay()
	}
	return c.end(c.at, true)
}

// leastFill is how full a row group must be to end before its part does.
const leastFill = 0.75

// before decides whether a row group ends before the row with this key, or earlier.
func (c *cutter) before(key []byte) (err error) {
	if c.curve != nil {
		c.at.position = binary.BigEndian.Uint64(key[len(key)-8:])
	}
	if part := c.parts.of(key); c.part == nil {
		c.part, c.start = part, c.at
	} else if part != c.part {
		err = c.end(c.at, false)
		c.part = part
		return err
	}
	fill := c.at.fill - c.start.fill
	if fill < leastFill {
		return nil
	}
	n := sharedBytes(c.last, key)
	if c.at.shared = 8 * n; n < len(key) {
		c.at.shared += bits.LeadingZeros8(c.last[n] ^ key[n])
	} else {
		c.at.shared = math.MaxInt
	}
	if c.best.row <= c.start.row || c.at.shared <= c.best.shared {
		c.best = c.at
	}
	if fill >= 1 {
		return c.end(c.best, false)
	}
	return nil
}

// end ends the open row group at a mark, and the slab too if that is large enough.
func (c *cutter) end(at mark, last bool) error {
	full := c.slab
	full.groups = append(full.groups, slabGroup{rowGroup{live: int64(at.row - c.start.row)}, c.part, c.start.position})
	c.start, c.best = at, mark{}
	if !last && at.weight < float64(c.table.Resources.slabBytes())/3 && len(full.groups)*len(c.leaves) < heldChunks {
		return nil
	}
	rest := append(make([]uint16, 0, cap(full.order)), full.order[at.row:]...)
	full.order, full.to = full.order[:at.row], slices.Clone(full.from)
	for _, chain := range full.order {
		full.to[chain]++
	}
	c.slab = &slab{order: rest, from: full.to}
	c.at.row, c.at.weight = c.at.row-at.row, c.at.weight-at.weight
	c.start.row, c.start.weight = 0, 0
	return c.emit(full)
}
