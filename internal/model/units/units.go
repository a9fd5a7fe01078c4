// Package units reads and writes sizes, durations and counts as people write them.
package units

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is the unit d in a duration. It is always 24 hours.
const Day = 24 * time.Hour

// Thousands may be grouped by underscores only: 1,500 is one and a half to much of the world.
const number = `(\d+(?:_\d{3})*(?:\.\d+)?)`

var (
	sizeForm     = regexp.MustCompile(`^` + number + `\s*([a-z]*)$`)
	durationTerm = regexp.MustCompile(`^` + number + `\s*([a-zµ]+)\s*`)

	sizeUnits = map[string]int64{
		"": 1, "b": 1, "bytes": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "µs": time.Microsecond, "us": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": Day, "day": Day, "days": Day,
		"w": 7 * Day, "week": 7 * Day, "weeks": 7 * Day,
	}
)

// ParseSize reads a number of bytes, such as 1048576, 256MiB or 1.5 GB.
func ParseSize(s string) (int64, error) {
	m := sizeForm.FindStringSubmatch(strings.ToLower(tidy(s)))
	if m == nil {
		return 0, errors.New("expected a size, such as 256MiB, 256MB or a number of bytes")
	}
	unit, ok := sizeUnits[m[2]]
	switch {
	case !ok && len(m[2]) == 1 && strings.Contains("kmgt", m[2]):
		return 0, fmt.Errorf("expected a size with a full unit: write %[1]s%[2]siB or %[1]s%[2]sB", m[1], strings.ToUpper(m[2]))
	case !ok:
		return 0, errors.New("expected a size in B, KB, MB, GB, TB, KiB, MiB, GiB or TiB")
	case unit == 1 && strings.Contains(m[1], "."):
		return 0, errors.New("expected a whole number of bytes, or a unit as in 1.5GiB")
	}
	n, ok := scale(m[1], unit)
	if !ok {
		return 0, errors.New("expected a size under 8 EiB")
	}
	return n, nil
}

// ParseDuration reads a length of time, such as 90s, 36h, 7d, 1d12h or 7 days.
func ParseDuration(s string) (time.Duration, error) {
	rest := tidy(s)
	if rest == "0" {
		return 0, nil
	}
	if strings.HasSuffix(rest, "M") {
		return 0, errors.New("expected a duration, but M could mean minutes or months: write m for minutes, or a number of days as in 30d")
	}
	rest = strings.ToLower(rest)
	var total int64
	for {
		m := durationTerm.FindStringSubmatch(rest)
		if m == nil || durationUnits[m[2]] == 0 {
			return 0, errors.New("expected a duration with its unit, such as 90s, 10m, 36h or 7d")
		}
		n, ok := scale(m[1], int64(durationUnits[m[2]]))
		if !ok || n > math.MaxInt64-total {
			return 0, errors.New("expected a duration under 292 years")
		}
		total += n
		if rest = rest[len(m[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}

// tidy trims s, and replaces each stretch of white space inside it with one space.
func tidy(s string) string { return strings.Join(strings.Fields(s), " ") }

// scale multiplies a decimal by a unit without rounding on the way.
func scale(decimal string, unit int64) (int64, bool) {
	if len(decimal) > 40 {
		return 0, false
	}
	r, ok := new(big.Rat).SetString(strings.ReplaceAll(decimal, "_", ""))
	if !ok {
		return 0, false
	}
	r.Mul(r, big.NewRat(unit, 1))
	n := new(big.Int).Quo(r.Num(), r.Denom())
	return n.Int64(), n.IsInt64()
}

// FormatSize writes bytes for people, to one decimal place: "192 MiB", "8.7 MiB", "512 B".
func FormatSize(bytes int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	value, i := float64(bytes), 0
	for ; math.Abs(value) >= 1023.95; i++ {
		value /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + units[i]
}

// FormatDuration writes a duration for people, in its two largest units: "7d", "1d12h", "1m30s", "1.5s", "250ms".
func FormatDuration(d time.Duration) string {
	two := func(big time.Duration, bigName string, small time.Duration, smallName string) string {
		text := strconv.FormatInt(int64(d/big), 10) + bigName
		if rest := (d % big).Abs() / small; rest > 0 {
			text += strconv.FormatInt(int64(rest), 10) + smallName
		}
		return text
	}
	switch size := d.Abs(); {
	case size >= Day:
		return two(Day, "d", time.Hour, "h")
	case size >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case size >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	case size >= time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	default:
		return d.Round(time.Millisecond).String()
	}
}
