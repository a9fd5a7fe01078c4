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
	forget       bool
}

func (s settings) smallUnder() int64 { return s.target - s.target/4 }

// hugeOver is the size above which a manifest is split. It is larger than any manifest that a rewrite writes, whatever
// the target, so that no manifest is split again and again.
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

// choose picks the manifests to rewrite, as a pure function of its arguments. It never picks the output of a rewrite,
// which for each kind and spec is full manifests that do not overlap, and at most one small one.
func (s settings) choose(list []table.Manifest, specOf func(int) (*manifest.Spec, error)) (c choice, _ error) {
	var small, huge, scattered int
	var unwritable error
	// Manifests that list no live file need no rewrite, because every commit of ours drops them.
	for _, alike := range byKindAndSpec(slices.DeleteFunc(slices.Clone(list), func(m table.Manifest) bool { return m.Empty() })) {
		spec, err := specOf(alike[0].SpecID)
		if err != nil {
			return c, err
		}
		smalls := slices.DeleteFunc(slices.Clone(alike), func(m table.Manifest) bool { return m.Length >= s.smallUnder() })
		others := slices.DeleteFunc(alike, func(m table.Manifest) bool { return m.Length < s.smallUnder() })
		if err := spec.Writable(); err != nil {
			if len(smalls) >= s.minManifests {
				unwritable = outcome.Refuse(outcome.CodeUnwritableSpec, "%s cannot be merged: %v", units.Count(len(smalls), "small manifest"), err)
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
	if small < s.minManifests && huge+scattered == 0 {
		c.picked = nil
	}
	if s.forget {
		if remembering := remembering(list, c.picked); len(remembering) > 0 {
			c.picked = append(c.picked, remembering...)
			c.reason = outcome.Because(outcome.CodeRemovedFiles, "picked %d of %s, so that none describes a removed file", len(c.picked), units.Count(len(list), "manifest"))
			return c, nil
		}
	}
	if len(c.picked) == 0 {
		return choice{reason: outcome.Because(outcome.CodeFewManifests, "nothing to merge: %s", s.whyNot(list, small))}, unwritable
	}
	// The reason says "picked" because other manifests may meet the same conditions and still be left alone.
	var parts []string
	add := func(n int, code, what string) {
		if n > 0 {
			c.reason.Code = cmp.Or(c.reason.Code, code)
			parts = append(parts, fmt.Sprintf("picked %d of %s to %s", n, units.Count(len(list), "manifest"), what))
		}
	}
	add(scattered, outcome.CodeScatteredManifests, "regroup by partition (too many cover the same partitions)")
	add(huge, outcome.CodeOversizedManifests, fmt.Sprintf("split (%s %s)", units.Plural(huge, "over", "each over"), units.FormatSize(s.hugeOver())))
	add(small, outcome.CodeSmallManifests, fmt.Sprintf("merge (%s %s)", units.Plural(small, "under", "each under"), units.FormatSize(s.smallUnder())))
	c.reason.Text = strings.Join(parts, "; ")
	return c, nil
}

// remembering is the manifests, other than those picked, that have an entry for a removed file.
func remembering(list, picked []table.Manifest) []table.Manifest {
	return slices.DeleteFunc(table.Except(list, picked), func(m table.Manifest) bool { return m.Files[manifest.Deleted] == 0 })
}

// whyNot explains why the list needs no rewrite, given how many of its small manifests could be merged.
func (s settings) whyNot(list []table.Manifest, mergeable int) string {
	if len(list) < 2 {
		return "the table has " + units.Count(len(list), "manifest")
	}
	small := 0
	for _, m := range list {
		if m.Length < s.smallUnder() {
			small++
		}
	}
	text := fmt.Sprintf("%d of %s %s under %s", small, units.Count(len(list), "manifest"), units.Plural(small, "is", "are"), units.FormatSize(s.smallUnder()))
	if small >= s.minManifests {
		some := "none"
		if mergeable > 0 {
			some = fmt.Sprintf("only %d", mergeable)
		}
		text += ", but " + some + " of them can be combined"
	}
	return fmt.Sprintf("%s; a rewrite needs %d small manifests", text, s.minManifests)
}

// fewer reports whether merging these would make fewer.
func (s settings) fewer(list []table.Manifest) bool {
	var bytes int64
	for _, m := range list {
		bytes += m.Length
	}
	return bytes/s.target+1 < int64(len(list))
}

// overlap returns the largest number of manifests whose ranges of the first partition field overlap at one point.
// Ranges that only touch do not count.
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
