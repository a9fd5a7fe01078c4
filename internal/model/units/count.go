package units

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Number groups thousands, as in "1,234,567".
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Count writes a number with its noun, as in "1 table", "2 policies" and "1,200 files".
func Count[N int | int64](n N, noun string) string {
	return Number(n) + " " + Plural(n, noun, english.PluralWord(2, noun, ""))
}

// Plural picks the words that agree with a number, such as "is" or "are".
func Plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}
