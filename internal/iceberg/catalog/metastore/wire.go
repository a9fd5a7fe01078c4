package metastore

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/thrift/lib/go/thrift"
)

// record is a Thrift struct, by field id. Nothing is generated from Hive's definitions, because a table has to go back
// with the fields that a later Hive has added. A value is a bool, an int8, int16, int32 or int64, a float64, a string, a
// record, a list or a dictionary.
type record map[int16]any

// list is a Thrift list or set.
type list struct {
	kind, of thrift.TType
	items    []any
}

// dictionary is a Thrift map.
type dictionary struct {
	from, to thrift.TType
	pairs    [][2]any
}

// field is the zero value if the record lacks it.
func field[T any](r record, id int16) T {
	value, _ := r[id].(T)
	return value
}

func items[T any](l list) (all []T) {
	for _, item := range l.items {
		if value, ok := item.(T); ok {
			all = append(all, value)
		}
	}
	return all
}

func listOf[T any](values ...T) list {
	var zero T
	l := list{kind: thrift.LIST, of: typeOf(zero)}
	for _, value := range values {
		l.items = append(l.items, value)
	}
	return l
}

func (d dictionary) strings() map[string]string {
	all := map[string]string{}
	for _, pair := range d.pairs {
		key, _ := pair[0].(string)
		all[key], _ = pair[1].(string)
	}
	return all
}

func dictionaryOf(all map[string]string) dictionary {
	d := dictionary{from: thrift.STRING, to: thrift.STRING}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		d.pairs = append(d.pairs, [2]any{key, all[key]})
	}
	return d
}

func typeOf(value any) thrift.TType {
	switch v := value.(type) {
	case bool:
		return thrift.BOOL
	case int8:
		return thrift.BYTE
	case int16:
		return thrift.I16
	case int32:
		return thrift.I32
	case int64:
		return thrift.I64
	case float64:
		return thrift.DOUBLE
	case record:
		return thrift.STRUCT
	case list:
		return v.kind
	case dictionary:
		return thrift.MAP
	}
	return thrift.STRING
}

// Write implements thrift.TStruct.
func (r record) Write(ctx context.Context, p thrift.TProtocol) error {
	for _, id := range slices.Sorted(maps.Keys(r)) {
		if err := p.WriteFieldBegin(ctx, "", typeOf(r[id]), id); err != nil {
			return err
		}
		if err := write(ctx, p, r[id]); err != nil {
			return err
		}
	}
	return p.WriteFieldStop(ctx)
}

// write leaves out the calls that end a value, since the binary protocol has no bytes for them.
func write(ctx context.Context, p thrift.TProtocol, value any) (err error) {
	var rest []any
	switch v := value.(type) {
	case bool:
		return p.WriteBool(ctx, v)
	case int8:
		return p.WriteByte(ctx, v)
	case int16:
		return p.WriteI16(ctx, v)
	case int32:
		return p.WriteI32(ctx, v)
	case int64:
		return p.WriteI64(ctx, v)
	case float64:
		return p.WriteDouble(ctx, v)
	case string:
		return p.WriteString(ctx, v)
	case record:
		return v.Write(ctx, p)
	case list:
		rest, err = v.items, p.WriteListBegin(ctx, v.of, len(v.items))
	case dictionary:
		for _, pair := range v.pairs {
			rest = append(rest, pair[:]...)
		}
		err = p.WriteMapBegin(ctx, v.from, v.to, len(v.pairs))
	default:
		return fmt.Errorf("a %T is no Thrift value", value)
	}
	for i := 0; i < len(rest) && err == nil; i++ {
		err = write(ctx, p, rest[i])
	}
	return err
}

// Read implements thrift.TStruct.
func (r record) Read(ctx context.Context, p thrift.TProtocol) error { return r.read(ctx, p, 0) }

func (r record) read(ctx context.Context, p thrift.TProtocol, depth int) error {
	for {
		_, kind, id, err := p.ReadFieldBegin(ctx)
		if err != nil || kind == thrift.STOP {
			return err
		}
		if r[id], err = read(ctx, p, kind, depth+1); err != nil {
			return err
		}
	}
}

func read(ctx context.Context, p thrift.TProtocol, kind thrift.TType, depth int) (any, error) {
	if depth > thrift.DEFAULT_RECURSION_DEPTH {
		return nil, fmt.Errorf("the answer is nested more than %d levels deep", thrift.DEFAULT_RECURSION_DEPTH)
	}
	switch kind {
	case thrift.BOOL:
		return p.ReadBool(ctx)
	case thrift.BYTE:
		return p.ReadByte(ctx)
	case thrift.I16:
		return p.ReadI16(ctx)
	case thrift.I32:
		return p.ReadI32(ctx)
	case thrift.I64:
		return p.ReadI64(ctx)
	case thrift.DOUBLE:
		return p.ReadDouble(ctx)
	case thrift.STRING:
		return p.ReadString(ctx)
	case thrift.STRUCT:
		r := record{}
		return r, r.read(ctx, p, depth)
	case thrift.LIST, thrift.SET:
		of, n, err := p.ReadListBegin(ctx)
		l := list{kind: kind, of: of}
		for ; n > 0 && err == nil; n-- {
			var item any
			item, err = read(ctx, p, of, depth+1)
			l.items = append(l.items, item)
		}
		return l, err
	case thrift.MAP:
		from, to, n, err := p.ReadMapBegin(ctx)
		d := dictionary{from: from, to: to}
		for ; n > 0 && err == nil; n-- {
			var pair [2]any
			if pair[0], err = read(ctx, p, from, depth+1); err == nil {
				pair[1], err = read(ctx, p, to, depth+1)
			}
			d.pairs = append(d.pairs, pair)
		}
		return d, err
	}
	return nil, fmt.Errorf("the answer has a value of the unknown Thrift type %d", kind)
}
