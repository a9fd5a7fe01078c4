package parquet

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/parquet-go/bitpack/unsafecast"
)

// Packed rows are for scratch space and shuffles, and only the build that packed them reads them. They have the number of entries
// and of values, the levels that cannot be inferred, the distinct byte arrays, and the slots in as few bytes as they need.

// Pack appends some rows to dst.
func (v *Vector) Pack(dst []byte, rows []int32) []byte {
	v.pick(rows)
	p := &v.picked
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(p.def))), uint64(len(p.slots)))
	if dst = append(dst, p.rep...); len(p.slots) < len(p.def) {
		dst = append(dst, p.def...)
	}
	if len(p.slots) == 0 {
		return dst
	}
	var lo, hi int64 = math.MaxInt64, math.MinInt64
	if v.pooled() {
		dst = v.packPool(dst)
		lo, hi = 0, int64(len(v.used)-1)
	} else {
		for _, slot := range p.slots {
			lo, hi = min(lo, int64(slot)), max(hi, int64(slot))
		}
	}
	width := [...]int{0, 1, 2, 4, 4, 8, 8, 8, 8}[(bits.Len64(uint64(hi-lo))+7)/8]
	return appendNarrowed(append(binary.AppendVarint(dst, lo), byte(width)), p.slots, uint64(lo), width)
}

// packPool appends the byte arrays of the picked slots, and changes those to their numbers among them.
func (v *Vector) packPool(dst []byte) []byte {
	if len(v.numbers) != v.pool.Len() {
		v.numbers = Fill(v.numbers, v.pool.Len(), 0)
	}
	v.used = v.used[:0]
	for i, slot := range v.picked.slots {
		if v.numbers[slot] == 0 {
			v.used = append(v.used, int32(slot))
			v.numbers[slot] = int32(len(v.used))
		}
		v.picked.slots[i] = uint64(v.numbers[slot] - 1)
	}
	dst = binary.AppendUvarint(dst, uint64(len(v.used)))
	// A loop of its own fetches many values from memory at a time.
	for _, at := range v.used {
		v.touched += v.pool.Data[v.pool.offset(int(at))]
	}
	for _, at := range v.used {
		v.numbers[at], dst = 0, append(dst, v.pool.Data[v.pool.offset(int(at)):v.pool.offset(int(at)+1)]...)
	}
	return dst
}

// PackedEntries counts the entries of packed rows.
func PackedEntries(data []byte) int {
	n, _ := binary.Uvarint(data)
	return int(n)
}

// Unpack adds the rows that Pack wrote.
func (v *Vector) Unpack(data []byte) error {
	number := func() int {
		n, size := binary.Uvarint(data)
		data = data[size:]
		return int(n)
	}
	entries, values := number(), number()
	var rep, def []byte
	if v.leaf.MaxRep > 0 {
		rep, data = data[:entries], data[entries:]
	}
	if values < entries {
		def, data = data[:entries], data[entries:]
	} else {
		v.picked.def = Fill(v.picked.def, entries, v.leaf.MaxDef)
		def = v.picked.def
	}
	slots := v.extend(rep, def)
	if values == 0 {
		v.nulls += entries
		return nil
	}
	first := v.pool.Len()
	if v.pooled() {
		n, view := number(), Values{ends: v.values.ends}
		if err := view.view(v.leaf.Width, data, n); err != nil {
			return err
		}
		v.pool.addRange(&view, 0, n)
		data, v.values.ends = data[len(view.Data):], view.ends
	}
	lo, size := binary.Varint(data)
	switch base, from := uint64(lo)+uint64(first), data[size+1:]; data[size] {
	case 8:
		rebase(slots, unsafecast.Slice[uint64](from), base)
	case 4:
		rebase(slots, unsafecast.Slice[uint32](from), base)
	case 2:
		rebase(slots, unsafecast.Slice[uint16](from), base)
	case 1:
		rebase(slots, from, base)
	default:
		Fill(slots, values, base)
	}
	v.spread(entries, values)
	return nil
}

func rebase[T uint64 | uint32 | uint16 | byte](slots []uint64, from []T, base uint64) {
	for i, n := range from[:len(slots)] {
		slots[i] = base + uint64(n)
	}
}
