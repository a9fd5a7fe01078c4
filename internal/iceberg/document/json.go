package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient reads what encoding/json would. Java writes half of a surrogate pair as it is, in a summary or a column's comment.
var lenient = jsonv2.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// member is one key of a JSON object, with its value as it was written.
type member struct {
	key   string
	value json.RawMessage
}

// object keeps its members in the order in which they were written.
type object []member

func (o object) get(key string) json.RawMessage {
	if i := o.find(key); i >= 0 && string(o[i].value) != "null" {
		return o[i].value
	}
	return nil
}

func (o object) find(key string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.key == key })
}

// with returns a copy in which key has the value. A new key goes last.
func (o object) with(key string, value json.RawMessage) object {
	o = slices.Clone(o)
	if i := o.find(key); i >= 0 {
		o[i].value = value
		return o
	}
	return append(o, member{key, value})
}

func (o object) without(keys ...string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return slices.Contains(keys, m.key) })
}

func (o object) encode() json.RawMessage {
	size := 2
	for _, m := range o {
		size += len(m.key) + len(m.value) + 4
	}
	text := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, encode(m.key)...), ':'), m.value...)
	}
	return append(text, '}')
}

// encode is for strings, numbers and structures of them, which always encode.
func encode(value any) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func encodeList(items []json.RawMessage) json.RawMessage {
	size := 2
	for _, item := range items {
		size += len(item) + 1
	}
	text := append(make([]byte, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, item...)
	}
	return append(text, ']')
}

// appended returns a list of the items that next has after all of old's, if it begins with the very same text. Both
// must be valid JSON.
func appended(old, next json.RawMessage) (added json.RawMessage, grew bool) {
	start, isList := bytes.CutSuffix(old, []byte("]"))
	if !isList || len(next) <= len(start) || !bytes.HasPrefix(next, start) {
		return nil, false
	}
	switch rest := next[len(start):]; rest[0] {
	case ']':
		return []byte("[]"), true
	case ',':
		return append([]byte("["), rest[1:]...), true
	}
	return nil, false
}

// parseObject and parseList take absent text for empty. What they return points into the text.
func parseObject(text []byte) (o object, err error) {
	err = split(text, '{', func(key string, value json.RawMessage) { o = append(o, member{key, value}) })
	return o, err
}

func parseList(text []byte) (items []json.RawMessage, err error) {
	err = split(text, '[', func(_ string, value json.RawMessage) { items = append(items, value) })
	return items, err
}

func split(text []byte, opening jsontext.Kind, yield func(key string, value json.RawMessage)) error {
	if text == nil {
		return nil
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	if token, err := d.ReadToken(); err != nil {
		return err
	} else if token.Kind() != opening {
		return fmt.Errorf("it has %v where %v is expected", token.Kind(), opening)
	}
	for next := d.PeekKind(); next != '}' && next != ']'; next = d.PeekKind() {
		var key string
		if opening == '{' {
			token, err := d.ReadToken()
			if err != nil {
				return err
			}
			key = token.String()
		}
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		end := int(d.InputOffset())
		yield(key, text[end-len(value):end:end])
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if rest := bytes.TrimSpace(text[d.InputOffset():]); len(rest) > 0 {
		return fmt.Errorf("it goes on after its end, with %.20q", rest)
	}
	return nil
}

// integer is the whole number under a key of an object's text, or 0.
func integer(text []byte, key string) (n int64) {
	o, _ := parseObject(text)
	_ = json.Unmarshal(o.get(key), &n)
	return n
}

// stringAt is the string under a key of an object's text, or "".
func stringAt(from []byte, key string) (s string) {
	o, _ := parseObject(from)
	_ = json.Unmarshal(o.get(key), &s)
	return s
}
