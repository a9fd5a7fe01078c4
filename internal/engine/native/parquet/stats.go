package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Stats describe some of a column's entries. Min and Max leave out NaNs, and are nil if no value is left.
// As in Iceberg, -0.0 is less than 0.0.
type Stats struct {
	Entries, Nulls, NaNs int64
	Min, Max             []byte
}

// Merge adds other's entries to s.
func (s *Stats) Merge(leaf Leaf, other Stats) {
	s.Entries += other.Entries
	s.Nulls += other.Nulls
	s.NaNs += other.NaNs
	if other.Min != nil {
		s.widen(leaf, other.Min, other.Max)
	}
}

func (s *Stats) widen(leaf Leaf, lo, hi []byte) {
	if s.Min == nil || leaf.order(lo, s.Min) < 0 {
		s.Min = append([]byte{}, lo...)
	}
	if s.Max == nil || leaf.order(hi, s.Max) > 0 {
		s.Max = append([]byte{}, hi...)
	}
}

func (s *Stats) observe(leaf Leaf, v *Values) {
	var lo, hi, nans int
	switch leaf.Type {
	case format.Int32:
		lo, hi, nans = extremes(unsafecast.Slice[int32](v.Data))
	case format.Int64:
		lo, hi, nans = extremes(unsafecast.Slice[int64](v.Data))
	case format.Float:
		lo, hi, nans = extremes(unsafecast.Slice[float32](v.Data))
	case format.Double:
		lo, hi, nans = extremes(unsafecast.Slice[float64](v.Data))
	default:
		lo, hi = byteExtremes(leaf, v)
	}
	s.NaNs += int64(nans)
	if nans == v.Len() {
		return
	}
	s.widen(leaf, v.At(lo), v.At(hi))
	if leaf.isZero(s.Min) || leaf.isZero(s.Max) {
		// The search above treats 0.0 and -0.0 as equal, so it may have picked the wrong one.
		for _, sign := range []byte{0, 0x80} {
			if zero := leaf.zero(sign); v.holds(zero) {
				s.widen(leaf, zero, zero)
			}
		}
	}
}

func extremes[T cmp.Ordered](values []T) (lo, hi, nans int) {
	for nans < len(values) && isNaN(values[nans]) {
		nans++
	}
	if nans == len(values) {
		return 0, 0, nans
	}
	lo, hi = nans, nans
	least, most := values[lo], values[lo]
	for i := lo + 1; i < len(values); i++ {
		switch v := values[i]; {
		case v < least:
			least, lo = v, i
		case v > most:
			most, hi = v, i
		case isNaN(v):
			nans++
		}
	}
	return lo, hi, nans
}

func isNaN[T cmp.Ordered](v T) bool { return v != v } //nolint:staticcheck // only NaN differs from itself

func byteExtremes(leaf Leaf, v *Values) (lo, hi int) {
	n := v.Len()
	if n == 0 {
		return 0, 0
	}
	compare := bytes.Compare
	if leaf.Signed {
		compare = leaf.Compare
	}
	least, most := v.At(0), v.At(0)
	for i := 1; i < n; i++ {
		value := v.At(i)
		// Most values are settled by their first byte, without a call.
		if !leaf.Signed && len(value) > 0 && len(least) > 0 && value[0] > least[0] && value[0] < most[0] {
			continue
		}
		if compare(value, least) < 0 {
			least, lo = value, i
		} else if compare(value, most) > 0 {
			most, hi = value, i
		}
	}
	return lo, hi
}

// Floating reports whether the column can hold NaNs.
func (l Leaf) Floating() bool { return l.Type == format.Float || l.Type == format.Double }

func (l Leaf) float(value []byte) float64 {
	if l.Type == format.Float {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// IsNaN reports whether a value of this column is a NaN.
func (l Leaf) IsNaN(value []byte) bool { return l.Floating() && math.IsNaN(l.float(value)) }

func (l Leaf) isZero(value []byte) bool { return value != nil && l.Floating() && l.float(value) == 0 }

func (l Leaf) zero(sign byte) []byte { return append(make([]byte, l.Width-1, l.Width), sign) }

// parquetBounds has a lower bound of zero negative and an upper one positive, as Parquet asks.
func (s Stats) parquetBounds(leaf Leaf) (lo, hi []byte) {
	if lo, hi = s.Min, s.Max; leaf.isZero(lo) {
		lo = leaf.zero(0x80)
	}
	if leaf.isZero(hi) {
		hi = leaf.zero(0)
	}
	return lo, hi
}

// order is Compare, but with -0.0 before 0.0.
func (l Leaf) order(a, b []byte) int {
	if l.isZero(a) && l.isZero(b) {
		return cmp.Compare(b[l.Width-1], a[l.Width-1])
	}
	return l.Compare(a, b)
}

// Compare orders two values of this column.
func (l Leaf) Compare(a, b []byte) int {
	switch {
	case l.Type == format.Int32:
		return cmp.Compare(int32(binary.LittleEndian.Uint32(a)), int32(binary.LittleEndian.Uint32(b)))
	case l.Type == format.Int64:
		return cmp.Compare(int64(binary.LittleEndian.Uint64(a)), int64(binary.LittleEndian.Uint64(b)))
	case l.Floating():
		return cmp.Compare(l.float(a), l.float(b))
	case l.Signed && a[0] != b[0]:
		return cmp.Compare(int8(a[0]), int8(b[0]))
	}
	return bytes.Compare(a, b)
}

// Stats are what a footer says of a chunk, if that is complete. It says nothing of NaNs, or of the sign of a zero.
func (m *ChunkMeta) Stats(leaf Leaf) (Stats, bool) {
	s := m.Statistics
	stats := Stats{Entries: m.Entries, Nulls: s.Nulls.V}
	if !s.Nulls.Valid {
		return Stats{}, false
	}
	if stats.Nulls == stats.Entries {
		return stats, true
	}
	for _, bound := range [][]byte{s.Min, s.Max} {
		if bound == nil || leaf.Width > 0 && len(bound) != leaf.Width || leaf.IsNaN(bound) {
			return Stats{}, false
		}
	}
	stats.widen(leaf, s.Min, s.Max)
	return stats, true
}

// maxBound is the longest bound that a footer holds.
const maxBound = 4096

// statistics leaves out the bounds of a chunk with NaNs, because readers that sort NaN last would skip rows by them.
func (s Stats) statistics(leaf Leaf) Statistics {
	out := Statistics{Nulls: thrift.New(s.Nulls)}
	if s.Min != nil && s.NaNs == 0 && len(s.Min)+len(s.Max) <= maxBound {
		out.Min, out.Max = s.parquetBounds(leaf)
		out.MinExact, out.MaxExact = thrift.New(true), thrift.New(true)
	}
	return out
}

func count(levels []byte, level byte) int { return bytes.Count(levels, []byte{level}) }
