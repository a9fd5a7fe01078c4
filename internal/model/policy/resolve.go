package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"icetender/internal/model/units"
)

// List reads an option of kind List.
func (o Options) List(key string) []string {
	var items []string
	_ = json.Unmarshal([]byte(o[key]), &items) // an unset key reads as nil
	return items
}

// Option finds one of the type's options by its key.
func (s Spec) Option(key string) (Option, bool) {
	i := slices.IndexFunc(s.Options, func(o Option) bool { return o.Key == key })
	if i < 0 {
		return Option{}, false
	}
	return s.Options[i], true
}

// Resolve fills the options that a policy leaves unset from the table's properties, then from the defaults.
// It fails on a property that it needs and cannot read, and on an option that this version does not know,
// since ignoring either could delete more than was meant.
func (s Spec) Resolve(opts Options, tableProps map[string]string) (Resolved, error) {
	for key := range opts {
		if _, ok := s.Option(key); !ok {
			return Resolved{}, fmt.Errorf("%s has no option %q in this version of icetender", s.Name, key)
		}
	}
	r := Resolved{Options: Options{}, Sources: map[string]Source{}}
	for _, o := range s.Options {
		property := strings.TrimSpace(tableProps[o.Property])
		switch {
		case opts.Has(o.Key):
			r.Options[o.Key], r.Sources[o.Key] = opts[o.Key], FromPolicy
		case o.Property != "" && property != "":
			value, err := o.fromProperty(property)
			if err != nil {
				return Resolved{}, fmt.Errorf("table property %s is %q: %w; correct it, or set %s in the policy", o.Property, property, err, o.Key)
			}
			r.Options[o.Key], r.Sources[o.Key] = value, FromTable
		case o.Default != "":
			r.Options[o.Key], r.Sources[o.Key] = o.Default, FromDefault
		}
	}
	return r, nil
}

func (o Option) fromProperty(text string) (string, error) {
	if o.Kind == Duration {
		ms, err := strconv.ParseInt(text, 10, 64)
		if err != nil || ms < 0 {
			return "", errors.New("expected a number of milliseconds")
		}
		// Java's Long.MAX_VALUE is the usual way to say "for ever".
		text = strconv.FormatInt(min(ms, math.MaxInt64/int64(time.Millisecond)), 10) + "ms"
	}
	return o.Canonical(text)
}

// Canonical checks a value as a user writes it, and gives its canonical form.
// A List's text is a JSON array of strings.
func (o Option) Canonical(text string) (string, error) {
	value, err := o.parse(strings.TrimSpace(text))
	if err == nil && o.Check != nil {
		err = o.Check(value)
	}
	return value, err
}

func (o Option) parse(text string) (string, error) {
	switch o.Kind {
	case Bool:
		b, err := ParseBool(text)
		return strconv.FormatBool(b), err
	case Count:
		n, err := ParseCount(text)
		if err != nil || n < o.Min {
			return "", fmt.Errorf("expected a whole number, %d or more", o.Min)
		}
		return strconv.FormatInt(n, 10), nil
	case Size:
		n, err := units.ParseSize(text)
		if err == nil && n < o.Min {
			err = fmt.Errorf("expected a size of %s or more; %d is read as bytes", units.FormatSize(o.Min), n)
		}
		return strconv.FormatInt(n, 10), err
	case Ratio:
		return parseRatio(text)
	case Duration:
		d, err := units.ParseDuration(text)
		return d.String(), err
	case List:
		if json.Unmarshal([]byte(text), new([]string)) != nil {
			return "", errors.New("expected a list")
		}
		return text, nil
	default:
		if len(o.Values) == 0 {
			return text, nil
		}
		if i := slices.IndexFunc(o.Values, func(v string) bool { return strings.EqualFold(v, text) }); i >= 0 {
			return o.Values[i], nil
		}
		return "", fmt.Errorf("expected one of %s", strings.Join(o.Values, ", "))
	}
}

// Display writes a canonical value as a user would.
func (o Option) Display(value string) string {
	one := Options{o.Key: value}
	switch {
	case value == "":
		return ""
	case o.Kind == Size:
		return units.FormatSize(one.Int(o.Key))
	case o.Kind == Duration:
		return units.FormatDuration(one.Duration(o.Key))
	case o.Kind == List:
		return strings.Join(one.List(o.Key), ", ")
	}
	return value
}

// ParseBool reads true and false, and the yes, no, on and off of older YAML, in any case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("expected true or false")
}

var countForm = regexp.MustCompile(`^[-+]?\d+(_\d{3})*(\.0)?$`)

// ParseCount reads a whole number, always in decimal. It takes the 10.0 that some JSON writers make of 10.
func ParseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSuffix(text, ".0"), "_", ""), 10, 64)
	if err != nil || !countForm.MatchString(text) {
		return 0, errors.New("expected a whole number")
	}
	return n, nil
}

func parseRatio(text string) (string, error) {
	digits, percent := strings.CutSuffix(text, "%")
	f, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if percent {
		f /= 100
	}
	if inRange := f >= 0 && f <= 1; err != nil || !inRange {
		return "", errors.New("expected a ratio from 0 to 1, such as 0.3 or 30%")
	}
	return strconv.FormatFloat(f, 'f', -1, 64), nil
}
