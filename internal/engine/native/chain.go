package native

import (
	"context"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// chain is sorted rows in scratch space.
type chain struct {
	// batch and from are where its rows came from.
	batch, from int
	blocks      []block
}

// block is consecutive rows of a chain.
type block struct {
	// keys are as appendSorted writes them. data has where each packed column ends, and then the columns.
	keys, data  spill.Extent
	first, rows int
	// weight is about the memory that its rows take while they are gathered.
	weight int
}

// packedColumn is one column of several blocks.
type packedColumn struct {
	data []byte
	ends []int
}

func (c *packedColumn) at(block int) []byte { return c.data[c.ends[block]:c.ends[block+1]] }

// measure finds the size of each of the batch's rows.
func (b *batch) measure() {
	b.sizes = parquet.Fill(b.sizes, int(b.live), int64(len(b.columns))*parquet.SlotBytes)
	for _, v := range b.columns {
		v.AddSizes(b.sizes)
	}
}

// store sorts a batch into one chain or, if its keys are long, into several.
func (s *sorter) store(ctx context.Context, b *batch) (err error) {
	b.measure()
	maker := s.newKeyMaker(b.columns)
	defer maker.finish()
	for row := 0; row < int(b.live); {
		c := &chain{batch: b.number, from: row}
		for b.keys.reset(); row < int(b.live) && int64(len(b.keys.data)) < s.table.Resources.batchBytes()/3; row++ {
			if b.keys.data, err = maker.append(b.keys.data, row); err != nil {
				return err
			}
			b.keys.end()
		}
		b.order = b.keys.order(b.order[:0])
		for i := range b.order {
			b.order[i] += int32(c.from)
		}
		if err := s.storeChain(ctx, b, c); err != nil {
			return err
		}
	}
	return nil
}

// storeChain cuts the batch's order into blocks. A merge holds one of each chain, so their size is the chain's share of that memory.
func (s *sorter) storeChain(ctx context.Context, b *batch, c *chain) error {
	resources := s.table.Resources
	blockBytes := resources.blockBytes(float64(len(b.order)) / float64(s.group.Rows()))
	var size, unpacked int64
	first, stored := 0, 0
	for i, row := range b.order {
		size += b.sizes[row]
		last := i == len(b.order)-1
		if !last && size+b.sizes[b.order[i+1]] <= blockBytes {
			continue
		}
		c.blocks = append(c.blocks, block{first: first, rows: i + 1 - first})
		// Values that share an entry of a dictionary here may each take their own bytes in blocks.
		if first, unpacked, size = i+1, unpacked+size, 0; last || unpacked >= resources.batchBytes()/2 {
			if err := s.storeBlocks(ctx, b, c, c.blocks[stored:]); err != nil {
				return err
			}
			stored, unpacked = len(c.blocks), 0
		}
	}
	longest := 0
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, block := range c.blocks {
		longest, s.packedBytes = max(longest, block.keys.Len()), s.packedBytes+int64(block.data.Len())
	}
	s.chains, s.cursorBytes = append(s.chains, c), s.cursorBytes+int64(2*longest)+blockBytes
	if len(s.chains) > mostChains || s.cursorBytes > resources.mergeMemory() {
		return outcome.Unsupported(outcome.CodeTooLargeForMemory, "the rows or the sort keys of %s are too large for the native engine to merge at once; lower max-bytes-per-run", units.Count(len(s.group.Inputs), "file"))
	}
	return nil
}

func (s *sorter) storeBlocks(ctx context.Context, b *batch, c *chain, blocks []block) error {
	for len(b.packed) < len(s.leaves) {
		b.packed = append(b.packed, packedColumn{})
	}
	// One column at a time stays in the processor's cache.
	err := s.eachColumn(ctx, indexes(len(s.leaves)), func(t *task, i int) error {
		if err := t.occupy(); err != nil {
			return err
		}
		p := &b.packed[i]
		p.data, p.ends = p.data[:0], append(p.ends[:0], 0)
		for _, block := range blocks {
			p.data = b.columns[i].Pack(p.data, b.order[block.first:][:block.rows])
			p.ends = append(p.ends, len(p.data))
		}
		return nil
	})
	for n := 0; n < len(blocks) && err == nil; n++ {
		block, end, widest := &blocks[n], 0, 0
		b.block = b.block[:0]
		for i := range b.packed {
			size := len(b.packed[i].at(n))
			end, widest = end+size, max(widest, size+parquet.PackedEntries(b.packed[i].at(n))*parquet.SlotBytes)
			b.block = le.AppendUint32(b.block, uint32(end))
		}
		for i := range b.packed {
			b.block = append(b.block, b.packed[i].at(n)...)
		}
		block.weight = len(b.block) + widest + block.rows*gatheredRowBytes
		if block.data, err = s.scratch.Append(b.block); err != nil {
			break
		}
		b.block = b.keys.appendSorted(b.block[:0], block.first, block.rows)
		block.keys, err = s.scratch.Append(b.block)
	}
	return err
}

// columnOf is a packed column in the data of a block that has so many.
func columnOf(data []byte, i, columns int) []byte {
	start := uint32(0)
	if i > 0 {
		start = le.Uint32(data[4*i-4:])
	}
	return data[4*columns:][start:le.Uint32(data[4*i:])]
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
