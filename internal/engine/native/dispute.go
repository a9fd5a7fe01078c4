package native

import (
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/outcome"
)

// A file that was imported may store a column in another type than the table's. Each engine makes the best of that
// in its own way, and a rewrite would settle it for all of them. The rules here are about Iceberg 1.10 on Spark 3.5,
// with and without vectorized reads, and PyIceberg. An engine that fails on a file has no result to change.

// disagreement refuses a file that engines read differently. The caller puts the file's path in front.
func disagreement(why string, args ...any) error {
	return outcome.Refuse(outcome.CodeEnginesDisagree, "%s. Rewrite the file with an engine that reads it as you intend", fmt.Sprintf(why, args...))
}

// A dispute picks out the values of a stored column that engines read differently.
type dispute struct {
	// covers may overwrite scratch, which has room for a converted time.
	covers func(value, scratch []byte) bool
	// why completes the sentence "column c holds ...".
	why string
}

// check refuses the values if the dispute covers any of them.
func (d *dispute) check(target *field, values *parquet.Values) error {
	scratch := make([]byte, 0, 8)
	for i := range values.Len() {
		if d.covers(values.At(i), scratch) {
			return disagreement("column %s holds %s", target.fullName, d.why)
		}
	}
	return nil
}

// disputeFor is nil if engines agree on every value that the stored column could hold.
func disputeFor(b *binding) *dispute {
	e, from := b.element, b.leaf
	if isUnsigned(e) && isInteger(from) {
		return &dispute{func(value, _ []byte) bool { return integer(value) < 0 }, "an unsigned integer that is too large for a signed one, which some engines read as negative"}
	}
	switch t := b.target.Type.(type) {
	case iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return timeDispute(b)
	case iceberg.DecimalType:
		return decimalDispute(e, from, t)
	case iceberg.Int64Type:
		if isMillisTimestamp(e) {
			return &dispute{isNotZero, "millisecond timestamps where the table has a long, which Spark multiplies by 1,000 unless its reads are vectorized"}
		}
	case iceberg.StringType:
		if from.Type == format.FixedLenByteArray {
			return &dispute{isUUIDSized, "UUIDs or other 16-byte values where the table has a string, which Spark shows as a UUID's text and other engines do not"}
		}
	case iceberg.UUIDType:
		if isText(e) {
			return &dispute{isUUIDSized, "strings of 16 bytes where the table has a uuid, which Spark shows as they are and not as UUIDs"}
		}
	}
	return nil
}

func timeDispute(b *binding) *dispute {
	int96, unit := b.leaf.Type == format.Int96, unitOf(b.element)
	if b.convert == nil || !int96 && (unit == 0 || !isInteger(b.leaf)) {
		return nil
	}
	convert := b.convert
	micros := b.target.Type.Equals(iceberg.PrimitiveTypes.Timestamp) || b.target.Type.Equals(iceberg.PrimitiveTypes.TimestampTz)
	switch {
	case micros && unit == time.Nanosecond:
		return &dispute{isNotZero, "nanosecond timestamps where the table has microseconds, which PyIceberg converts and Spark reads as dates 1,000 times as far from 1970"}
	case micros && int96:
		return &dispute{func(value, scratch []byte) bool {
			converted, exact := convert(scratch, value)
			return !exact || integer(converted) > math.MaxInt64/1000 || integer(converted) < math.MinInt64/1000
		}, "an INT96 timestamp that has nanoseconds or lies outside the years 1677 to 2262, which PyIceberg does not read as Spark does"}
	}
	return &dispute{func(value, scratch []byte) bool {
		_, exact := convert(scratch, value)
		return !exact
	}, "a time that is too precise or too far from 1970 for the table's type, which engines make fit in different ways"}
}

func decimalDispute(e *parquet.Element, from parquet.Leaf, to iceberg.DecimalType) *dispute {
	scale, isDecimal := scaleOf(e)
	switch {
	case isDecimal && scale != to.Scale():
		return &dispute{func(_, _ []byte) bool { return true },
			fmt.Sprintf("decimals of scale %d where the table has %s, which some engines rescale and others read with the point in another place", scale, to)}
	case isDecimal && precisionOf(e) <= to.Precision(), scale != to.Scale(), !isInteger(from) && !isBytes(from):
		return nil
	}
	limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(to.Precision())), nil)
	return &dispute{func(value, _ []byte) bool {
		unscaled := bigEndian(from, value)
		n := new(big.Int).SetBytes(unscaled)
		if len(unscaled) > 0 && int8(unscaled[0]) < 0 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		return n.CmpAbs(limit) >= 0
	}, fmt.Sprintf("a value with too many digits for the table's %s, which some engines read and others fail on", to)}
}

func isNotZero(value, _ []byte) bool { return integer(value) != 0 }

func isUUIDSized(value, _ []byte) bool { return len(value) == 16 }

func isMillisTimestamp(e *parquet.Element) bool {
	return e.Type.V == format.Int64 && unitOf(e) == time.Millisecond
}

func isText(e *parquet.Element) bool {
	switch e.Logical.Value.(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return true
	}
	converted, annotated := e.Converted.Get()
	return annotated && (converted == deprecated.UTF8 || converted == deprecated.Enum || converted == deprecated.Json)
}
