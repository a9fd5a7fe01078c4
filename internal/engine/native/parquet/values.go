package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/format"
)

// Leaf is the shape of a column.
type Leaf struct {
	Type format.Type
	// Width is the size of a value in memory: 1 for a boolean, 0 for a byte array.
	Width          int
	MaxDef, MaxRep byte
	// Signed marks a byte array that holds a big-endian integer, and sorts as one.
	Signed bool
}

// Values are non-null values in Parquet's plain encoding, except that a boolean takes a whole byte.
type Values struct {
	Width int
	Data  []byte
	// ends holds where each byte array ends. Its four bytes of length come before it.
	ends []uint32
}

// Reset empties v for values of the given width, and keeps its memory.
func (v *Values) Reset(width int) { v.Width, v.Data, v.ends = width, v.Data[:0], v.ends[:0] }

// Len counts the values.
func (v *Values) Len() int {
	if v.Width > 0 {
		return len(v.Data) / v.Width
	}
	return len(v.ends)
}

func (v *Values) offset(i int) int {
	if v.Width > 0 || i == 0 {
		return i * v.Width
	}
	return int(v.ends[i-1])
}

// At is a value, without any length in front.
func (v *Values) At(i int) []byte {
	if v.Width > 0 {
		return v.Data[i*v.Width : (i+1)*v.Width]
	}
	return v.Data[v.offset(i)+4 : v.ends[i]]
}

// holds reports whether one of some floating-point values has these very bytes.
func (v *Values) holds(value []byte) bool {
	if v.Width == 4 {
		return slices.Contains(unsafecast.Slice[uint32](v.Data), binary.LittleEndian.Uint32(value))
	}
	return slices.Contains(unsafecast.Slice[uint64](v.Data), binary.LittleEndian.Uint64(value))
}

// Add appends a value.
func (v *Values) Add(value []byte) {
	if v.Width > 0 {
		v.Data = append(v.Data, value...)
		return
	}
	v.Data = append(binary.LittleEndian.AppendUint32(v.Data, uint32(len(value))), value...)
	v.ends = append(v.ends, uint32(len(v.Data)))
}

func (v *Values) addRange(from *Values, lo, hi int) {
	start := from.offset(lo)
	if v.Width == 0 {
		shift := uint32(len(v.Data) - start)
		for _, end := range from.ends[lo:hi] {
			v.ends = append(v.ends, end+shift)
		}
	}
	v.Data = append(v.Data, from.Data[start:from.offset(hi)]...)
}

func (v *Values) gather(from *Values, indices []int32) {
	at := len(v.Data)
	switch v.Width {
	case 4:
		v.Data = resize(v.Data, at+4*len(indices))
		for i, index := range indices {
			*(*[4]byte)(v.Data[at+4*i:]) = [4]byte(from.Data[4*int(index):])
		}
	case 8:
		v.Data = resize(v.Data, at+8*len(indices))
		for i, index := range indices {
			*(*[8]byte)(v.Data[at+8*i:]) = [8]byte(from.Data[8*int(index):])
		}
	default:
		for _, index := range indices {
			v.Add(from.At(int(index)))
		}
	}
}

// Page is a run of a column's entries. An entry has levels, and a value if it is defined to the leaf.
type Page struct {
	// Rep is empty unless the column is repeated. Def has a level for every entry, even in a required column.
	Rep, Def []byte
	// Values are the page's own or, if Dictionary is not 0, those that Indices point into.
	Values  *Values
	Indices []int32
	// Dictionary is the same in pages whose Values are the same dictionary.
	Dictionary uint64
	// Repetitive is set if the page's chunk has at least twice as many entries as its dictionary has values.
	Repetitive bool
	// Stored is set on a page that could be written as it was read. Whoever changes the page must clear it.
	Stored Stored
}

// Stored is the compressed body of a version 1 page of plain values, in a column that is not repeated.
type Stored struct {
	Body    []byte
	Codec   format.CompressionCodec
	RawSize int
}

// Value is the page's i-th value.
func (p *Page) Value(i int) []byte {
	if p.Dictionary != 0 {
		i = int(p.Indices[i])
	}
	return p.Values.At(i)
}

// resize keeps the contents of s. What it adds is not cleared.
func resize[T any](s []T, n int) []T { return slices.Grow(s, max(0, n-len(s)))[:n] }

// Fill returns n copies of a value, in the memory of s if they fit.
func Fill[T any](s []T, n int, value T) []T {
	s = resize(s[:0], n)
	if n > 0 {
		s[0] = value
	}
	for done := 1; done < n; done *= 2 {
		copy(s[done:], s[:done])
	}
	return s
}
