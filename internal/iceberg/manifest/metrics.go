package manifest

import (
	"maps"
	"slices"
)

// Metrics are a file's column metrics, packed as the six Avro fields that a manifest holds them in.
type Metrics []byte

// Stats are Metrics unpacked, by field id. Bounds are in Iceberg's single-value encoding.
type Stats struct {
	ColumnSizes, ValueCounts, NullCounts, NaNCounts map[int]int64
	Lower, Upper                                    map[int][]byte
}

// metricIDs are the fields in the order of a Metrics. All but the last two hold counts.
var metricIDs = [...]int{idColumnSizes, idValueCounts, idNullCounts, idNaNCounts, idLower, idUpper}

const countMetrics = 4

// Pack is the inverse of Decode.
func (s Stats) Pack() Metrics {
	var b []byte
	for _, counts := range []map[int]int64{s.ColumnSizes, s.ValueCounts, s.NullCounts, s.NaNCounts} {
		b = putPairs(b, counts, putLong)
	}
	return putPairs(putPairs(b, s.Lower, putBytes), s.Upper, putBytes)
}

func putPairs[V any](b []byte, pairs map[int]V, put func([]byte, V) []byte) []byte {
	if len(pairs) == 0 {
		return append(b, absent)
	}
	b = putLong(append(b, present), len(pairs))
	for _, id := range slices.Sorted(maps.Keys(pairs)) {
		b = put(putLong(b, id), pairs[id])
	}
	return append(b, 0)
}

// Decode unpacks m. The bounds share its memory.
func (m Metrics) Decode() Stats { return m.DecodeOnly(func(int) bool { return true }) }

// DecodeOnly unpacks the metrics of the columns that are wanted, which is much quicker in a wide table.
func (m Metrics) DecodeOnly(want func(id int) bool) Stats {
	c := &cursor{data: m}
	return Stats{
		ColumnSizes: pairs(c, c.long, want), ValueCounts: pairs(c, c.long, want),
		NullCounts: pairs(c, c.long, want), NaNCounts: pairs(c, c.long, want),
		Lower: pairs(c, c.bytes, want), Upper: pairs(c, c.bytes, want),
	}
}

func pairs[V any](c *cursor, value func() V, want func(int) bool) map[int]V {
	if c.long() == 0 {
		return nil
	}
	found := map[int]V{}
	for count := c.block(); count > 0; count = c.block() {
		for range count {
			if id, v := int(c.long()), value(); want(id) {
				found[id] = v
			}
		}
	}
	return found
}

// metric steps over one of the six fields, and returns its encoding as an array of pairs.
func (c *cursor) metric(n *node, value avroKind) []byte {
	if !c.is(n, avroArray) || len(n.items.fields) != 2 || !c.is(n.items.fields[0].node, avroLong) || !c.is(n.items.fields[1].node, value) {
		c.fail()
		return nil
	}
	start := c.at
	for count := c.block(); count > 0; count = c.block() {
		for range count {
			c.long()
			if n := c.long(); value == avroBytes {
				c.take(n)
			}
		}
	}
	return c.data[start:c.at]
}

func joinMetrics(parts *[len(metricIDs)][]byte) Metrics {
	size := len(parts)
	for _, part := range parts {
		size += len(part)
	}
	m := make(Metrics, 0, size)
	for _, part := range parts {
		if part == nil {
			m = append(m, absent)
		} else {
			m = append(append(m, present), part...)
		}
	}
	return m
}
