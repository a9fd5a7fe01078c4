package native

import (
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
)

// trustIn says which statistics of a stored column can be compared with its decoded values.
func (s *source) trustIn(b *binding) parquet.Trust {
	e := b.element
	_, decimal := scaleOf(e)
	_, half := e.Logical.Value.(*format.Float16Type)
	unordered := isUnsigned(e) || half || b.leaf.Type == format.Int96 || decimal && b.leaf.Type == format.ByteArray
	// Writers count the nulls of nested columns in different ways, and some bound values that lie under a null.
	flat := len(b.target.path) == 1 && !b.absent
	return parquet.Trust{Nulls: flat, Bounds: s.Ordered() && !unordered, Tight: flat}
}

// parts adds up the statistics of chunks whose row groups are cut into several segments.
type parts struct {
	mu    sync.Mutex
	stats map[part]parquet.Stats
}

type part struct {
	group   *parquet.RowGroup
	binding *binding
}

// checkDecoded compares a column's decoded statistics with the file's footer, once all of the chunk has been decoded.
func (s *segment) checkDecoded(b *binding, decoded parquet.Stats) error {
	meta := &s.group.Chunks[b.chunk].Meta
	if decoded.Entries < meta.Entries {
		s.parts.mu.Lock()
		defer s.parts.mu.Unlock()
		if s.parts.stats == nil {
			s.parts.stats = map[part]parquet.Stats{}
		}
		decoded.Merge(b.leaf, s.parts.stats[part{s.group, b}])
		if s.parts.stats[part{s.group, b}] = decoded; decoded.Entries < meta.Entries {
			return nil
		}
	}
	if err := meta.Check(b.leaf, decoded, s.trustIn(b)); err != nil {
		return contradiction("column %s does not match the file's own statistics: %v. The file is damaged, or its writer's statistics are wrong", b.target.fullName, err)
	}
	return nil
}

// footerStats are a column's statistics in one row group, in the table's type, where the footer has them all.
func (s *segment) footerStats(b *binding) (stats parquet.Stats, known bool) {
	if b.absent || !s.trustIn(b).Bounds {
		return stats, false
	}
	stats, known = s.group.Chunks[b.chunk].Meta.Stats(b.leaf)
	if known && stats.Min != nil && b.convert != nil {
		var lower, upper bool
		stats.Min, lower = b.convert(nil, stats.Min)
		stats.Max, upper = b.convert(nil, stats.Max)
		known = lower && upper
	}
	return stats, known
}

// countsOtherNulls reports whether the footer counts all of a column's nulls, and finds another number than this.
func (s *source) countsOtherNulls(b *binding, nulls int64) bool {
	if b.absent {
		return false
	}
	for i := range s.RowGroups {
		counted := s.RowGroups[i].Chunks[b.chunk].Meta.Statistics.Nulls
		if !counted.Valid || counted.V < 0 {
			return false
		}
		nulls -= counted.V
	}
	return nulls != 0
}
