package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"

	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

// maxFaults is how many faults are reported before the rest are only counted.
const maxFaults = 50

// Fault is one thing wrong with a file. It never repeats a value that could be a secret.
type Fault struct {
	File string `json:"file"`
	// Line is 0 for a fault of the whole file.
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

func (f Fault) String() string {
	text := f.File
	if f.Line > 0 {
		text += ":" + strconv.Itoa(f.Line)
	}
	if f.Key != "" {
		text += ": " + f.Key
	}
	return text + ": " + f.Message
}

// Faults is the error for a wrong file: one line each, in the file's order.
type Faults []Fault

func (fs Faults) Error() string { return strings.Join(fs.lines(), "\n") }

func (fs Faults) lines() []string {
	var lines []string
	for _, f := range fs {
		lines = append(lines, f.String())
	}
	return lines
}

type report struct {
	file             string
	faults, warnings Faults
	unreported       int
}

func (r *report) faultAt(line int, key, format string, args ...any) {
	if len(r.faults) == maxFaults {
		r.unreported++
		return
	}
	r.faults = append(r.faults, Fault{r.file, line, key, fmt.Sprintf(format, args...)})
}

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	faults := byLine(r.faults)
	if r.unreported > 0 {
		faults = append(faults, Fault{File: r.file, Message: fmt.Sprintf("and %d more %s", r.unreported, units.Plural(r.unreported, "fault", "faults"))})
	}
	return faults
}

func byLine(faults Faults) Faults {
	return slices.SortedStableFunc(slices.Values(faults), func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
}

// suggest is "; did you mean …?" if one of the valid spellings is near enough to be what was meant.
func (r *report) suggest(typed string, valid []string) string {
	if len(r.faults) == maxFaults {
		return ""
	}
	if best, distance := nearest(typed, valid); distance <= max(2, len(typed)/3) {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}

// nearest finds the valid spelling that is closest to what was typed, ignoring case and punctuation. If one contains
// the other, as min-interval-ms contains minInterval, they count as close.
func nearest(typed string, valid []string) (best string, distance int) {
	a, distance := letters(typed), 1<<30
	for _, candidate := range valid {
		b := letters(candidate)
		d := levenshtein.Distance(a, b, nil)
		if min(len(a), len(b)) >= 5 && (strings.Contains(a, b) || strings.Contains(b, a)) {
			d = min(d, max(2, len(typed)/3))
		}
		if d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text[:min(len(text), MaxKeyLength)])
}

// shown returns the part of a key that a message may repeat. If the space or the colon is left out of "token: abc", the
// secret becomes part of the key.
func shown(key string) string {
	if word, _, more := strings.Cut(key, " "); more && policy.CredentialShaped(word) {
		key = word + ":"
	}
	if i := strings.IndexFunc(key, func(r rune) bool { return r == ':' || r == '=' || unicode.IsControl(r) }); i >= 0 {
		return key[:i] + "…"
	}
	return key
}
