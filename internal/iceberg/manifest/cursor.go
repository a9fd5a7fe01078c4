package manifest

import (
	"encoding/binary"
	"errors"
)

var errCorrupt = errors.New("it is cut short or corrupt")

// cursor reads Avro's binary encoding. After a fault it returns zeroes, so callers check bad once per record.
type cursor struct {
	data []byte
	at   int
	bad  bool
}

func (c *cursor) fail() { c.at, c.bad = len(c.data), true }

func (c *cursor) long() int64 {
	var u uint64
	for shift := uint(0); c.at < len(c.data) && shift < 64; shift += 7 {
		b := c.data[c.at]
		c.at++
		u |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	c.fail()
	return 0
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.data)-c.at) {
		c.fail()
		return nil
	}
	c.at += int(n)
	return c.data[c.at-int(n) : c.at : c.at]
}

func (c *cursor) bytes() []byte { return c.take(c.long()) }

// boolean takes only 0 and 1: Java reads any other byte as false, and Python as true.
func (c *cursor) boolean() bool {
	b := c.take(1)
	if len(b) == 1 && b[0] > 1 {
		c.fail()
	}
	return !c.bad && b[0] == 1
}

// block is the length of an array's or map's next block, or 0 at its end.
func (c *cursor) block() int64 {
	n := c.long()
	if n < 0 {
		n = -n
		c.long()
	}
	if n < 0 || n > int64(len(c.data)-c.at) {
		c.fail()
		return 0
	}
	return n
}

// resolve reads a union's branch. It returns nil for a null.
func (c *cursor) resolve(n *node) *node {
	if n.kind == avroUnion {
		i := c.long()
		if i < 0 || i >= int64(len(n.branches)) {
			c.fail()
			return nil
		}
		n = n.branches[i]
	}
	if n.kind == avroNull {
		return nil
	}
	return n
}

// is reports whether n has the kind that the specification asks for. Any other is a fault.
func (c *cursor) is(n *node, kind avroKind) bool {
	if n.kind != kind {
		c.fail()
	}
	return !c.bad
}

func (c *cursor) longOf(n *node) int64 {
	c.is(n, avroLong)
	return c.long()
}

// codeOf reads one of the numbers from 0 to last, which the specification gives meanings to.
func (c *cursor) codeOf(n *node, last int64) int64 {
	code := c.longOf(n)
	if code < 0 || code > last {
		c.fail()
		return 0
	}
	return code
}

func (c *cursor) bytesOf(n *node) []byte {
	c.is(n, avroBytes)
	return c.bytes()
}

func (c *cursor) skip(n *node) {
	if n = c.resolve(n); n == nil {
		return
	}
	switch n.kind {
	case avroBool:
		c.take(1)
	case avroLong:
		c.long()
	case avroFloat:
		c.take(4)
	case avroDouble:
		c.take(8)
	case avroBytes:
		c.bytes()
	case avroFixed:
		c.take(int64(n.size))
	case avroRecord:
		for _, f := range n.fields {
			c.skip(f.node)
		}
	case avroArray, avroMap:
		for count := c.block(); count > 0; count = c.block() {
			for range count {
				if n.kind == avroMap {
					c.bytes()
				}
				c.skip(n.items)
			}
		}
	default:
		c.fail()
	}
}

func longs[T int | int64](c *cursor, n *node) (list []T) {
	if !c.is(n, avroArray) {
		return nil
	}
	for count := c.block(); count > 0; count = c.block() {
		for range count {
			if item := c.resolve(n.items); item != nil {
				list = append(list, T(c.longOf(item)))
			}
		}
	}
	return list
}

// The branches of every union that is written here.
const (
	absent  = 0
	present = 2
)

// Avro's zigzag integers are those of encoding/binary.
func putLong[T ~int8 | ~int | ~int64](b []byte, v T) []byte { return binary.AppendVarint(b, int64(v)) }

func putBytes[T ~string | ~[]byte](b []byte, v T) []byte { return append(putLong(b, len(v)), v...) }

func putBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

func putLongIf(b []byte, set bool, v int64) []byte {
	if !set {
		return append(b, absent)
	}
	return putLong(append(b, present), v)
}

func putOptionalLong[T int | int64](b []byte, v *T) []byte {
	if v == nil {
		return append(b, absent)
	}
	return putLong(append(b, present), *v)
}

func putBytesIf[T string | []byte](b []byte, set bool, v T) []byte {
	if !set {
		return append(b, absent)
	}
	return putBytes(append(b, present), v)
}

func putLongs[T int | int64](b []byte, list []T) []byte {
	if len(list) == 0 {
		return append(b, absent)
	}
	b = putLong(append(b, present), len(list))
	for _, v := range list {
		b = putLong(b, v)
	}
	return append(b, 0)
}
