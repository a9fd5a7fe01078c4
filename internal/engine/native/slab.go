package native

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"

	"icetender/internal/engine/native/parquet"
)

const (
	// gatheredRowBytes is what a slab holds for each of its rows, apart from their data.
	gatheredRowBytes = 24
	// takenRows are taken from a column at a time.
	takenRows = 8192
)

// slabBuffers are kept from one slab to the next.
type slabBuffers struct {
	data []byte
	// blocks have the slab's rows, and some others. rows are its own among those, in order.
	blocks  [][]byte
	total   int
	rows    []int32
	weights []uint64
	numbers parquet.Vector
}

// blocksOf are the blocks of one chain that hold rows of the slab.
func (s *sorter) blocksOf(l *slab, chain int) []block {
	blocks := s.chains[chain].blocks
	if l.from[chain] == l.to[chain] {
		return nil
	}
	past := func(row int) int { return sort.Search(len(blocks), func(i int) bool { return blocks[i].first > row }) }
	return blocks[past(l.from[chain])-1 : past(l.to[chain]-1)]
}

func (s *sorter) weightOf(l *slab) (weight int64) {
	for chain := range s.chains {
		for _, b := range s.blocksOf(l, chain) {
			weight += int64(b.weight)
		}
	}
	return weight
}

func (s *sorter) readBlocks(l *slab, b *slabBuffers) error {
	size := 0
	for chain := range s.chains {
		for _, block := range s.blocksOf(l, chain) {
			size += block.data.Len()
		}
	}
	b.data, b.blocks, b.total = slices.Grow(b.data[:0], size)[:size], b.blocks[:0], 0
	next, room := make([]int32, len(s.chains)), b.data
	for chain := range s.chains {
		for i, block := range s.blocksOf(l, chain) {
			if i == 0 {
				next[chain] = int32(b.total + l.from[chain] - block.first)
			}
			data, err := s.scratch.Read(block.data, room[:0:block.data.Len()])
			if err != nil {
				return err
			}
			b.blocks, b.total, room = append(b.blocks, data), b.total+block.rows, room[len(data):]
		}
	}
	b.rows = slices.Grow(b.rows[:0], len(l.order))[:len(l.order)]
	for i, chain := range l.order {
		b.rows[i] = next[chain]
		next[chain]++
	}
	return nil
}

func (s *sorter) unpack(v *parquet.Vector, b *slabBuffers, column int) (err error) {
	size := 0
	for _, block := range b.blocks {
		size += len(columnOf(block, column, len(s.leaves)))
	}
	v.Reset(s.leaves[column], b.total, size)
	for i := 0; i < len(b.blocks) && err == nil; i++ {
		err = v.Unpack(columnOf(b.blocks[i], column, len(s.leaves)))
	}
	return err
}

// takeRows is a variable so that a test can show that a value in the wrong row is caught.
var takeRows = (*parquet.Vector).Take

// gather encodes a slab's row groups.
func (s *sorter) gather(ctx context.Context, l *slab, b *slabBuffers, vectors *idle[parquet.Vector]) error {
	last := len(s.leaves) - 1
	if err := s.readBlocks(l, b); err != nil {
		return err
	}
	if err := s.unpack(&b.numbers, b, last); err != nil {
		return err
	}
	numbers := b.numbers.Take(b.rows)
	b.weights = appendWeights(b.weights[:0], numbers)
	var digest parquet.Digest
	digest.Reset(s.leaves[last], b.weights)
	digest.Add(numbers)
	s.written[last].Add(digest.Sum)
	l.numbers = make([]byte, 0, len(b.rows)*(bits.Len64(uint64(s.group.Rows()))/7+1))
	for data := numbers.Values.Data; len(data) > 0; data = data[8:] {
		l.numbers = binary.AppendUvarint(l.numbers, le.Uint64(data))
	}
	for i := range l.groups {
		l.groups[i].chunks = make([]*parquet.Encoded, last)
	}
	columns, size := indexes(last), func(i int) int { return len(columnOf(b.blocks[0], i, len(s.leaves))) }
	slices.SortStableFunc(columns, func(i, j int) int { return cmp.Compare(size(j), size(i)) })
	return s.eachColumn(ctx, columns, func(t *task, i int) error {
		_, err := s.withEncoder(t, i, func(e *encoder) (*parquet.Encoded, error) {
			v := vectors.get()
			if err := s.unpack(v, b, i); err != nil {
				return nil, err
			}
			if usual := s.table.Resources.slabBytes() * 3 / 4; s.keeps(int64(v.Size()), usual) {
				defer vectors.put(v)
			} else if int64(v.Size()) > usual {
				// Very long rows take several times their size while they are encoded.
				if err := t.grow(v.Size()); err != nil {
					return nil, err
				}
			}
			return nil, s.gatherColumn(t.ctx, e, v, l, b, i)
		})
		return err
	})
}

func (s *sorter) gatherColumn(ctx context.Context, e *encoder, v *parquet.Vector, l *slab, b *slabBuffers, i int) error {
	e.digest.Reset(s.leaves[i], b.weights)
	rows := b.rows
	for _, g := range l.groups {
		var nulls int64
		e.writer.Reset(e.writer.Settings)
		for some := range slices.Chunk(rows[:g.live], takenRows) {
			page := takeRows(v, some)
			e.digest.Add(page)
			nulls += int64(len(page.Def) - bytes.Count(page.Def, []byte{s.leaves[i].MaxDef}))
			if err := cmp.Or(e.writer.Write(page), ctx.Err()); err != nil {
				return err
			}
		}
		var err error
		if g.chunks[i], err = s.finishChunk(e, i, g.live, nulls); err != nil {
			return err
		}
		rows = rows[g.live:]
	}
	s.written[i].Add(e.digest.Sum)
	return nil
}
