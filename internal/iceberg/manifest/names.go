package manifest

import (
	"fmt"
	"strings"
)

// SafeNames spells the names of sibling fields for a file, as Iceberg's Java library does: with only letters, digits
// and underscores, so that readers which split paths at dots find them. Where two would be spelled alike, as a.b and
// a_x2Eb are, the one that had to change gets a longer name. Readers go by field id.
func SafeNames[T any](fields []T, nameOf func(T) string, isLetter, isDigit func(rune) bool) []string {
	names, taken := make([]string, len(fields)), map[string]bool{}
	for i, f := range fields {
		var b strings.Builder
		for at, r := range nameOf(f) {
			switch {
			case isDigit(r) && at == 0:
				b.WriteString("_" + string(r))
			case isLetter(r) || isDigit(r) || r == '_':
				b.WriteRune(r)
			default:
				fmt.Fprintf(&b, "_x%X", r)
			}
		}
		if names[i] = b.String(); names[i] == nameOf(f) {
			taken[names[i]] = true
		}
	}
	for i, f := range fields {
		if names[i] == nameOf(f) && names[i] != "" {
			continue
		}
		for taken[names[i]] || names[i] == "" {
			names[i] += "_"
		}
		taken[names[i]] = true
	}
	return names
}
