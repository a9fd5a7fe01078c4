package document

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// Default is a column's default value that is a number.
type Default struct {
	FieldID int
	// Key is initial-default or write-default, and Value the number as it is written.
	Column, Type, Key, Value string
}

// LacksPoint reports whether a floating-point default is written as a whole number, which Iceberg's Java library
// cannot parse.
func (d Default) LacksPoint() bool {
	return (d.Type == "float" || d.Type == "double") && !strings.ContainsAny(d.Value, ".eE")
}

// Respelling changes how a default is written, in every schema that has it so. Both spellings must be the same float64.
type Respelling struct {
	Default
	To string
}

var schemaKeys = []string{"schemas", "schema"}

// Defaults are the numeric defaults in all of the document's schemas.
func (d *Document) Defaults() (all []Default, err error) {
	members, err := d.members()
	for _, key := range schemaKeys {
		all = append(all, DefaultsIn(members.get(key))...)
	}
	return all, err
}

// DefaultsIn are the numeric defaults in a schema's JSON.
func DefaultsIn(schema []byte) (all []Default) {
	mapDefaults(schema, func(d Default) string {
		all = append(all, d)
		return d.Value
	})
	return all
}

// mapDefaults gives each numeric default in some JSON the spelling that spell returns. Whatever holds no changed
// default stays byte for byte.
func mapDefaults(text json.RawMessage, spell func(Default) string) json.RawMessage {
	if !bytes.Contains(text, []byte(`-default"`)) {
		return text
	}
	changed := false
	update := func(value *json.RawMessage, next json.RawMessage) {
		changed, *value = changed || !bytes.Equal(*value, next), next
	}
	if items, err := parseList(text); err == nil {
		for i := range items {
			update(&items[i], mapDefaults(items[i], spell))
		}
		if changed {
			return encodeList(items)
		}
		return text
	}
	fields, _ := parseObject(text)
	for i, m := range fields {
		if m.key != "initial-default" && m.key != "write-default" {
			update(&fields[i].value, mapDefaults(m.value, spell))
		} else if strings.ContainsRune("-0123456789", rune(m.value[0])) {
			d := Default{int(integer(text, "id")), stringAt(text, "name"), stringAt(text, "type"), m.key, string(m.value)}
			update(&fields[i].value, json.RawMessage(spell(d)))
		}
	}
	if changed {
		return fields.encode()
	}
	return text
}

func (w *editor) respell(respellings []Respelling) {
	for _, key := range schemaKeys {
		if text := w.members.get(key); text != nil && len(respellings) > 0 {
			w.set(key, mapDefaults(text, func(d Default) string {
				if i := slices.IndexFunc(respellings, func(r Respelling) bool { return r.Default == d }); i >= 0 {
					return respellings[i].To
				}
				return d.Value
			}))
		}
	}
}
