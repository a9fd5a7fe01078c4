package filter_test

import (
	"reflect"
	"strings"
	"testing"

	"icetender/internal/maintenance/compaction/filter"
)

// filters map what users type to its formatted form, with " for the backticks around names.
var filters = map[string]string{
	"a = 1 or b <> 2 AND not c >= -3.5e2":         `"a" = 1 OR ("b" != 2 AND NOT "c" >= -3.5e2)`,
	"(a == +1 OR b = 2)\r\n\tand\u00a0c < .5":     `("a" = 1 OR "b" = 2) AND "c" < .5`,
	"5 < a AND 'x' >= b":                          `"a" > 5 AND "b" <= 'x'`,
	"a not in (1, 'it''s', TRUE)":                 `NOT "a" IN (1, 'it''s', true)`,
	"a IS NOT NULL or a.b.c is null":              `NOT "a" IS NULL OR "a"."b"."c" IS NULL`,
	"a NOT BETWEEN 1 AND 2 AND b = 3":             `NOT ("a" >= 1 AND "a" <= 2) AND "b" = 3`,
	"`order date` = DATE '2026-03-02'":            `"order date" = DATE '2026-03-02'`,
	`"in" = "text"`:                               `"in" = 'text'`,
	"date = '2026' AND größe > 1":                 `"date" = '2026' AND "größe" > 1`,
	"timestamp > timestamp '2026-03-02 09:15:00'": `"timestamp" > TIMESTAMP '2026-03-02T09:15:00'`,
	"t < TIMESTAMP '2026-03-02'":                  `"t" < TIMESTAMP '2026-03-02T00:00:00'`,
	"t < TIMESTAMP '2026-03-02T09:15:00.5+01:00'": `"t" < TIMESTAMP '2026-03-02T09:15:00.5+01:00'`,
}

func TestFiltersParse(t *testing.T) {
	for text, want := range filters {
		e, err := filter.Parse(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := strings.ReplaceAll(filter.Format(e), "`", `"`); got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestWrongFiltersSayWhereAndWhy(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "at character 1: expected a column, found the end",
		"é = 1 b = 2":           `at character 7: expected AND, OR or the end, found "b"`,
		"day = 2026-03-02":      "a date needs quotes: write '2026-03-02'",
		"a = NULL":              "write IS NULL",
		"a = ‘x’":               "typographic quote",
		"a = 'x":                "not closed",
		"a = b":                 "a text in single quotes",
		"year(t) = 2026":        "there are no functions",
		"a LIKE 'x%'":           "no functions, arithmetic or LIKE",
		"a IN ()":               "expected a number",
		"(a = 1":                "expected ), found the end",
		"a = 1; b = 2":          "unexpected ';'",
		"a = 1 -- note":         "unexpected '-'",
		"d = DATE '2026-02-30'": "expected a date",
		"`${x}` = 1":            "expected a column",
		"a = '\xff'":            "not UTF-8",

		strings.Repeat("(", 33) + "a = 1" + strings.Repeat(")", 33): "at most 32 levels",
		strings.Repeat("NOT ", 4000) + "a = 1":                      "at most 32 levels",
		strings.Repeat("(", filter.MaxLength+1):                     "is 16385 bytes long, and the limit is 16384",
	} {
		if _, err := filter.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestTextStaysTextInSpark(t *testing.T) {
	e, err := filter.Parse("`a``b` = 'x\\'' OR ${env:HOME}'")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := filter.SparkSQL(e), "`a``b` = 'x\\\\\\' OR \\u0024{env:HOME}'"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzFilter checks that whatever parses is formatted so that it reads back as the same tree.
func FuzzFilter(f *testing.F) {
	for text := range filters {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := filter.Parse(text)
		if err != nil {
			return
		}
		if spark := filter.SparkSQL(e); strings.Contains(spark, "${") {
			t.Fatalf("Spark would substitute in %s", spark)
		}
		back, err := filter.Parse(filter.Format(e))
		if err != nil && (strings.Contains(err.Error(), "levels of nesting") || len(filter.Format(e)) > filter.MaxLength) {
			return // Format adds brackets and quotes.
		}
		if err != nil || !reflect.DeepEqual(back, e) {
			t.Fatalf("%q was formatted as %q, which read back as %#v: %v", text, filter.Format(e), back, err)
		}
	})
}
