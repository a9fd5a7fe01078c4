package keyrange

import (
	"math"
	"testing"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/manifest"
)

func between(lo, hi iceberg.Literal) Range {
	return Range{string(Append(nil, lo)), string(Append(nil, hi))}
}

func longs(lo, hi int64) Range { return between(iceberg.Int64Literal(lo), iceberg.Int64Literal(hi)) }

func TestTheShareThatAFilterReads(t *testing.T) {
	doubles := func(lo, hi float64) Range { return between(iceberg.Float64Literal(lo), iceberg.Float64Literal(hi)) }
	texts := func(lo, hi string) Range { return between(iceberg.StringLiteral(lo), iceberg.StringLiteral(hi)) }
	for name, c := range map[string]struct {
		ranges   []Range
		floating bool
		want     float64
	}{
		"four files apart":           {ranges: []Range{longs(-20, -11), longs(-10, -1), longs(0, 9), longs(10, 19)}, want: 0.25},
		"files that span all":        {ranges: []Range{longs(0, 1<<40), longs(1, 1<<40), longs(2, 1<<40)}, want: 1},
		"files that overlap by half": {ranges: []Range{longs(0, 99), longs(50, 149)}, want: 0.75},
		"files of one value each":    {ranges: []Range{longs(1, 1), longs(1, 1), longs(1, 1), longs(2, 2)}, want: 0.625},
		"two values, and one shared": {ranges: []Range{longs(0, 1), longs(1, 2)}, want: 0.75},
		"a file without bounds":      {ranges: []Range{longs(0, 9), longs(10, 19), longs(20, 29), Any}, want: 0.5},
		"no bounds at all":           {ranges: []Range{Any, Any}, want: 1},
		"a file of nulls":            {ranges: []Range{longs(0, 9), None}, want: 0.5},
		"doubles across zero":        {ranges: []Range{doubles(-100, 100), doubles(0, 200)}, floating: true, want: 0.75},
		"doubles up to infinity":     {ranges: []Range{doubles(math.Inf(-1), -1), doubles(1, math.Inf(1))}, floating: true, want: 0.5},
		"strings with a long prefix": {ranges: []Range{texts("2026-12-29T10:00", "2026-12-29T10:29"), texts("2026-12-29T10:30", "2026-12-29T10:59")}, want: 0.5},
	} {
		var spans []Span
		for _, r := range c.ranges {
			spans = append(spans, Span{r, 100, 1})
		}
		if got := Read(spans, c.floating) / float64(len(spans)); math.Abs(got-c.want) > 0.01 {
			t.Errorf("%s: %.3f, want %.3f", name, got, c.want)
		}
	}
}

func TestRangesFromMetrics(t *testing.T) {
	id := Field{ID: 1, Type: iceberg.PrimitiveTypes.Int64, Transform: iceberg.IdentityTransform{}}
	under := func(transform iceberg.Transform) Field { return Field{1, id.Type, transform} }
	// These bounds are from before the column was widened.
	bounded := manifest.Stats{Lower: map[int][]byte{1: {0xfd, 0xff, 0xff, 0xff}}, Upper: map[int][]byte{1: {25, 0, 0, 0}}}
	for name, c := range map[string]struct{ got, want Range }{
		"bounds":          {id.in(bounded, 5), longs(-3, 25)},
		"truncated":       {under(iceberg.TruncateTransform{Width: 10}).in(bounded, 5), longs(-10, 20)},
		"in buckets":      {under(iceberg.BucketTransform{NumBuckets: 4}).in(bounded, 5), Any},
		"no metrics":      {id.in(manifest.Stats{}, 5), Any},
		"only nulls":      {id.in(manifest.Stats{NullCounts: map[int]int64{1: 5}}, 5), None},
		"reversed bounds": {id.in(manifest.Stats{Lower: bounded.Upper, Upper: bounded.Lower}, 5), Any},
	} {
		if c.got != c.want {
			t.Errorf("%s: %q, want %q", name, c.got, c.want)
		}
	}
}

// The acceptance tests hold the other types' transforms against PyIceberg's, which cannot write these.
func TestNanosecondsBeforeTheEpochAreRoundedDown(t *testing.T) {
	bucket := iceberg.BucketTransform{NumBuckets: 1000}
	for transform, want := range map[iceberg.Transform]iceberg.Literal{
		iceberg.YearTransform{}: iceberg.Int32Literal(-1), iceberg.MonthTransform{}: iceberg.Int32Literal(-1),
		iceberg.DayTransform{}: iceberg.DateLiteral(-1), iceberg.HourTransform{}: iceberg.Int32Literal(-1),
		bucket: Field{Transform: bucket}.Apply(iceberg.TimestampLiteral(-1)),
	} {
		if got := (Field{Transform: transform}).Apply(iceberg.TimestampNsLiteral(-1)); got == nil || !got.Equals(want) {
			t.Errorf("%s gives %v, want %v", transform, got, want)
		}
	}
}
