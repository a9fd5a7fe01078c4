package native

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/units"
)

// compare says where a file's manifest entry contradicts its rows. It names columns and never values, which may be personal.
func (m *measurement) compare(rows int64, found *Examination) {
	e := m.file.entry
	if found.Corrected.Records = rows; rows != e.Records {
		found.Records = fmt.Sprintf("it holds %s, but its manifest says %s", units.Count(rows, "row"), units.Number(e.Records))
	}
	listed := e.Metrics.Decode()
	found.Recognised = len(listed.ColumnSizes) > 0 && len(m.columns) > 0 && !slices.ContainsFunc(m.columns, func(c *measured) bool {
		size, has := listed.ColumnSizes[c.target.ID]
		for _, group := range m.file.RowGroups {
			size -= group.Chunks[c.chunk].Meta.StoredSize
		}
		return has && size != 0
	})
	var counts, bounds []string
	for _, c := range m.columns {
		// Writers count and bound what is in lists and maps in different ways, and no reader skips files by it.
		if c.target.rep > 0 {
			continue
		}
		if c.correctCounts(listed) {
			counts = append(counts, c.target.fullName)
		}
		if c.correctBounds(listed) {
			bounds = append(bounds, c.target.fullName)
		}
		if field := m.strayPartitionField(c); field != "" {
			found.Partition = fmt.Sprintf("it is listed in the partition %s, but has rows with another %s", m.spec.Path(e.Partition), field)
		}
	}
	if len(counts) > 0 {
		found.Counts = "its manifest has wrong counts of values, nulls or NaNs for " + strings.Join(counts, ", ")
	}
	if len(bounds) > 0 {
		found.Bounds = "it has values outside the bounds that its manifest gives for " + strings.Join(bounds, ", ")
	}
	if len(counts)+len(bounds) > 0 {
		found.Corrected.Metrics = listed.Pack()
	}
}

// correctCounts reports whether the column's counts were wrong. Under a struct, writers differ on what they count, so
// there only those are wrong by which a reader would skip rows.
func (c *measured) correctCounts(listed manifest.Stats) (wrong bool) {
	id, nested := c.target.ID, len(c.target.path) > 1
	values, counted := listed.ValueCounts[id]
	check := func(counts map[int]int64, found int64) {
		if n, has := counts[id]; has && n >= 0 && n != found {
			wrong = wrong || !nested || n == 0 || counted && n == values && found < c.stats.Entries
		}
	}
	if check(listed.NullCounts, c.stats.Nulls); c.target.leaf.Floating() {
		check(listed.NaNCounts, c.stats.NaNs)
	}
	if wrong = wrong || counted && !nested && values != c.stats.Entries; !wrong {
		return false
	}
	for _, count := range []struct {
		of    map[int]int64
		found int64
	}{{listed.ValueCounts, c.stats.Entries}, {listed.NullCounts, c.stats.Nulls}, {listed.NaNCounts, c.stats.NaNs}} {
		if _, has := count.of[id]; has {
			count.of[id] = count.found
		}
	}
	return true
}

// correctBounds reports whether a value lay outside the column's bounds.
func (c *measured) correctBounds(listed manifest.Stats) (wrong bool) {
	if c.stats.Min == nil {
		return false
	}
	f := c.target
	lower, upper := listed.Lower[f.ID], listed.Upper[f.ID]
	if (lower == nil || compareBound(f, lower, c.stats.Min) <= 0) && (upper == nil || compareBound(f, upper, c.stats.Max) >= 0) {
		return false
	}
	lower, upper = bounds(f, c.stats, max(int(modeDefault), len(lower), len(upper)))
	for _, side := range []struct {
		of    map[int][]byte
		bound []byte
	}{{listed.Lower, lower}, {listed.Upper, upper}} {
		if _, has := side.of[f.ID]; has && side.bound != nil {
			side.of[f.ID] = side.bound
		} else {
			delete(side.of, f.ID)
		}
	}
	return true
}

