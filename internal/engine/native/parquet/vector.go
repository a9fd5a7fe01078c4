package parquet

import (
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/format"
)

// SlotBytes is what an entry of a Vector takes, apart from the contents of a byte array.
const SlotBytes = 10

// Vector holds a column in memory, so that its rows can be taken in any order. It keeps its buffers from one use to the next.
type Vector struct {
	leaf Leaf
	// Each entry has levels and a slot, which is a number's own bits or a byte array's place in pool.
	rep, def []byte
	slots    []uint64
	pool     Values
	// starts has the entry at which each row of a repeated column starts.
	starts []int32
	nulls  int
	// identity stands for the pool in pages.
	identity uint64
	// remap has the places in pool of the values of the dictionary that mapped identifies. -1 is for one not met yet.
	remap  []int32
	mapped uint64

	// picked are the levels of the rows that were last picked, and the slots of their values.
	picked struct {
		rep, def []byte
		slots    []uint64
		entries  []int32
	}
	page   Page
	values Values
	// numbers has, for the values of pool that the last Pack wrote, one more than their number there.
	numbers []int32
	used    []int32
	touched byte
}

// Reset empties v for a column, and makes room for some entries and for some bytes of byte arrays.
func (v *Vector) Reset(leaf Leaf, entries, bytes int) {
	v.leaf, v.nulls, v.mapped, v.identity = leaf, 0, 0, NewDictionary()
	v.rep, v.starts, v.numbers = v.rep[:0], v.starts[:0], v.numbers[:0]
	v.def, v.slots = slices.Grow(v.def[:0], entries), slices.Grow(v.slots[:0], entries)
	if v.pool.Reset(leaf.Width); v.pooled() {
		v.pool.Data = slices.Grow(v.pool.Data, bytes)
	}
}

func (v *Vector) pooled() bool {
	return v.leaf.Type == format.ByteArray || v.leaf.Type == format.FixedLenByteArray
}

// Rows counts the rows.
func (v *Vector) Rows() int {
	if v.leaf.MaxRep > 0 {
		return len(v.starts)
	}
	return len(v.def)
}

// Size is the memory that the contents take.
func (v *Vector) Size() int { return SlotBytes*len(v.slots) + len(v.pool.Data) + 4*len(v.pool.ends) }

// IsNull, Bits and Bytes describe a row of a column that is not repeated.
func (v *Vector) IsNull(row int) bool { return v.def[row] != v.leaf.MaxDef }

// Bits are those of a number or a boolean. Four bytes are widened as a signed integer is.
func (v *Vector) Bits(row int) uint64 { return v.slots[row] }

// Bytes are those of a byte array.
func (v *Vector) Bytes(row int) []byte { return v.pool.At(int(v.slots[row])) }

// Append adds a page's entries.
func (v *Vector) Append(page *Page) {
	slots := v.extend(page.Rep, page.Def)
	switch data := page.Values.Data; {
	case len(slots) == 0:
	case v.pooled():
		v.appendPooled(slots, page)
	case v.leaf.Width == 8:
		widen(slots, unsafecast.Slice[int64](data), page)
	case v.leaf.Width == 4:
		widen(slots, unsafecast.Slice[int32](data), page)
	default:
		widen(slots, data, page)
	}
	v.spread(len(page.Def), len(slots))
}

// extend adds entries, and returns the slots for their values, which spread must then move to their places.
func (v *Vector) extend(rep, def []byte) []uint64 {
	at := len(v.def)
	for i, level := range rep {
		if level == 0 {
			v.starts = append(v.starts, int32(at+i))
		}
	}
	v.rep, v.def, v.slots = append(v.rep, rep...), append(v.def, def...), resize(v.slots, at+len(def))
	return v.slots[at : at+count(def, v.leaf.MaxDef)]
}

func (v *Vector) spread(entries, values int) {
	v.nulls += entries - values
	def, slots := v.def[len(v.def)-entries:], v.slots[len(v.slots)-entries:]
	for i := entries - 1; i >= values; i-- {
		if def[i] == v.leaf.MaxDef {
			values--
			slots[i] = slots[values]
		}
	}
}

func widen[T int64 | int32 | byte](slots []uint64, values []T, page *Page) {
	if page.Dictionary != 0 {
		for i, index := range page.Indices[:len(slots)] {
			slots[i] = uint64(values[index])
		}
		return
	}
	for i, value := range values[:len(slots)] {
		slots[i] = uint64(value)
	}
}

