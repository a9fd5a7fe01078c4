package native

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/outcome"
)

// converter appends a stored value to dst in the table's type, and reports whether that type can hold it exactly.
type converter func(dst, value []byte) ([]byte, bool)

var le = binary.LittleEndian

// unconvertible fails on the first value, so a column that holds only nulls may be of any type.
func unconvertible([]byte, []byte) ([]byte, bool) { return nil, false }

func conversionError(b *binding) error {
	return outcome.Unsupported(outcome.CodeUnsupportedType, "column %s is stored as %s, and holds a value that the native engine cannot convert to the table's %s",
		b.target.fullName, b.leaf.Type, b.target.Type)
}

// converterFor is nil if the stored values are right as they are.
func converterFor(e *parquet.Element, from parquet.Leaf, target *field) converter {
	to := target.leaf
	same := from.Type == to.Type && from.Width == to.Width
	scale, isDecimal := scaleOf(e)
	switch t := target.Type.(type) {
	case iceberg.DecimalType:
		if scale != t.Scale() || from.Floating() || from.Type == format.Boolean || from.Type == format.Int96 {
			return unconvertible
		}
		if same && isDecimal {
			return nil
		}
		return func(dst, value []byte) ([]byte, bool) { return appendDecimal(dst, bigEndian(from, value), to) }
	case iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		return timeConverter(e, from, time.Microsecond)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return timeConverter(e, from, time.Nanosecond)
	}
	unsigned := isUnsigned(e)
	switch {
	case isDecimal && scale != 0:
		return unconvertible
	case same && !unsigned:
		return nil
	case isInteger(from) && isInteger(to):
		return func(dst, value []byte) ([]byte, bool) {
			n := integer(value)
			dst, fits := appendInteger(dst, n, to.Width)
			return dst, fits && (!unsigned || n >= 0)
		}
	case from.Type == format.Float && to.Type == format.Double:
		return func(dst, value []byte) ([]byte, bool) {
			return le.AppendUint64(dst, math.Float64bits(float64(math.Float32frombits(le.Uint32(value))))), true
		}
	case isBytes(from) && isBytes(to):
		return func(dst, value []byte) ([]byte, bool) {
			return append(dst, value...), to.Width == 0 || to.Width == len(value)
		}
	}
	return unconvertible
}

// julianEpoch is the Julian day of 1 January 1970.
const julianEpoch = 2440588

func timeConverter(e *parquet.Element, from parquet.Leaf, to time.Duration) converter {
	if from.Type == format.Int96 {
		perDay := int64(24 * time.Hour / to)
		return func(dst, value []byte) ([]byte, bool) {
			days, nanos := integer(value[8:])-julianEpoch, integer(value[:8])
			return le.AppendUint64(dst, uint64(days*perDay+nanos/int64(to))), max(days, -days) < math.MaxInt64/perDay && nanos%int64(to) == 0
		}
	}
	unit := unitOf(e)
	switch {
	case from.Type == format.Int64 && (unit == to || unit == 0):
		return nil
	case !isInteger(from) || unit == 0:
		return unconvertible
	case unit < to:
		by := int64(to / unit)
		return func(dst, value []byte) ([]byte, bool) {
			n := integer(value)
			return le.AppendUint64(dst, uint64(n/by)), n%by == 0
		}
	}
	by := int64(unit / to)
	return func(dst, value []byte) ([]byte, bool) {
		n := integer(value)
		return le.AppendUint64(dst, uint64(n*by)), n*by/by == n
	}
}

// unitOf is 0 for a column that is not marked as a date or a time.
func unitOf(e *parquet.Element) time.Duration {
	var unit format.TimeUnit
	switch t := e.Logical.Value.(type) {
	case *format.TimestampType:
		unit = t.Unit
	case *format.TimeType:
		unit = t.Unit
	case *format.DateType:
		return 24 * time.Hour
	}
	if unit.Value != nil {
		return unit.Value.Duration()
	}
	switch e.Converted.V {
	case deprecated.TimestampMillis, deprecated.TimeMillis:
		return time.Millisecond
	case deprecated.TimestampMicros, deprecated.TimeMicros:
		return time.Microsecond
	case deprecated.Date:
		return 24 * time.Hour
	}
	return 0
}

func scaleOf(e *parquet.Element) (scale int, isDecimal bool) {
	if t, ok := e.Logical.Value.(*format.DecimalType); ok {
		return int(t.Scale), true
	}
	if e.Converted.V == deprecated.Decimal {
		return int(e.Scale.V), true
	}
	return 0, false
}

// precisionOf is for a column that is marked as a decimal.
func precisionOf(e *parquet.Element) int {
	if t, ok := e.Logical.Value.(*format.DecimalType); ok {
		return int(t.Precision)
	}
	return int(e.Precision.V)
}

func isUnsigned(e *parquet.Element) bool {
	if t, ok := e.Logical.Value.(*format.IntType); ok {
		return !t.IsSigned
	}
	return e.Converted.V >= deprecated.Uint8 && e.Converted.V <= deprecated.Uint64
}

func isInteger(l parquet.Leaf) bool { return l.Type == format.Int32 || l.Type == format.Int64 }

func isBytes(l parquet.Leaf) bool {
	return l.Type == format.ByteArray || l.Type == format.FixedLenByteArray
}

func integer(value []byte) int64 {
	if len(value) == 4 {
		return int64(int32(le.Uint32(value)))
	}
	return int64(le.Uint64(value))
}

func appendInteger(dst []byte, n int64, width int) ([]byte, bool) {
	if width == 4 {
		return le.AppendUint32(dst, uint32(n)), n == int64(int32(n))
	}
	return le.AppendUint64(dst, uint64(n)), true
}

// bigEndian is a decimal's unscaled value in the fewest bytes of two's complement.
func bigEndian(leaf parquet.Leaf, value []byte) []byte {
	if isInteger(leaf) {
		value = binary.BigEndian.AppendUint64(nil, uint64(integer(value)))
	}
	for len(value) > 1 && value[0] == byte(int8(value[1])>>7) {
		value = value[1:]
	}
	return value
}

func appendDecimal(dst, unscaled []byte, to parquet.Leaf) ([]byte, bool) {
	if len(unscaled) == 0 || len(unscaled) > to.Width {
		return nil, false
	}
	start := len(dst)
	for range to.Width - len(unscaled) {
		dst = append(dst, byte(int8(unscaled[0])>>7))
	}
	dst = append(dst, unscaled...)
	if isInteger(to) {
		slices.Reverse(dst[start:])
	}
	return dst, true
}