// compareBound orders a manifest's bound and a stored value. It gives 0 if readers would not go by the bound.
func compareBound(f *field, bound, value []byte) int {
	switch f.Type.(type) {
	case iceberg.DecimalType:
		wide := parquet.Leaf{Type: format.FixedLenByteArray, Width: 16, Signed: true}
		a, fits := appendDecimal(nil, bigEndian(wide, bound), wide)
		if b, _ := appendDecimal(nil, bigEndian(f.leaf, value), wide); fits {
			return wide.Compare(a, b)
		}
		return 0
	case iceberg.Int64Type:
		if len(bound) == 4 {
			return cmp.Compare(integer(bound), integer(value))
		}
	case iceberg.Float64Type:
		if len(bound) == 4 {
			bound = le.AppendUint64(nil, math.Float64bits(float64(math.Float32frombits(le.Uint32(bound)))))
		}
	case iceberg.StringType, iceberg.BinaryType:
		return bytes.Compare(bound, value)
	}
	if len(bound) != len(value) || f.leaf.IsNaN(bound) {
		return 0
	}
	return f.leaf.Compare(bound, value)
}

// partitionOf is the value of one partition field for a stored value, which is nil for a null.
func partitionOf(p manifest.PartitionField, f *field, value []byte) (_ manifest.Partition, known bool) {
	if value == nil {
		return manifest.NewPartition(nil), true
	}
	if _, decimal := f.Type.(iceberg.DecimalType); decimal {
		value = bigEndian(f.leaf, value)
	}
	literal, err := iceberg.LiteralFromBytes(f.Type, value)
	if err != nil {
		return "", false
	}
	result := p.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true})
	if !result.Valid {
		return "", false
	}
	// Java once put times before 1970 in the wrong partition, and readers still allow for that.
	if _, ofTime := p.Transform.(iceberg.TimeTransform); ofTime && integer(value) < 0 {
		return "", false
	}
	return manifest.NewPartition(result.Val), true
}

// noteBuckets hashes a page's values. For every other transform, a column's least and greatest value tell enough.
func (m *measurement) noteBuckets(c *measured, page *parquet.Page) {
	for i, p := range m.spec.Fields {
		if _, hashes := p.Transform.(iceberg.BucketTransform); !hashes || p.SourceID() != c.target.ID {
			continue
		}
		if c.buckets == nil {
			c.buckets = map[int]map[manifest.Partition]bool{}
		}
		if c.buckets[i] == nil {
			c.buckets[i] = map[manifest.Partition]bool{}
		}
		for n := range bytes.Count(page.Def, []byte{c.target.leaf.MaxDef}) {
			if bucket, known := partitionOf(p, c.target, append([]byte{}, page.Value(n)...)); known {
				c.buckets[i][bucket] = true
			}
		}
	}
}

// strayPartitionField names a partition field with this source for which some row has another value than the entry, or
// returns "".
func (m *measurement) strayPartitionField(c *measured) string {
	listed, err := m.spec.Values(m.file.entry.Partition)
	for i, p := range m.spec.Fields {
		if err != nil || p.SourceID() != c.target.ID || p.Transform.Equals(iceberg.VoidTransform{}) || c.stats.NaNs > 0 {
			continue
		}
		found := slices.Collect(maps.Keys(c.buckets[i]))
		var values [][]byte
		if c.stats.Nulls > 0 {
			values = append(values, nil)
		}
		if c.stats.Min != nil {
			values = append(values, c.stats.Min, c.stats.Max)
		}
		for _, value := range values {
			if partition, known := partitionOf(p, c.target, value); known {
				found = append(found, partition)
			}
		}
		if slices.ContainsFunc(found, func(partition manifest.Partition) bool { return partition != manifest.NewPartition(listed[i]) }) {
			return p.Name
		}
	}
	return ""
}
