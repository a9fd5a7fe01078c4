package native

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

type kind byte

const (
	primitiveKind kind = iota
	structKind
	listKind
	mapKind
)

// field is a node of the schema that is read into and written.
type field struct {
	iceberg.NestedField
	kind     kind
	fullName string
	// def is the definition level from which the field is not null. A list or map has entries from the next level.
	// rep is its repetition level.
	def, rep byte
	// path leads from a top-level field to this one.
	path []*field
	leaf parquet.Leaf
}

// layout is an Iceberg schema as Parquet holds it.
type layout struct {
	leaves   []*field
	elements []parquet.Element
	paths    [][]string
}

// maxDepth keeps levels within a byte.
const maxDepth = 100

func newLayout(fields []iceberg.NestedField) (*layout, error) {
	l := &layout{}
	err := l.addGroup(parquet.Element{Name: "table"}, &field{}, nil, fields)
	return l, err
}

func (l *layout) addGroup(element parquet.Element, parent *field, names []string, fields []iceberg.NestedField) error {
	// A column of the type unknown is always null, and is not stored.
	fields = slices.DeleteFunc(slices.Clone(fields), func(f iceberg.NestedField) bool {
		return parent.kind <= structKind && f.Type.Equals(iceberg.UnknownType{})
	})
	if len(fields) == 0 || len(parent.path) > maxDepth {
		return outcome.Unsupported(outcome.CodeUnsupportedType, "the native engine cannot write the struct %q, because it has no columns to store or is nested more than %d levels deep", parent.fullName, maxDepth)
	}
	element.Children = thrift.New(int32(len(fields)))
	l.elements = append(l.elements, element)
	stored := manifest.SafeNames(fields, func(f iceberg.NestedField) string { return f.Name }, unicode.IsLetter, unicode.IsDigit)
	for i, f := range fields {
		if err := l.add(parent, append(slices.Clip(names), stored[i]), f); err != nil {
			return err
		}
	}
	return nil
}

// add takes the stored names of the field's path, its own last.
func (l *layout) add(parent *field, names []string, nested iceberg.NestedField) error {
	f := &field{NestedField: nested, fullName: strings.TrimPrefix(parent.fullName+"."+nested.Name, "."), def: parent.def, rep: parent.rep}
	f.path = append(slices.Clip(parent.path), f)
	if parent.kind >= listKind {
		f.def++
		f.rep++
	}
	element := parquet.Element{Name: names[len(names)-1], FieldID: thrift.New(int32(f.ID)), Repetition: thrift.New(format.Required)}
	if !f.Required {
		f.def++
		element.Repetition.V = format.Optional
	}
	repeated := func(name string, converted deprecated.ConvertedType, logical format.LogicalTypeValue, fields ...iceberg.NestedField) error {
		element.Children, element.Converted, element.Logical.Value = thrift.New[int32](1), thrift.New(converted), logical
		l.elements = append(l.elements, element)
		return l.addGroup(parquet.Element{Name: name, Repetition: thrift.New(format.Repeated)}, f, append(names, name), fields)
	}
	switch t := f.Type.(type) {
	case *iceberg.StructType:
		f.kind = structKind
		return l.addGroup(element, f, names, t.FieldList)
	case *iceberg.ListType:
		f.kind = listKind
		return repeated("list", deprecated.List, &format.ListType{}, t.ElementField())
	case *iceberg.MapType:
		f.kind = mapKind
		return repeated("key_value", deprecated.Map, &format.MapType{}, t.KeyField(), t.ValueField())
	}
	if !describe(&element, f.Type) {
		return outcome.Unsupported(outcome.CodeUnsupportedType, "column %s is of type %s, which the native engine cannot rewrite", f.fullName, f.Type)
	}
	f.leaf = leafOf(&element, f.def, f.rep)
	l.leaves, l.elements, l.paths = append(l.leaves, f), append(l.elements, element), append(l.paths, names)
	return nil
}

// describe gives an element the Parquet type that the Iceberg specification sets for t.
func describe(e *parquet.Element, t iceberg.Type) bool {
	set := func(physical format.Type, logical format.LogicalTypeValue, converted ...deprecated.ConvertedType) {
		e.Type, e.Logical.Value = thrift.New(physical), logical
		if len(converted) > 0 {
			e.Converted = thrift.New(converted[0])
		}
	}
	micros, nanos := format.TimeUnit{Value: &format.MicroSeconds{}}, format.TimeUnit{Value: &format.NanoSeconds{}}
	switch t := t.(type) {
	case iceberg.BooleanType:
		set(format.Boolean, nil)
	case iceberg.Int32Type:
		set(format.Int32, nil)
	case iceberg.Int64Type:
		set(format.Int64, nil)
	case iceberg.Float32Type:
		set(format.Float, nil)
	case iceberg.Float64Type:
		set(format.Double, nil)
	case iceberg.DateType:
		set(format.Int32, &format.DateType{}, deprecated.Date)
	case iceberg.TimeType:
		set(format.Int64, &format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case iceberg.TimestampType:
		set(format.Int64, &format.TimestampType{Unit: micros}, deprecated.TimestampMicros)
	case iceberg.TimestampTzType:
		set(format.Int64, &format.TimestampType{Unit: micros, IsAdjustedToUTC: true}, deprecated.TimestampMicros)
	case iceberg.TimestampNsType:
		set(format.Int64, &format.TimestampType{Unit: nanos})
	case iceberg.TimestampTzNsType:
		set(format.Int64, &format.TimestampType{Unit: nanos, IsAdjustedToUTC: true})
	case iceberg.StringType:
		set(format.ByteArray, &format.StringType{}, deprecated.UTF8)
	case iceberg.BinaryType:
		set(format.ByteArray, nil)
	case iceberg.UUIDType:
		set(format.FixedLenByteArray, &format.UUIDType{})
		e.Length.Set(16)
	case iceberg.FixedType:
		set(format.FixedLenByteArray, nil)
		e.Length.Set(int32(t.Len()))
		return t.Len() > 0
	case iceberg.DecimalType:
		e.Precision, e.Scale = thrift.New(int32(t.Precision())), thrift.New(int32(t.Scale()))
		set(format.FixedLenByteArray, &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}, deprecated.Decimal)
		switch {
		case t.Precision() <= 9:
			e.Type.V = format.Int32
		case t.Precision() <= 18:
			e.Type.V = format.Int64
		default:
			e.Length.Set(int32(math.Ceil((float64(t.Precision())*math.Log2(10) + 1) / 8)))
		}
	default:
		return false
	}
	return true
}

var widths = map[format.Type]int{format.Boolean: 1, format.Int32: 4, format.Float: 4, format.Int64: 8, format.Double: 8, format.Int96: 12}

func leafOf(e *parquet.Element, def, rep byte) parquet.Leaf {
	leaf := parquet.Leaf{Type: e.Type.V, Width: widths[e.Type.V], MaxDef: def, MaxRep: rep}
	if leaf.Type == format.FixedLenByteArray {
		_, leaf.Signed = scaleOf(e)
		leaf.Width = int(e.Length.V)
	}
	return leaf
}
