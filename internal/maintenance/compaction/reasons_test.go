package compaction

import (
	"testing"
	"time"

	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

func TestAReasonIsTrueOfTheWholeTable(t *testing.T) {
	for _, c := range []struct {
		name    string
		files   map[string]int
		options policy.Options
		code    string
		text    string
	}{
		{"no file", nil, nil, "compact", "nothing to merge: the table has 0 data files"},
		{"one file", map[string]int{"a": 1}, nil, "compact", "nothing to merge: the table has 1 data file"},
		{"no small file", map[string]int{"a": 2}, policy.Options{keyMin: "10"}, "compact", "nothing to merge: 0 of 2 data files are under 10 B"},
		{"too few in each partition", map[string]int{"a": 3, "b": 2}, nil, "compact",
			"nothing to merge: 5 of 5 data files are under 384 MiB, but a merge starts at 5 in one partition, and none has more than 3"},
		{"small files that are not picked", map[string]int{"a": 5, "b": 2}, nil, "small-files", "picked 5 of 7 data files to merge (each under 384 MiB)"},
		{"small files outside the filter", map[string]int{"a": 1, "b": 5}, policy.Options{keyWhere: "kind = 'a'"}, "compact",
			"nothing to merge: 1 of 6 data files matches the where filter and is under 384 MiB, but a merge starts at 5 in one partition, and none has more than 1"},
		{"no match", map[string]int{"a": 1}, policy.Options{keyWhere: "kind = 'b'"}, "no-match", "the where filter matches 0 of 1 data file"},
		{"a sort within a filter", map[string]int{"a": 1, "b": 1}, policy.Options{keyStrategy: "sort", keySortOrder: "id", keyWhere: "kind = 'a'"}, "unsorted",
			"picked 1 of 2 data files to be sorted by id"},
	} {
		t.Run(c.name, func(t *testing.T) {
			tb := newTable(t, byKind)
			for kind, n := range c.files {
				fragment(tb, kind, span(0, n)...)
			}
			if got := must(tb.Plan(New(), c.options)).Reason; got != (outcome.Reason{Code: c.code, Text: c.text}) {
				t.Errorf("got %s: %s\nwant %s: %s", got.Code, got.Text, c.code, c.text)
			}
		})
	}
}

func TestAReasonNamesWhatKeptTheFilesFromBeingMerged(t *testing.T) {
	now := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	sorted, recent := sized(1, 1, 1), sized(1, 1, 1, 1, 1)
	sorted.files[0].sorted, sorted.files[1].sorted = true, true
	recent.written = now
	for want, files := range map[string]*partition{
		"nothing to merge: 1 of 3 data files is under 95 MiB (not counting 2 sorted files, which bin-packing leaves alone), but a merge starts at 5 in one partition, and none has more than 1": sorted,
		"nothing to merge: 5 of 5 data files are under 95 MiB, but no partition has 5 of similar size; only a cron or manual run merges files of very different sizes":                          sized(1, 1, 1, 1, 40),
		"nothing to merge: 6 of 6 data files are under 95 MiB, but merging them would not leave fewer files":                                                                                    sized(94, 94, 94, 94, 94, 94),
		"1 partition must wait, because it was written to in the last 1h; it is ready at 2026-03-02T10:00:00Z":                                                                                  recent,
	} {
		s := settingsFor(policy.Options{keyTarget: "104857600", keyMin: "99614720", keyQuiet: "1h"})
		s.tiered = true
		kept := &partition{written: files.written}
		p := &plan{settings: s, survey: &survey{dataFiles: len(files.files), partitions: []*partition{kept}}}
		for _, f := range files.files {
			p.keep(kept, f, s)
		}
		if got := p.whyNot(choose(p.partitions, s, now, 0, 0)).Text; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestADecreaseBelowZeroReadsAsMore(t *testing.T) {
	for decrease, want := range map[int64]string{1: "1 fewer record", 1200: "1200 fewer records", -2: "2 more records"} {
		if got := fewerOrMore(decrease, "record"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
