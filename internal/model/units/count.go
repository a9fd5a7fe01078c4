package units

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Number groups thousands, as in "1,234,567".
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Count writes a number with its noun, as in "1 table" and "2 policies". It does not group thousands, so that a
// program can pick a figure out of a reason.
func Count[N int | int64](n N, noun string) string { return fmt.Sprint(n, " ", nounFor(n, noun)) }

// GroupedCount is Count for a terminal, as in "1,200 files".
func GroupedCount[N int | int64](n N, noun string) string { return Number(n) + " " + nounFor(n, noun) }

// Percent writes a share as "12%", and a small one as "0.4%".
func Percent(share float64) string {
	switch percent := 100 * share; {
	case percent > 0 && percent < 0.05:
		return "under 0.1%"
	case percent < 9.95:
		return humanize.FtoaWithDigits(math.Round(10*percent)/10, 1) + "%"
	default:
		return fmt.Sprintf("%.0f%%", percent)
	}
}

func nounFor[N int | int64](n N, noun string) string {
	return Plural(n, noun, english.PluralWord(2, noun, ""))
}

// Plural picks the words that agree with a number, such as "is" or "are".
func Plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}
