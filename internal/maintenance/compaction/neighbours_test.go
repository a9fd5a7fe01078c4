package compaction

import (
	"fmt"
	"strings"
	"testing"

	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/policy"
)

func TestSmallFilesAreNotMergedAcrossLargeOnes(t *testing.T) {
	// A file is its size in MiB, and its range in each of two columns. The target is 160 MiB.
	for files, want := range map[string]string{
		"20 0-9 0-9, 20 10-19 0-9, 160 20-29 0-9, 20 30-39 0-9":            "[2 1]",
		"1 0-9 0-9, 160 10-19 0-9, 1 20-29 0-9":                            "[2]",
		"1 0-9 0-9, 160 10-19 0-9, 1 20-29 0-9, 50 30-39 0-9, 9 40-49 0-9": "[2 2]",
		"20 0-29 0-9, 160 10-19 0-9, 20 25-39 0-9":                         "[2]",
		"20 1-1 0-9, 160 1-1 10-19, 20 1-1 20-29, 20 1-1 30-39, 9 2-2 0-9": "[1 2 1]",
		"20 1-1 20-29, 160 1-1 0-9, 20 2-2 0-9":                            "[1 1]",
		"20 1-1 20-29, 20 2-2 0-9, 160 3-4 0-9":                            "[2]",
	} {
		s, p := settingsFor(policy.Options{keyTarget: fmt.Sprint(160 * mib)}), &partition{spec: &manifest.Spec{}}
		s.order = must(orderOf(s, orderedTable(1, 2)))
		for spelling := range strings.SplitSeq(files, ", ") {
			var size, a, b, c, d uint64
			must(fmt.Sscanf(spelling, "%d %d-%d %d-%d", &size, &a, &b, &c, &d))
			f := fileOf(int64(size * mib))
			f.ranges = []keyrange.Range{{Lo: keyrange.OfNumber(a), Hi: keyrange.OfNumber(b)}, {Lo: keyrange.OfNumber(c), Hi: keyrange.OfNumber(d)}}
			p.files = append(p.files, f)
		}
		var sizes []int
		for _, some := range s.neighbourhoods(p, s.order.leadIn(p)) {
			sizes = append(sizes, len(some))
		}
		if fmt.Sprint(sizes) != want {
			t.Errorf("%s: the files are divided as %v, want %s", files, sizes, want)
		}
	}
}
