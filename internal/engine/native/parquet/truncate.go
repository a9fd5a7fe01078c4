package parquet

import (
	"slices"
	"unicode/utf8"
)

// LowerBound shortens a value to n characters of text, or else n bytes, without raising it.
func LowerBound(value []byte, n int, text bool) []byte {
	if !text {
		return value[:min(n, len(value))]
	}
	end := 0
	for ; n > 0 && end < len(value); n-- {
		_, size := utf8.DecodeRune(value[end:])
		end += size
	}
	return value[:end]
}

// UpperBound shortens a value like LowerBound, but without lowering it. It is nil if there is no such bound.
func UpperBound(value []byte, n int, text bool) []byte {
	prefix := LowerBound(value, n, text)
	if len(prefix) == len(value) {
		return value
	}
	for len(prefix) > 0 {
		last, size := rune(prefix[len(prefix)-1]), 1
		if text {
			last, size = utf8.DecodeLastRune(prefix)
		}
		prefix = slices.Clip(prefix[:len(prefix)-size])
		switch {
		case !text && last < 0xFF:
			return append(prefix, byte(last+1))
		case !text, last == utf8.MaxRune, last == utf8.RuneError:
		case last == 0xD7FF: // surrogates come next
			return utf8.AppendRune(prefix, 0xE000)
		default:
			return utf8.AppendRune(prefix, last+1)
		}
	}
	return nil
}
