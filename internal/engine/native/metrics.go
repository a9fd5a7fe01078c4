package native

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
)

// metrics add up a file's row groups.
type metrics struct {
	rows    int64
	offsets []int64
	stats   []parquet.Stats
	sizes   []int64
}

func (m *metrics) add(l *layout, offset int64, p *rowGroup) {
	if m.stats == nil {
		m.stats, m.sizes = make([]parquet.Stats, len(l.leaves)), make([]int64, len(l.leaves))
	}
	m.rows, m.offsets = m.rows+p.live, append(m.offsets, offset)
	for i, chunk := range p.chunks {
		m.stats[i].Merge(l.leaves[i].leaf, chunk.Stats)
		m.sizes[i] += chunk.Meta.StoredSize
	}
}

// NeededMetrics is the small part of an input's metrics that a rewrite uses, given the columns of equality deletes.
func NeededMetrics(m manifest.Metrics, keys map[int]bool) manifest.Metrics {
	stats := m.Decode()
	for _, bounds := range []map[int][]byte{stats.Lower, stats.Upper} {
		maps.DeleteFunc(bounds, func(id int, _ []byte) bool { return !keys[id] })
	}
	return manifest.Stats{NullCounts: stats.NullCounts, NaNCounts: stats.NaNCounts, Lower: stats.Lower, Upper: stats.Upper}.Pack()
}

// mode is what a manifest keeps of a column: nothing, counts, or counts and bounds of up to this length.
type mode int

const (
	modeNone    mode = -1
	modeCounts  mode = 0
	modeDefault mode = 16
	modeFull    mode = math.MaxInt32
)

// parseMode ignores a mode that is misspelled, as Iceberg's writers do.
func parseMode(text string, otherwise mode) mode {
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "none":
		return modeNone
	case "counts":
		return modeCounts
	case "full":
		return modeFull
	}
	if n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(text, "truncate("), ")")); err == nil && n > 0 {
		return mode(n)
	}
	return otherwise
}

// modes follow Iceberg's Java writer, so that a compacted file prunes as well as the files that it replaces.
func modes(p *properties, l *layout, table Table) []mode {
	const prefix = "write.metadata.metrics."
	limit := int(p.number(prefix+"max-inferred-column-defaults", inferredColumns))
	if limit < 0 {
		limit = inferredColumns
	}
	inferred := byPriority(table.Schema.Fields())
	inferred = inferred[:min(limit, len(inferred))]
	stated, all := p.values[prefix+"default"], make([]mode, len(l.leaves))
	for i, leaf := range l.leaves {
		otherwise := parseMode(stated, modeDefault)
		if stated == "" && !slices.Contains(inferred, leaf.ID) && !iceberg.IsMetadataColumn(leaf.ID) {
			otherwise = modeNone
		}
		if slices.Contains(table.SortedBy, leaf.ID) && otherwise <= modeCounts {
			otherwise = modeDefault
		}
		all[i] = parseMode(p.column(prefix+"column.", leaf), otherwise)
	}
	return all
}

// inferredColumns is how many columns get metrics in a table that does not say.
const inferredColumns = 100

// byPriority lists the primitive columns at and below some fields: those of each level before any that are nested in it.
func byPriority(fields []iceberg.NestedField) (ids []int) {
	var deeper []int
	for _, f := range fields {
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			deeper = append(deeper, byPriority(nested.Fields())...)
		} else {
			ids = append(ids, f.ID)
		}
	}
	return append(ids, deeper...)
}

// dataFile is an output's manifest entry.
func (s *sink) dataFile(path string, size int64, m *metrics) manifest.File {
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for i, f := range s.layout.leaves {
		mode, stats := s.writing.modes[i], m.stats[i]
		if mode == modeNone {
			continue
		}
		if sizes[f.ID], values[f.ID] = m.sizes[i], stats.Entries; s.writing.uncounted[i] {
			continue
		}
		if nulls[f.ID] = stats.Nulls; f.leaf.Floating() {
			nans[f.ID] = stats.NaNs
		}
		if mode == modeCounts || f.rep > 0 || stats.Min == nil {
			continue
		}
		if lo, hi := bounds(f, stats, int(mode)); lo != nil {
			lower[f.ID] = lo
			if hi != nil {
				upper[f.ID] = hi
			}
		}
	}
	return manifest.File{
		Path: path, Format: parquetFormat, SpecID: s.spec.ID, Partition: s.tuple, SortOrderID: s.orderID, Records: m.rows, Size: size, SplitOffsets: m.offsets,
		Metrics: manifest.Stats{ColumnSizes: sizes, ValueCounts: values, NullCounts: nulls, NaNCounts: nans, Lower: lower, Upper: upper}.Pack(),
	}
}

// bounds are in Iceberg's single-value serialization, which for most types is Parquet's plain encoding.
func bounds(f *field, stats parquet.Stats, length int) (lo, hi []byte) {
	switch f.Type.(type) {
	case iceberg.DecimalType:
		return bigEndian(f.leaf, stats.Min), bigEndian(f.leaf, stats.Max)
	case iceberg.BinaryType:
		return parquet.LowerBound(stats.Min, length, false), parquet.UpperBound(stats.Max, length, false)
	case iceberg.StringType:
		lo, hi = parquet.LowerBound(stats.Min, length, true), parquet.UpperBound(stats.Max, length, true)
		if !utf8.Valid(lo) || !utf8.Valid(hi) {
			return nil, nil
		}
		return lo, hi
	}
	return stats.Min, stats.Max
}
