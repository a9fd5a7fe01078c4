package manifests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

type settings struct {
	minManifests int
	target       int64
}

func (s settings) smallUnder() int64 { return s.target - s.target/4 }

// hugeOver is out of reach of what is written here, whatever the target, so that nothing is split for ever.
func (s settings) hugeOver() int64 { return 2 * min(max(s.target, 4<<20), 1<<40) }

// choice is the manifests to rewrite and why or, if there are none, why not.
type choice struct {
	picked []table.Manifest
	reason outcome.Reason
}

// byKindAndSpec splits manifests into those that may be merged: of one kind and one partition spec.
func byKindAndSpec(list []table.Manifest) (all [][]table.Manifest) {
	order := func(a, b table.Manifest) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.SpecID, b.SpecID))
	}
	for _, m := range slices.SortedStableFunc(slices.Values(list), order) {
		if last := len(all) - 1; last < 0 || order(all[last][0], m) != 0 {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], m)
	}
	return all
}

// choose is pure. It never picks what a rewrite leaves: on each shelf, full manifests that do not overlap, and one small one.
func (s settings) choose(list []table.Manifest, specOf func(int) (*manifest.Spec, error)) (c choice, _ error) {
	var small, huge, scattered int
	var unwritable error
	// Any commit of ours sheds the manifests that list no live file.
	for _, alike := range byKindAndSpec(slices.DeleteFunc(slices.Clone(list), func(m table.Manifest) bool { return m.Empty() })) {
		spec, err := specOf(alike[0].SpecID)
		if err != nil {
			return c, err
		}
		smalls := slices.DeleteFunc(slices.Clone(alike), func(m table.Manifest) bool { return m.Length >= s.smallUnder() })
		others := slices.DeleteFunc(alike, func(m table.Manifest) bool { return m.Length < s.smallUnder() })
		if err := spec.Writable(); err != nil {
			if len(smalls) >= s.minManifests {
				unwritable = outcome.Refuse(outcome.CodeUnwritableSpec, "%d small manifests cannot be merged: %v", len(smalls), err)
			}
			continue
		}
		if overlap(spec, others) >= s.minManifests {
			scattered += len(others)
		} else {
			others = slices.DeleteFunc(others, func(m table.Manifest) bool { return m.Length <= s.hugeOver() })
			huge += len(others)
		}
		if len(others) > 0 || s.fewer(smalls) {
			small, c.picked = small+len(smalls), slices.Concat(c.picked, smalls, others)
		}
	}
	under := "under " + units.FormatSize(s.smallUnder())
	if small < s.minManifests && huge+scattered == 0 {
		return choice{reason: outcome.Because(outcome.CodeFewManifests, "%d of %d manifests are %s and could be merged, where a rewrite needs %d",
			small, len(list), under, s.minManifests)}, unwritable
	}
	var parts []string
	add := func(n int, code, what string) {
		if n > 0 {
			c.reason.Code, parts = cmp.Or(c.reason.Code, code), append(parts, fmt.Sprintf("%d of %d manifests %s", n, len(list), what))
		}
	}
	add(scattered, outcome.CodeScatteredManifests, "span the same partitions")
	add(huge, outcome.CodeOversizedManifests, "are over "+units.FormatSize(s.hugeOver()))
	add(small, outcome.CodeSmallManifests, "are "+under)
	c.reason.Text = strings.Join(parts, "; ")
	return c, nil
}

// fewer reports whether merging these would make fewer.
func (s settings) fewer(list []table.Manifest) bool {
	var bytes int64
	for _, m := range list {
		bytes += m.Length
	}
	return bytes/s.target+1 < int64(len(list))
}

// overlap is the most manifests whose ranges of the first partition field cross. Ranges that only touch do not.
func overlap(spec *manifest.Spec, list []table.Manifest) (most int) {
	// Each range opens at its lower bound and closes at its upper one.
	steps := map[manifest.Partition]int{}
	var points []manifest.Partition
	for _, m := range list {
		if len(m.Partitions) == 0 || len(spec.Fields) == 0 || m.Partitions[0].Lower == nil || m.Partitions[0].Upper == nil {
			continue
		}
		lower, badLower := iceberg.LiteralFromBytes(spec.Fields[0].Type, m.Partitions[0].Lower)
		upper, badUpper := iceberg.LiteralFromBytes(spec.Fields[0].Type, m.Partitions[0].Upper)
		if badLower == nil && badUpper == nil {
			from, to := manifest.NewPartition(lower), manifest.NewPartition(upper)
			steps[from]++
			steps[to]--
			points = append(points, from, to)
		}
	}
	manifest.SortPartitions(points)
	depth := 0
	for _, point := range slices.Compact(points) {
		depth += steps[point]
		most = max(most, depth)
	}
	return most
}
