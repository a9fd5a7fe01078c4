package native

import (
	"bytes"
	"slices"
	"sort"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
)

// keyRanges say where a join's delete keys lie, so that data elsewhere need not be read. They come from the delete
// files' footers, which are checked as the keys are decoded.
type keyRanges struct{ columns []columnRanges }

type columnRanges struct {
	*field
	ranges []keyRange
	// anywhere is set if a key may be null, or its place is not known.
	anywhere bool
	// listed is set if the manifests bound the column in every delete file. Readers then trust a data file's bounds in
	// its manifest too, so even wrong ones change no result.
	listed bool
}

type keyRange struct {
	lo, hi []byte
	newest int64
}

// rangeBytes is the length to which a range's ends are cut.
const rangeBytes = 64

func newKeyRanges(fields []*field, deletes []*manifest.Entry) *keyRanges {
	k := &keyRanges{}
	for _, f := range fields {
		c := columnRanges{field: f, anywhere: f.leaf.Floating() || len(f.path) > 1}
		switch f.Type.(type) {
		case iceberg.Int32Type, iceberg.Int64Type, iceberg.StringType, iceberg.DateType:
			c.listed = true
		}
		k.columns = append(k.columns, c)
	}
	for _, e := range deletes {
		stats := e.Metrics.Decode()
		for i := range k.columns {
			c := &k.columns[i]
			c.listed = c.listed && stats.Lower[c.ID] != nil && stats.Upper[c.ID] != nil
		}
	}
	return k
}

// add notes a segment of a delete file, all of which is wanted.
func (k *keyRanges) add(s segment) bool {
	for i := range k.columns {
		c := &k.columns[i]
		stats, known := s.footerStats(&s.columns[i])
		lo, hi := stats.Min, stats.Max
		if c.leaf.Type == format.ByteArray {
			lo, hi = parquet.LowerBound(lo, rangeBytes, false), parquet.UpperBound(hi, rangeBytes, false)
		}
		if c.anywhere = c.anywhere || !known || stats.Nulls > 0 || len(hi) == 0; !c.anywhere {
			c.ranges = append(c.ranges, keyRange{bytes.Clone(lo), bytes.Clone(hi), s.entry.Sequence})
		}
	}
	return true
}

// merge leaves each column's ranges in order, and apart.
func (k *keyRanges) merge() {
	for i := range k.columns {
		c := &k.columns[i]
		slices.SortFunc(c.ranges, func(a, b keyRange) int { return c.leaf.Compare(a.lo, b.lo) })
		apart := c.ranges[:0]
		for _, r := range c.ranges {
			if len(apart) == 0 || c.leaf.Compare(r.lo, apart[len(apart)-1].hi) > 0 {
				apart = append(apart, r)
			}
			last := &apart[len(apart)-1]
			if last.newest = max(last.newest, r.newest); c.leaf.Compare(r.hi, last.hi) > 0 {
				last.hi = r.hi
			}
		}
		c.ranges = apart
	}
}

// mayHold reports whether a key that is newer than sequence may lie from lo to hi.
func (c *columnRanges) mayHold(lo, hi []byte, sequence int64) bool {
	if c.anywhere || lo == nil || len(hi) == 0 || c.leaf.Width > 0 && (len(lo) != c.leaf.Width || len(hi) != c.leaf.Width) || c.leaf.Compare(lo, hi) > 0 {
		return true
	}
	for _, r := range c.ranges[sort.Search(len(c.ranges), func(i int) bool { return c.leaf.Compare(c.ranges[i].hi, lo) >= 0 }):] {
		if c.leaf.Compare(r.lo, hi) > 0 {
			break
		} else if r.newest > sequence {
			return true
		}
	}
	return false
}

// touchFile goes by a data file's manifest entry.
func (k *keyRanges) touchFile(e *manifest.Entry) bool {
	stats := e.Metrics.Decode()
	return !slices.ContainsFunc(k.columns, func(c columnRanges) bool {
		return c.listed && !c.mayHold(stats.Lower[c.ID], stats.Upper[c.ID], e.Sequence)
	})
}

// touch goes by a data file's footer.
func (k *keyRanges) touch(s segment) bool {
	for i := range k.columns {
		if stats, known := s.footerStats(&s.columns[i]); known && s.columns[i].dispute == nil && !k.columns[i].mayHold(stats.Min, stats.Max, s.entry.Sequence) {
			return false
		}
	}
	return true
}
