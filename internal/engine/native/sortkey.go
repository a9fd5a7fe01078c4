package native

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/keyrange"
	"icetender/internal/outcome"
)

// keyField spells one field of a sort order or a partition spec in bytes that compare as the rows are to be ordered.
type keyField struct {
	keyrange.Field
	// column is its place among the layout's leaves, or -1 for one of the type unknown, which is always null.
	column                          int
	leaf                            parquet.Leaf
	identity, descending, nullsLast bool
}

func (l *layout) keyField(id int, transform iceberg.Transform) (keyField, error) {
	f := keyField{Field: keyrange.Field{ID: id, Transform: transform}, identity: transform.Equals(iceberg.IdentityTransform{})}
	if _, unknown := transform.(iceberg.UnknownTransform); unknown {
		return f, outcome.Unsupported(outcome.CodeUnsupportedType, "the native engine does not know the transform %s", transform)
	}
	if f.column = slices.IndexFunc(l.leaves, func(leaf *field) bool { return leaf.ID == id }); f.column < 0 {
		return f, nil
	}
	source := l.leaves[f.column]
	if f.Type, f.leaf = source.Type, source.leaf; source.rep > 0 || !transform.CanTransform(source.Type) {
		return f, outcome.Refuse(outcome.CodeBadSortOrder, "rows cannot be arranged by %s(%s)", transform, source.fullName)
	}
	return f, nil
}

func (l *layout) keyFields(order []engine.SortField) (fields []keyField, err error) {
	for _, field := range order {
		transform, err := iceberg.ParseTransform(field.Transform)
		if err != nil {
			return nil, err
		}
		f, err := l.keyField(field.SourceID, transform)
		if err != nil {
			return nil, err
		}
		f.descending, f.nullsLast = field.Direction == table.SortDESC, field.NullOrder == table.NullsLast
		fields = append(fields, f)
	}
	return fields, nil
}

// of is the field's column among a batch's, or nil.
func (f *keyField) of(columns []*parquet.Vector) *parquet.Vector {
	if f.column < 0 {
		return nil
	}
	return columns[f.column]
}

// literal is a row's value under the transform, or nil for a null.
func (f *keyField) literal(v *parquet.Vector, row int) (iceberg.Literal, error) {
	if v == nil || v.IsNull(row) {
		return nil, nil
	}
	var plain []byte
	if isBytes(f.leaf) {
		plain = v.Bytes(row)
	} else {
		plain = le.AppendUint64(nil, v.Bits(row))[:f.leaf.Width]
	}
	switch f.Type.(type) {
	case iceberg.DecimalType:
		plain = bigEndian(f.leaf, plain)
	case iceberg.StringType:
		// This keeps bytes that are not valid UTF-8.
		return f.Apply(iceberg.StringLiteral(plain)), nil
	}
	value, err := iceberg.LiteralFromBytes(f.Type, plain)
	if err != nil {
		return nil, fmt.Errorf("a value of the column with id %d cannot be read as %s: %w", f.ID, f.Type, err)
	}
	return f.Apply(value), nil
}

// The byte that starts a field's key.
const (
	nullFirst = iota
	notNull
	nullLast
)

// append appends a row's key. SQL engines take -0.0 and 0.0 for equal and go on to the next field, where Iceberg puts -0.0
// first. So if zeros is not nil, both get one key, and *zeros is set on meeting -0.0.
func (f *keyField) append(dst []byte, v *parquet.Vector, row int, zeros *bool) ([]byte, error) {
	start := len(dst)
	switch {
	case v == nil || v.IsNull(row):
		dst = append(dst, nullFirst)
	case !f.identity:
		value, err := f.literal(v, row)
		if err != nil {
			return nil, err
		}
		dst = keyrange.Append(dst, value)
	default:
		dst = f.appendValue(append(dst, notNull), v, row, zeros)
	}
	if dst[start] == nullFirst && f.nullsLast {
		dst[start] = nullLast
	}
	if f.descending {
		for i := start + 1; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst, nil
}

func (f *keyField) appendValue(dst []byte, v *parquet.Vector, row int, zeros *bool) []byte {
	switch bits := v.Bits(row); f.leaf.Type {
	case format.Boolean:
		return append(dst, byte(bits))
	case format.Int32:
		return binary.BigEndian.AppendUint32(dst, uint32(bits)^1<<31)
	case format.Int64:
		return keyrange.AppendInt(dst, int64(bits))
	case format.Float, format.Double:
		x := math.Float64frombits(bits)
		if f.leaf.Type == format.Float {
			x = float64(math.Float32frombits(uint32(bits)))
		}
		if zeros != nil && x == 0 && bits != 0 {
			x, *zeros = 0, true
		}
		return keyrange.AppendFloat(dst, x)
	case format.ByteArray:
		return keyrange.AppendBytes(dst, v.Bytes(row))
	}
	start := len(dst)
	if dst = append(dst, v.Bytes(row)...); f.leaf.Signed {
		dst[start] ^= 0x80
	}
	return dst
}
