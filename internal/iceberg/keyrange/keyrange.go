// Package keyrange says from a file's metrics which values of a sort key it may hold, and how well such ranges prune.
package keyrange

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/manifest"
)

// Range has two keys, and all that lie between them. Keys compare as strings do.
type Range struct{ Lo, Hi string }

// The first byte of a key.
const (
	null  = "\x00"
	value = "\x01"
	above = "\x02"
)

var (
	// Any is the range of a file that has no bounds.
	Any = Range{value, above}
	// None is the range of a file that has only nulls and NaNs, which bounds leave out.
	None = Range{null, null}
)

// Hull is the least range that holds the values of both.
func (r Range) Hull(other Range) Range {
	if r == None {
		return other
	} else if other == None {
		return r
	}
	return Range{min(r.Lo, other.Lo), max(r.Hi, other.Hi)}
}

// Field is a column under a transform.
type Field struct {
	ID        int
	Type      iceberg.Type
	Transform iceberg.Transform
}

// Floating reports whether the field's keys are those of floats.
func (f Field) Floating() bool {
	return f.Type.Equals(iceberg.PrimitiveTypes.Float32) || f.Type.Equals(iceberg.PrimitiveTypes.Float64)
}

// Apply transforms a value of the column. A null is nil.
func (f Field) Apply(v iceberg.Literal) iceberg.Literal {
	if v == nil {
		return nil
	}
	if out := f.Transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: v}); out.Valid {
		return out.Val
	}
	return nil
}

// In returns the range of each field in a file.
func In(file *manifest.File, fields []Field) []Range {
	stats := file.Metrics.DecodeOnly(func(id int) bool { return slices.ContainsFunc(fields, func(f Field) bool { return f.ID == id }) })
	ranges := make([]Range, len(fields))
	for i, f := range fields {
		ranges[i] = f.in(stats, file.Records)
	}
	return ranges
}

func (f Field) in(stats manifest.Stats, rows int64) Range {
	if stats.NullCounts[f.ID]+stats.NaNCounts[f.ID] == rows && stats.Lower[f.ID] == nil {
		return None
	}
	r := Any
	if !f.Transform.PreservesOrder() {
		return r
	}
	if lo := f.Apply(Bound(f.Type, stats.Lower[f.ID])); lo != nil {
		r.Lo = string(Append(nil, lo))
	}
	if hi := f.Apply(Bound(f.Type, stats.Upper[f.ID])); hi != nil {
		r.Hi = string(Append(nil, hi))
	}
	if r.Lo > r.Hi {
		// Iceberg's Java library compares UUIDs as signed numbers.
		return Any
	}
	return r
}

// Bound reads a lower or upper bound, which may have been written before the column was widened. It is nil if there is none.
func Bound(t iceberg.Type, data []byte) iceberg.Literal {
	switch {
	case data == nil:
		return nil
	case len(data) == 4 && t.Equals(iceberg.PrimitiveTypes.Int64):
		return iceberg.Int64Literal(int32(binary.LittleEndian.Uint32(data)))
	case len(data) == 4 && t.Equals(iceberg.PrimitiveTypes.Float64):
		return iceberg.Float64Literal(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	literal, err := iceberg.LiteralFromBytes(t, data)
	if err != nil {
		return nil
	}
	return literal
}

// Append appends a value's key. Keys of one type are in ascending order, with null first, and none is the start of another.
func Append(dst []byte, v iceberg.Literal) []byte {
	if v == nil {
		return append(dst, null...)
	}
	dst = append(dst, value...)
	switch v := v.(type) {
	case iceberg.BoolLiteral:
		if v {
			return append(dst, 1)
		}
		return append(dst, 0)
	case iceberg.Int32Literal:
		return AppendInt(dst, int64(v))
	case iceberg.Int64Literal:
		return AppendInt(dst, int64(v))
	case iceberg.DateLiteral:
		return AppendInt(dst, int64(v))
	case iceberg.TimeLiteral:
		return AppendInt(dst, int64(v))
	case iceberg.TimestampLiteral:
		return AppendInt(dst, int64(v))
	case iceberg.TimestampNsLiteral:
		return AppendInt(dst, int64(v))
	case iceberg.Float32Literal:
		return AppendFloat(dst, float64(v))
	case iceberg.Float64Literal:
		return AppendFloat(dst, float64(v))
	case iceberg.DecimalLiteral:
		return binary.BigEndian.AppendUint64(AppendInt(dst, v.Val.HighBits()), v.Val.LowBits())
	case iceberg.StringLiteral:
		return AppendBytes(dst, []byte(v))
	case iceberg.BinaryLiteral:
		return AppendBytes(dst, v)
	case iceberg.FixedLiteral:
		return append(dst, v...)
	case iceberg.UUIDLiteral:
		return append(dst, v[:]...)
	}
	return dst
}

// OfNumber is the key of an unsigned number.
func OfNumber(n uint64) string { return string(binary.BigEndian.AppendUint64([]byte(value), n)) }

const signBit = 1 << 63

// AppendInt appends eight bytes that are in the order of the numbers.
func AppendInt(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^signBit)
}

// AppendFloat does so in Java's order: -0.0 is before 0.0, and all NaNs are one value after infinity.
func AppendFloat(dst []byte, x float64) []byte {
	bits := math.Float64bits(x)
	switch {
	case math.IsNaN(x):
		bits = math.MaxUint64
	case bits&signBit != 0:
		bits = ^bits
	default:
		bits |= signBit
	}
	return binary.BigEndian.AppendUint64(dst, bits)
}

func floatOf(key string) float64 {
	bits := binary.BigEndian.Uint64([]byte(key[len(value):]))
	if bits&signBit == 0 {
		return math.Float64frombits(^bits)
	}
	return math.Float64frombits(bits &^ signBit)
}

// AppendBytes appends bytes and a 0 that ends them. A 0 or a 1 among them is written as two bytes.
func AppendBytes(dst, data []byte) []byte {
	from := 0
	for i, b := range data {
		if b <= 1 {
			dst, from = append(append(dst, data[from:i]...), 1, b+1), i+1
		}
	}
	return append(append(dst, data[from:]...), 0)
}
