package native

import (
	"bytes"
	"math"
	"os"
	"testing"

	pq "github.com/parquet-go/parquet-go"

	"icetender/internal/iceberg/manifest"
)

// checkIndexes has an independent reader go to each page by the offset index, and holds the column index,
// the footer's statistics and the bloom filter against the values there.
func checkIndexes(t *testing.T, f manifest.File, wantBlooms int) {
	data := must(os.ReadFile(f.Path))
	if int64(len(data)) != f.Size {
		t.Errorf("the file has %d bytes, and its entry says %d", len(data), f.Size)
	}
	file := must(pq.OpenFile(bytes.NewReader(data), f.Size, pq.SkipPageIndex(true)))
	for g, group := range file.RowGroups() {
		meta := file.Metadata().RowGroups[g]
		if first := meta.Columns[0].MetaData; f.SplitOffsets[g] != first.DataPageOffset && f.SplitOffsets[g] != first.DictionaryPageOffset {
			t.Errorf("split offset %d is not where row group %d starts", f.SplitOffsets[g], g)
		}
		blooms := 0
		for c, chunk := range group.ColumnChunks() {
			if chunk.BloomFilter() != nil {
				blooms++
			}
			checkChunk(t, chunk.(*pq.FileColumnChunk), meta.Columns[c].OffsetIndexLength > 0, meta.Columns[c].ColumnIndexLength > 0)
		}
		if blooms != wantBlooms {
			t.Errorf("row group %d has %d bloom filters, want %d", g, blooms, wantBlooms)
		}
	}
}

func checkChunk(t *testing.T, chunk *pq.FileColumnChunk, hasOffsets, hasBounds bool) {
	var offsets pq.OffsetIndex
	if hasOffsets {
		offsets = must(chunk.OffsetIndex())
	}
	pages := chunk.Pages()
	defer func() { _ = pages.Close() }()
	least, most, bounded := chunk.Bounds()
	var entries, nulls int64
	for p := 0; entries < chunk.NumValues(); p++ {
		if hasOffsets {
			_ = pages.Close()
			pages = chunk.Pages()
			if err := pages.SeekToRow(offsets.FirstRowIndex(p)); err != nil {
				t.Fatal(err)
			}
		}
		page := must(pages.ReadPage())
		entries, nulls = entries+page.NumValues(), nulls+page.NumNulls()
		values := make([]pq.Value, page.NumValues())
		if n, _ := page.Values().ReadValues(values); n != len(values) {
			t.Fatalf("read %d of a page's %d values", n, len(values))
		}
		var index pq.ColumnIndex
		if hasBounds {
			if index = must(chunk.ColumnIndex()); index.NullCount(p) != page.NumNulls() {
				t.Fatalf("column %d, page %d: the index has %d nulls, want %d", chunk.Column(), p, index.NullCount(p), page.NumNulls())
			}
		}
		for _, v := range values {
			if v.IsNull() || v.Kind() == pq.Float && math.IsNaN(float64(v.Float())) {
				continue
			}
			outside := func(lo, hi pq.Value) bool { return chunk.Type().Compare(v, lo) < 0 || chunk.Type().Compare(v, hi) > 0 }
			if bounded && outside(least, most) || hasBounds && outside(index.MinValue(p), index.MaxValue(p)) {
				t.Fatalf("column %d, page %d: %v is outside its bounds", chunk.Column(), p, v)
			}
			if filter := chunk.BloomFilter(); filter != nil && !must(filter.Check(v)) {
				t.Fatalf("column %d: the bloom filter lacks %v", chunk.Column(), v)
			}
		}
	}
	if nulls != chunk.NullCount() {
		t.Errorf("column %d: the footer has %d nulls, want %d", chunk.Column(), chunk.NullCount(), nulls)
	}
}