func (v *Vector) appendPooled(slots []uint64, page *Page) {
	if page.Dictionary == 0 {
		first := v.pool.Len()
		v.pool.addRange(page.Values, 0, len(slots))
		for i := range slots {
			slots[i] = uint64(first + i)
		}
		return
	}
	if v.mapped != page.Dictionary {
		v.mapped, v.remap = page.Dictionary, Fill(v.remap, page.Values.Len(), -1)
	}
	for i, index := range page.Indices[:len(slots)] {
		if v.remap[index] < 0 {
			v.remap[index] = int32(v.pool.Len())
			v.pool.Add(page.Values.At(int(index)))
		}
		slots[i] = uint64(v.remap[index])
	}
}

// span is the entries of a row of a repeated column.
func (v *Vector) span(row int32) (lo, hi int32) {
	if int(row)+1 < len(v.starts) {
		return v.starts[row], v.starts[row+1]
	}
	return v.starts[row], int32(len(v.def))
}

// AddSizes adds to each row's size what its byte arrays and its entries after the first would take in a Vector of its own.
func (v *Vector) AddSizes(sizes []int64) {
	varies := v.leaf.Type == format.ByteArray || v.leaf.Width > 8
	if !varies && v.leaf.MaxRep == 0 {
		return
	}
	row := -1
	for i, def := range v.def {
		if v.leaf.MaxRep == 0 || v.rep[i] == 0 {
			row++
		} else {
			sizes[row] += SlotBytes
		}
		if varies && def == v.leaf.MaxDef {
			at := int(v.slots[i])
			sizes[row] += int64(v.pool.offset(at+1) - v.pool.offset(at))
		}
	}
}

func (v *Vector) pick(rows []int32) {
	p, entries := &v.picked, rows
	if p.rep = p.rep[:0]; v.leaf.MaxRep > 0 {
		p.entries = p.entries[:0]
		for _, row := range rows {
			lo, hi := v.span(row)
			for p.rep = append(p.rep, v.rep[lo:hi]...); lo < hi; lo++ {
				p.entries = append(p.entries, lo)
			}
		}
		entries = p.entries
	}
	p.def, p.slots = Fill(p.def, len(entries), v.leaf.MaxDef), resize(p.slots[:0], len(entries))
	from, to := v.slots, p.slots
	if v.nulls == 0 {
		for i, entry := range entries {
			to[i] = from[entry]
		}
		return
	}
	n := 0
	for i, entry := range entries {
		if to[n], p.def[i] = from[entry], v.def[entry]; p.def[i] == v.leaf.MaxDef {
			n++
		}
	}
	p.slots = to[:n]
}

// Take returns some rows as a page, which is valid until the next call.
func (v *Vector) Take(rows []int32) *Page {
	v.pick(rows)
	slots := v.picked.slots
	v.page = Page{Rep: v.picked.rep, Def: v.picked.def, Values: &v.values}
	v.values.Reset(v.leaf.Width)
	switch {
	case !v.pooled():
		v.values.Data = appendNarrowed(v.values.Data, slots, 0, v.leaf.Width)
	case len(v.def) >= 2*v.pool.Len():
		v.used = resize(v.used[:0], len(slots))
		narrow(v.used, slots, 0)
		v.page.Values, v.page.Indices, v.page.Dictionary, v.page.Repetitive = &v.pool, v.used, v.identity, true
	default:
		v.takePlain(slots)
	}
	return &v.page
}

func (v *Vector) takePlain(slots []uint64) {
	data, ends := v.values.Data, v.values.ends
	for _, slot := range slots {
		data = append(data, v.pool.Data[v.pool.offset(int(slot)):v.pool.offset(int(slot)+1)]...)
		ends = append(ends, uint32(len(data)))
	}
	v.values.Data, v.values.ends = data, ends
}

func narrow[T uint64 | int32 | uint32 | uint16 | byte](to []T, slots []uint64, base uint64) {
	to = to[:len(slots)]
	for i, slot := range slots {
		to[i] = T(slot - base)
	}
}

// appendNarrowed appends so many of the low bytes of each slot, less a base.
func appendNarrowed(dst []byte, slots []uint64, base uint64, width int) []byte {
	at := len(dst)
	dst = resize(dst, at+width*len(slots))
	switch to := dst[at:]; width {
	case 8:
		narrow(unsafecast.Slice[uint64](to), slots, base)
	case 4:
		narrow(unsafecast.Slice[uint32](to), slots, base)
	case 2:
		narrow(unsafecast.Slice[uint16](to), slots, base)
	case 1:
		narrow(to, slots, base)
	}
	return dst
}
