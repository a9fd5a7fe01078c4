package importer

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"icetender/internal/model/policy"
)

// object is a JSON object that remembers which keys were read, so that the others can be named.
// Its readers note a wrong value as a fault and return as if it were absent.
type object struct {
	im      *importer
	line    int
	members []member
	index   map[string]int
}

type member struct {
	key            string
	line           int
	value          any
	read, repeated bool
}

func (o *object) has(key string) bool {
	i, ok := o.index[fold(key)]
	return ok && o.members[i].value != nil
}

func (o *object) fault(key, format string, args ...any) {
	line := o.line
	if i, ok := o.index[fold(key)]; ok {
		key, line = o.members[i].key, o.members[i].line
	}
	o.im.faults = append(o.im.faults, fmt.Errorf("%s:%d: %s: %s", o.im.file, line, key, fmt.Sprintf(format, args...)))
}

func (o *object) get(key string) any {
	i, ok := o.index[fold(key)]
	if !ok {
		return nil
	}
	m := &o.members[i]
	if m.repeated && !m.read {
		o.fault(key, "the key is there twice; keep one")
	}
	m.read = true
	return m.value
}

// skip marks keys that describe a policy and do not change what it does.
func (o *object) skip(keys ...string) {
	for _, key := range keys {
		o.get(key)
	}
}

func (o *object) unread() []string {
	var keys []string
	for _, m := range o.members {
		if list, isList := m.value.([]any); !m.read && m.value != nil && m.value != "" && (!isList || len(list) > 0) {
			keys = append(keys, m.key)
		}
	}
	return keys
}

// object reads a nested object, which Terraform puts in a list of one and Polaris in a string. An absent one is empty.
func (o *object) object(key string) *object {
	v := o.get(key)
	if text, ok := v.(string); ok {
		values, err := o.im.decode([]byte(text), o.members[o.index[fold(key)]].line)
		if v = values; err != nil {
			v = text
		}
	}
	if list, ok := v.([]any); ok && len(list) <= 1 {
		v = append(list, nil)[0]
	}
	nested, ok := v.(*object)
	if !ok {
		if v != nil {
			o.fault(key, "expected a JSON object")
		}
		return &object{im: o.im, line: o.line}
	}
	return nested
}

// text reads a string, a number or a boolean.
func (o *object) text(key string) string {
	switch v := o.get(key).(type) {
	case nil:
	case string, bool, json.Number:
		text := strings.TrimSpace(fmt.Sprint(v))
		if strings.ContainsRune(text, '\uFFFD') {
			o.fault(key, "not UTF-8; save the file as UTF-8")
		}
		return text
	default:
		o.fault(key, "expected a plain value; resolve any reference first")
	}
	return ""
}

func (o *object) texts(key string) []string {
	list, ok := o.get(key).([]any)
	if !ok && o.has(key) {
		return []string{o.text(key)}
	}
	var texts []string
	for _, item := range list {
		text, ok := item.(string)
		if !ok {
			o.fault(key, "expected a list of strings")
		}
		texts = append(texts, text)
	}
	return texts
}

func (o *object) boolean(key string) (value, set bool) {
	text := o.text(key)
	if text == "" {
		return false, false
	}
	value, err := policy.ParseBool(text)
	if err != nil {
		o.fault(key, "%v", err)
	}
	return value, err == nil
}

func (o *object) number(key string, most float64) (float64, bool) {
	text := o.text(key)
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	if inRange := n >= 0 && n <= most; err != nil || !inRange {
		o.fault(key, "expected a number from 0 to %.0f", most)
		return 0, false
	}
	return n, true
}
