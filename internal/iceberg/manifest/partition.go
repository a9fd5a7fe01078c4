package manifest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// Partition is a tuple of partition values, packed so that equal tuples are equal strings, whichever
// engine wrote them and whether or not their columns have since been widened.
type Partition string

// The tags that start each value in a Partition.
const (
	tagNull = iota
	tagBool
	tagLong
	tagDouble
	tagBytes
	tagDecimal
)

// value is one of a Partition's values.
type value struct {
	tag    byte
	number int64
	real   float64
	bytes  []byte
}

func (v value) appendTo(b []byte) []byte {
	b = append(b, v.tag)
	switch v.tag {
	case tagBool, tagLong:
		return putLong(b, v.number)
	case tagDouble:
		if math.IsNaN(v.real) {
			v.real = math.NaN()
		}
		return putLong(b, int64(math.Float64bits(v.real)))
	case tagBytes:
		return putBytes(b, v.bytes)
	case tagDecimal:
		return putBytes(b, shortest(v.bytes))
	}
	return b
}

func (p Partition) values() (values []value) {
	for c := (cursor{data: []byte(p)}); c.at < len(c.data); {
		v := value{tag: c.take(1)[0]}
		switch v.tag {
		case tagBool, tagLong:
			v.number = c.long()
		case tagDouble:
			v.real = math.Float64frombits(uint64(c.long()))
		case tagBytes, tagDecimal:
			v.bytes = c.bytes()
		}
		values = append(values, v)
	}
	return values
}

// shortest drops the sign bytes that a two's complement number does not need.
func shortest(b []byte) []byte {
	for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}

func signed(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

// compare puts nulls first, and -0 before +0.
func (v value) compare(w value) int {
	if v.tag == tagDecimal && w.tag == tagDecimal {
		return signed(v.bytes).Cmp(signed(w.bytes))
	}
	return cmp.Or(cmp.Compare(v.tag, w.tag), cmp.Compare(v.number, w.number), cmp.Compare(v.real, w.real),
		cmp.Compare(math.Copysign(1, v.real), math.Copysign(1, w.real)), bytes.Compare(v.bytes, w.bytes))
}

// SortPartitions orders partitions of one spec by their values, field by field.
func SortPartitions(partitions []Partition) {
	unpacked := make(map[Partition][]value, len(partitions))
	for _, p := range partitions {
		unpacked[p] = p.values()
	}
	slices.SortFunc(partitions, func(a, b Partition) int { return slices.CompareFunc(unpacked[a], unpacked[b], value.compare) })
}

// NewPartition packs one literal for each field of a spec. A nil literal is a null.
// It panics on a type that cannot be a partition value.
func NewPartition(literals ...iceberg.Literal) Partition {
	var b []byte
	for _, literal := range literals {
		b = valueOf(literal).appendTo(b)
	}
	return Partition(b)
}

func valueOf(literal iceberg.Literal) value {
	long := func(n int64) value { return value{tag: tagLong, number: n} }
	switch l := literal.(type) {
	case nil:
		return value{}
	case iceberg.BoolLiteral:
		return value{tag: tagBool, number: int64(putBool(nil, bool(l))[0])}
	case iceberg.Int32Literal:
		return long(int64(l))
	case iceberg.Int64Literal:
		return long(int64(l))
	case iceberg.DateLiteral:
		return long(int64(l))
	case iceberg.TimeLiteral:
		return long(int64(l))
	case iceberg.TimestampLiteral:
		return long(int64(l))
	case iceberg.TimestampNsLiteral:
		return long(int64(l))
	case iceberg.Float32Literal:
		return value{tag: tagDouble, real: float64(l)}
	case iceberg.Float64Literal:
		return value{tag: tagDouble, real: float64(l)}
	case iceberg.StringLiteral:
		return value{tag: tagBytes, bytes: []byte(l)}
	case iceberg.BinaryLiteral:
		return value{tag: tagBytes, bytes: l}
	case iceberg.FixedLiteral:
		return value{tag: tagBytes, bytes: l}
	case iceberg.UUIDLiteral:
		return value{tag: tagBytes, bytes: l[:]}
	case iceberg.DecimalLiteral:
		high := binary.BigEndian.AppendUint64(nil, uint64(l.Val.HighBits()))
		return value{tag: tagDecimal, bytes: binary.BigEndian.AppendUint64(high, l.Val.LowBits())}
	}
	panic(fmt.Sprintf("a %s cannot be a partition value", literal.Type()))
}

// partitionValue reads one field of a manifest's partition record. Its bytes are the cursor's.
func (c *cursor) partitionValue(n *node) value {
	if n = c.resolve(n); n == nil {
		return value{}
	}
	v := value{tag: tagBytes}
	switch n.kind {
	case avroBool:
		return valueOf(iceberg.BoolLiteral(c.boolean()))
	case avroLong:
		return value{tag: tagLong, number: c.long()}
	case avroFloat:
		if b := c.take(4); !c.bad {
			v = value{tag: tagDouble, real: float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))}
		}
	case avroDouble:
		if b := c.take(8); !c.bad {
			v = value{tag: tagDouble, real: math.Float64frombits(binary.LittleEndian.Uint64(b))}
		}
	case avroFixed:
		v.bytes = c.take(int64(n.size))
	case avroBytes:
		v.bytes = c.bytes()
	default:
		c.fail()
	}
	if n.logical == "decimal" {
		v.tag = tagDecimal
	} else if n.logical == "uuid" && len(v.bytes) != len(uuid.Nil) {
		id, err := uuid.ParseBytes(v.bytes)
		if v.bytes = id[:]; err != nil {
			c.fail()
		}
	}
	return v
}

// MarshalText writes the packed bytes in hexadecimal, because JSON would alter those that are not UTF-8.
func (p Partition) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, []byte(p)), nil }

// UnmarshalText reads what MarshalText wrote.
func (p *Partition) UnmarshalText(text []byte) error {
	packed, err := hex.AppendDecode(nil, text)
	*p = Partition(packed)
	return err
}
