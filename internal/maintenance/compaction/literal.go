package compaction

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"icetender/internal/maintenance/compaction/filter"
)

// literalOf reads what a user typed as a value of a column's type.
func literalOf(typed filter.Literal, t iceberg.Type) (iceberg.Literal, bool) {
	switch t := t.(type) {
	case iceberg.Int32Type:
		n, ok := scaled(typed.Text, 0)
		return iceberg.Int32Literal(n.Int64()), ok && n.IsInt64() && n.Int64() == int64(int32(n.Int64()))
	case iceberg.Int64Type:
		n, ok := scaled(typed.Text, 0)
		return iceberg.Int64Literal(n.Int64()), ok && n.IsInt64()
	case iceberg.DecimalType:
		n, ok := scaled(typed.Text, t.Scale())
		if !ok || n.BitLen() > 126 {
			return nil, false
		}
		return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(n), Scale: t.Scale()}, true
	case iceberg.DateType:
		at, ok := instant(typed.Text)
		return iceberg.DateLiteral(at.Unix() / 86400), ok && at.Unix()%86400 == 0
	case iceberg.TimestampType, iceberg.TimestampTzType:
		at, ok := instant(typed.Text)
		return iceberg.TimestampLiteral(at.UnixMicro()), ok
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		at, ok := instant(typed.Text)
		return iceberg.TimestampNsLiteral(at.UnixNano()), ok && time.Unix(0, at.UnixNano()).Equal(at)
	case iceberg.BinaryType:
		return iceberg.BinaryLiteral(typed.Text), true
	case iceberg.PrimitiveType:
		literal, err := iceberg.StringLiteral(typed.Text).To(t)
		return literal, err == nil
	}
	return nil, false
}

// scaled is a number times 10^scale, if that is whole.
func scaled(text string, scale int) (*big.Int, bool) {
	// A float is parsed first, since a huge exponent would make a huge fraction.
	if f, err := strconv.ParseFloat(text, 64); err != nil || math.Abs(f) > 1e40 {
		return new(big.Int), false
	}
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		return new(big.Int), false
	}
	r.Mul(r, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)))
	return r.Num(), r.IsInt()
}

// instant takes a time with no offset as UTC.
func instant(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// inclusive turns a strict comparison of whole numbers into one that is not, so that "before midnight"
// does not reach into the next day's partition.
func inclusive(op filter.Op, value iceberg.Literal) (filter.Op, iceberg.Literal) {
	v := reflect.ValueOf(value)
	if !v.CanInt() || op != filter.Lt && op != filter.Gt {
		return op, value
	}
	loose, step := filter.Le, int64(-1)
	if op == filter.Gt {
		loose, step = filter.Ge, 1
	}
	next := reflect.New(v.Type()).Elem()
	if next.SetInt(v.Int() + step); cmp.Compare(next.Int(), v.Int()) != int(step) {
		return op, value
	}
	return loose, next.Interface().(iceberg.Literal)
}

// compare orders two literals, if both are there and have an order that all engines share.
func compare(a, b iceberg.Literal) (order int, ok bool) {
	if x, ok := a.(iceberg.DecimalLiteral); ok {
		y, ok := b.(iceberg.DecimalLiteral)
		return x.Val.Cmp(y.Val), ok && x.Scale == y.Scale
	}
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	switch {
	case a == nil || b == nil:
		return 0, false
	case x.CanInt() && y.CanInt():
		return cmp.Compare(x.Int(), y.Int()), true
	case x.CanFloat() && y.CanFloat():
		return cmp.Compare(x.Float(), y.Float()), !math.IsNaN(x.Float()) && !math.IsNaN(y.Float())
	case x.Type() != y.Type():
		return 0, false
	}
	p, errA := a.MarshalBinary()
	q, errB := b.MarshalBinary()
	return bytes.Compare(p, q), errA == nil && errB == nil
}
