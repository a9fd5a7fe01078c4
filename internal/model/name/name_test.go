package name_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"icetender/internal/model/name"
)

func TestNamesSplitIntoParts(t *testing.T) {
	for written, want := range map[string][]string{
		"lake.sales.orders":     {"lake", "sales", "orders"},
		"lake.`a.b`.c.`x``y`":   {"lake", "a.b", "c", "x`y"},
		"lake.Größe.my table":   {"lake", "Größe", "my table"},
		"lake.````.`*`":         {"lake", "`", "*"},
		"lake.a/b.it's \"odd\"": {"lake", "a/b", `it's "odd"`},
	} {
		table, err := name.ParseTable(written)
		if err != nil || !slices.Equal(table.Parts(), want) || table.String() != written {
			t.Errorf("%s: got %q, written %s, %v", written, table.Parts(), table, err)
		}
	}
}

func TestWrongNamesSayWhy(t *testing.T) {
	longest := "a.b." + strings.Repeat("x", name.MaxLength-4)
	if _, err := name.ParseTable(longest); err != nil {
		t.Error(err)
	}
	for written, want := range map[string]string{
		"": "empty part", "a..b": "empty part", "a.b.c.": "empty part", "a.``.c": "empty part",
		"sales.orders": "write catalog.namespace.table", "a.b.`c": "not closed", "a.b.c`d`": "whole part",
		"a.`b`c.d": "followed by a dot", "a.b.\xff": "not UTF-8", longest + "x": "past the limit of 900",
	} {
		if _, err := name.ParseTable(written); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", written, err, want)
		}
	}
}

func TestPatternsMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, table string
		want           bool
	}{
		{"lake", "lake.a.b.t", true}, {"lake", "lake2.a.t", false},
		{"lake.a", "lake.a.b.t", true}, {"lake.a", "lake.ab.t", false}, {"lake.a", "lake.`a.b`.t", false},
		{"lake.a.t", "lake.a.t", true}, {"lake.a.t", "lake.a.t.inner", true}, {"lake.a.t.u", "lake.a.t", false},
		{"lake.a.app_*", "lake.a.app_", true}, {"lake.a.app_*", "lake.a.`app_x.y/z`", true}, {"lake.a.app_*", "lake.a.App_1", false},
		{"lake.a.*", "lake.a.b.t", false}, {"lake.a.t?", "lake.a.té", true}, {"lake.a.t?", "lake.a.t", false},
		{"lake.a.[x]*", "lake.a.[x]1", true}, {"lake.a.[x]*", "lake.a.x1", false},
		{"lake.a.`t*`", "lake.a.t1", false}, {"lake.a.`t*`", "lake.a.`t*`", true},
		{"lake.a." + strings.Repeat("*a", 200) + "b", "lake.a." + strings.Repeat("a", 800), false},
	} {
		pattern, err := name.ParsePattern(c.pattern)
		table, tableErr := name.ParseTable(c.table)
		if err != nil || tableErr != nil || pattern.Matches(table) != c.want {
			t.Errorf("%s on %s: want %v (%v, %v)", c.pattern, c.table, c.want, err, tableErr)
		}
	}
	for _, written := range []string{"*", "lake.*", "lake.s*.orders"} {
		if _, err := name.ParsePattern(written); err == nil || !strings.Contains(err.Error(), "match only a table's name") {
			t.Errorf("%s: %v", written, err)
		}
	}
}

// FuzzNames checks that whatever parses is written so that it reads back, and that globs agree with path.Match.
func FuzzNames(f *testing.F) {
	f.Add("lake.`a.b`.`x``y`", "orders")
	f.Add("lake.logs.app_*?", "app_12")
	f.Fuzz(func(t *testing.T, written, part string) {
		table := name.Table{Catalog: "c", Namespace: []string{part}, Name: written}
		if back, err := name.ParseTable(table.String()); err == nil && !slices.Equal(back.Parts(), table.Parts()) {
			t.Fatalf("%q read back as %q", table.Parts(), back.Parts())
		}
		pattern, err := name.ParsePattern(written)
		if err != nil {
			return
		}
		if back, err := name.ParsePattern(pattern.String()); err != nil || back.Glob != pattern.Glob || !slices.Equal(back.Parts, pattern.Parts) {
			t.Fatalf("%+v read back as %+v: %v", pattern, back, err)
		}
		glob := pattern.Parts[len(pattern.Parts)-1]
		// path.Match lets * stop inside a character, so it is an oracle for ASCII alone.
		if !strings.ContainsFunc(glob+part, func(r rune) bool { return r > 127 || strings.ContainsRune(`/[\`, r) }) {
			if want, _ := path.Match(glob, part); name.MatchGlob(glob, part) != want {
				t.Fatalf("%q on %q: want %v", glob, part, want)
			}
		}
	})
}

func TestASubtreePatternCoversNamespacesAndWhatIsInThem(t *testing.T) {
	for pattern, names := range map[string]map[string]bool{
		"c.tmp_*":   {"c.tmp_a": true, "c.tmp_a.t": true, "c.tmp_a.b.t": true, "c": false, "c.db.tmp_a": false, "d.tmp_a": false},
		"c.hr.*":    {"c.hr": true, "c.hr.t": true, "c.hr.eu.t": true, "c": false, "c.hr2": false},
		"c.hr.pay?": {"c.hr.pay1": true, "c.hr": false, "c.hr.pay12": false},
		"c.hr":      {"c.hr": true, "c.hr.t": true, "c": false, "c.hr2.t": false},
	} {
		parsed, err := name.ParseSubtree(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for dotted, want := range names {
			if got := parsed.Covers(strings.Split(dotted, ".")); got != want {
				t.Errorf("%s covers %s: got %t", pattern, dotted, got)
			}
		}
	}
}
