package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

// value is a node at a place in the file. Its readers report what is wrong and return a zero value, so that one reading
// of the file finds every fault.
type value struct {
	*node
	*report
	// key is the value's own, and path leads to it from the top.
	key, path string
	keyLine   int
}

func (v value) fault(format string, args ...any) { v.faultAt(v.keyLine, v.path, format, args...) }

func (v value) warn(format string, args ...any) {
	if len(v.warnings) < maxFaults {
		v.warnings = append(v.warnings, Fault{v.file, v.keyLine, v.path, fmt.Sprintf(format, args...)})
	}
}

// check reports an error, and whether there was none.
func (v value) check(err error) bool {
	if err != nil {
		v.fault("%v", err)
	}
	return err == nil
}

func (v value) child(p pair) value {
	return value{p.value, v.report, p.key, strings.TrimPrefix(v.path+"."+shown(p.key), "."), p.line}
}

// at is the value under a key. An absent one is null, on its parent's line.
func (v value) at(key string) value {
	if i := slices.IndexFunc(v.pairs, func(p pair) bool { return p.key == key }); i >= 0 {
		return v.child(v.pairs[i])
	}
	return v.child(pair{key, v.keyLine, &node{}})
}

// members are a mapping's values. A key with nothing under it is an empty mapping.
func (v value) members() []value {
	if v.kind != mapping && v.kind != null {
		v.fault("expected keys and values, each written key: value, with a space after the colon")
	}
	var members []value
	for _, p := range v.pairs {
		if strings.ContainsAny(p.key, ":=") && p.value.kind == null {
			v.child(p).fault("expected key: value, with a space after the colon")
			continue
		}
		members = append(members, v.child(p))
	}
	return members
}

// properties are members with nested keys joined by dots, since s3: {region: x} means s3.region: x.
func (v value) properties() []value {
	var flat []value
	lines := map[string]int{}
	for _, m := range v.members() {
		inner := []value{m}
		if m.kind == mapping {
			inner = m.properties()
		}
		for _, p := range inner {
			if m.kind == mapping {
				p.key = m.key + "." + p.key
			}
			if first, repeated := lines[p.key]; repeated {
				p.fault("duplicate key, already set on line %d; keep one", first)
			}
			lines[p.key] = p.keyLine
			flat = append(flat, p)
		}
	}
	return flat
}

// elements are a list's values. One value alone is a list of one.
func (v value) elements() []value {
	switch v.kind {
	case scalar:
		return []value{v}
	case mapping:
		v.fault("expected a list: start each entry with a dash, or write [a, b]")
	}
	elements := make([]value, len(v.items))
	for i, item := range v.items {
		elements[i] = value{item, v.report, v.key, v.path, item.line}
	}
	return elements
}

// scalar is the value's text, trimmed.
func (v value) scalar() (string, bool) {
	text := strings.TrimSpace(v.text)
	switch {
	case v.kind == list || v.kind == mapping:
		v.fault("expected a single value, not a list or a mapping")
	case text == "":
		v.fault("expected a value; write one, or remove the key")
	}
	return text, text != ""
}

// parsed reads a scalar with one of policy's parsers.
func parsed[T any](v value, parse func(string) (T, error)) (result T, ok bool) {
	text, ok := v.scalar()
	if !ok {
		return result, false
	}
	result, err := parse(text)
	return result, v.check(err)
}

func (v value) boolean() bool {
	b, _ := parsed(v, policy.ParseBool)
	return b
}

func (v value) integer(least, most int64) int {
	n, _ := parsed(v, func(text string) (int64, error) {
		n, err := policy.ParseCount(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return n, nil
	})
	return int(n)
}

func (v value) duration() (time.Duration, bool) { return parsed(v, units.ParseDuration) }

// oneOf reads one of a few words, in any case.
func (v value) oneOf(valid ...string) string {
	text, ok := v.scalar()
	if i := slices.IndexFunc(valid, func(word string) bool { return strings.EqualFold(word, text) }); i >= 0 {
		return valid[i]
	}
	if ok {
		v.fault("expected one of %s%s", strings.Join(valid, ", "), v.suggest(text, valid))
	}
	return ""
}

// reference reads the name of something that another section defines.
func (v value) reference(section string, defined []string) string {
	text, ok := v.scalar()
	switch {
	case !ok || slices.Contains(defined, text):
		return text
	case len(defined) == 0:
		v.fault("expected a name from the top-level %s section, but that section defines none", section)
	default:
		v.fault("expected a name from the top-level %s section (%s)%s", section, some(defined), v.suggest(text, defined))
	}
	return ""
}

func some(names []string) string {
	if len(names) > 20 {
		return strings.Join(names[:20], ", ") + ", …"
	}
	return strings.Join(names, ", ")
}

// A catalog's name is also a Spark catalog's and part of a URL, so it allows less than the others.
var (
	nameForm        = regexp.MustCompile(`^[\p{L}\p{N}_]([\p{L}\p{M}\p{N}_. -]{0,98}[\p{L}\p{M}\p{N}_.-])?$`)
	catalogNameForm = regexp.MustCompile(`^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]{0,99}$`)
)

// The schema's patterns for names are looser, since not every validator knows \p.
const (
	namePattern        = `^([A-Za-z0-9_. -]|[^\x00-\x7f]){1,100}$`
	catalogNamePattern = `^([A-Za-z0-9_-]|[^\x00-\x7f]){1,100}$`
)

func (v value) checkName(text string) {
	if !nameForm.MatchString(text) {
		v.fault("expected a name of up to 100 letters, digits, dashes, underscores, dots and spaces")
	}
}

// field is one key of a mapping: how it is read into a T, and what the JSON Schema says of it.
type field[T any] struct {
	key, doc string
	schema   object
	// optional says that null is the same as leaving the key out.
	optional bool
	read     func(l *loader, into *T, v value)
}

func keysOf[T any](fields []field[T]) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// readFields reads the known keys, in the order of fields, and returns the members that are left.
func readFields[T any](l *loader, fields []field[T], into *T, members []value) []value {
	for _, f := range fields {
		if i := slices.IndexFunc(members, func(m value) bool { return m.key == f.key }); i >= 0 {
			if !f.optional || members[i].kind != null {
				f.read(l, into, members[i])
			}
			members = slices.Delete(members, i, i+1)
		}
	}
	return members
}

const onlyInAuth = "credentials belong only in a profile under the top-level auth section"

// unknown reports a key that does not belong where it is.
func (v value) unknown(valid []string) {
	switch suggestion := v.suggest(v.key, valid); {
	case policy.CredentialShaped(v.key):
		v.fault("this looks like a credential, and %s", onlyInAuth)
	case len(valid) == 0:
		v.fault("unknown key; none is expected here")
	default:
		v.fault("unknown key; expected one of %s%s", some(valid), suggestion)
	}
}

// require reports a missing key, unless one of the unknown keys is a misspelling of it, which has been reported
// already.
func (v value) require(key, expected string, unknown []value) {
	present := slices.ContainsFunc(v.pairs, func(p pair) bool { return p.key == key })
	if !present && !slices.ContainsFunc(unknown, func(u value) bool { return v.suggest(u.key, []string{key}) != "" }) {
		v.fault("%s is missing; expected %s", key, expected)
	}
}
