package parquet

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Meter measures the pages of one chunk. It keeps its buffers from one chunk to the next.
type Meter struct {
	leaf  Leaf
	stats Stats
	// The values of a dictionary are looked at once, however many pages use them.
	dictionary *Values
	uses       []int32
	used       Values
}

// Reset starts a chunk.
func (m *Meter) Reset(leaf Leaf) { m.leaf, m.stats, m.dictionary = leaf, Stats{}, nil }

// Add measures a page. Its dictionary, if it has one, must last until Stats.
func (m *Meter) Add(page *Page) {
	m.stats.Entries += int64(len(page.Def))
	m.stats.Nulls += int64(len(page.Def) - count(page.Def, m.leaf.MaxDef))
	if page.Dictionary == 0 {
		m.stats.observe(m.leaf, page.Values)
		return
	}
	if m.dictionary == nil {
		m.dictionary, m.uses = page.Values, Fill(m.uses, page.Values.Len(), 0)
	}
	for _, index := range page.Indices {
		m.uses[index]++
	}
}

// Stats ends the chunk.
func (m *Meter) Stats() Stats {
	if m.dictionary == nil {
		return m.stats
	}
	// The dictionary's own values will do, unless it holds NaNs or some that no page uses.
	used := m.dictionary
	if m.leaf.Floating() || slices.Contains(m.uses, 0) {
		used = &m.used
		used.Reset(m.leaf.Width)
		for i, n := range m.uses {
			switch value := m.dictionary.At(i); {
			case n == 0:
			case m.leaf.IsNaN(value):
				m.stats.NaNs += int64(n)
			default:
				used.Add(value)
			}
		}
	}
	m.stats.observe(m.leaf, used)
	m.dictionary = nil
	return m.stats
}

// Trust says which of a footer's statistics can be relied on, whoever wrote the file. Tight means that the bounds
// are values that the column really holds.
type Trust struct{ Nulls, Bounds, Tight bool }

// Check compares what was decoded from a whole chunk with its footer, whose writer saw the values before they were
// encoded. It says how they differ, or returns nil.
func (m *ChunkMeta) Check(leaf Leaf, decoded Stats, trust Trust) error {
	s := m.Statistics
	if trust.Nulls && s.Nulls.Valid && s.Nulls.V >= 0 && s.Nulls.V != decoded.Nulls {
		return fmt.Errorf("the footer says that the null count is %d, but %d was found", s.Nulls.V, decoded.Nulls)
	}
	// Writers disagree on the bounds of a column that has NaNs.
	if !trust.Bounds || decoded.Min == nil || decoded.NaNs > 0 {
		return nil
	}
	for _, side := range []struct {
		name            string
		stated, decoded []byte
		exact           thrift.Null[bool]
		outward         int
	}{{"minimum", s.Min, decoded.Min, s.MinExact, -1}, {"maximum", s.Max, decoded.Max, s.MaxExact, 1}} {
		if !leaf.isBound(side.stated) {
			continue
		}
		// Writers shorten byte arrays, and older ones do not say so.
		exact := side.exact.V || !side.exact.Valid && (leaf.Signed || leaf.Type != format.ByteArray && leaf.Type != format.FixedLenByteArray)
		if order := leaf.Compare(side.stated, side.decoded); order == -side.outward || order != 0 && exact && trust.Tight {
			return fmt.Errorf("the footer says that the %s is %s, but %s was found", side.name, leaf.spell(side.stated), leaf.spell(side.decoded))
		}
	}
	return nil
}

// isBound reports whether a footer's minimum or maximum can be compared with the column's values.
func (l Leaf) isBound(value []byte) bool {
	return len(value) > 0 && (l.Width == 0 || len(value) == l.Width) && !l.IsNaN(value)
}

// spell shows a number as it is stored, and only the length of other values, which may be personal.
func (l Leaf) spell(value []byte) string {
	switch {
	case l.Floating():
		return fmt.Sprint(l.float(value))
	case l.Type == format.Int32:
		return fmt.Sprint(int32(binary.LittleEndian.Uint32(value)))
	case l.Type == format.Int64:
		return fmt.Sprint(int64(binary.LittleEndian.Uint64(value)))
	case l.Type == format.Boolean:
		return fmt.Sprint(value[0] != 0)
	}
	return fmt.Sprintf("a %d-byte value", len(value))
}
