package native

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/outcome"
)

// partitionValue is a manifest's partition value as the column stores it.
func partitionValue(value any, f *field) ([]byte, error) {
	plain, ok := plainValue(value, f)
	if !ok {
		return nil, outcome.Unsupported(outcome.CodeUnsupportedType, "the native engine cannot convert the partition value %v to %s, the type of column %s", value, f.Type, f.fullName)
	}
	return plain, nil
}

// numericDefaults are the initial defaults that are numbers, by field id, with every digit. iceberg-go parses
// them as float64, which rounds a large long.
type numericDefaults map[int]json.Number

func numericDefaultsOf(schemas map[int]json.RawMessage) (numericDefaults, error) {
	numbers := numericDefaults{}
	// A later schema may have widened a column, and its default with it.
	for _, id := range slices.Sorted(maps.Keys(schemas)) {
		var tree any
		decoder := json.NewDecoder(bytes.NewReader(schemas[id]))
		decoder.UseNumber()
		if err := decoder.Decode(&tree); err != nil {
			return nil, err
		}
		numbers.collect(tree)
	}
	return numbers, nil
}

func (n numericDefaults) collect(tree any) {
	node, _ := tree.(map[string]any)
	if value, isNumber := node["initial-default"].(json.Number); isNumber {
		id, _ := strconv.Atoi(fmt.Sprint(node["id"]))
		n[id] = value
	}
	fields, _ := node["fields"].([]any)
	for _, child := range append(fields, node["type"], node["element"], node["key"], node["value"]) {
		if _, nested := child.(map[string]any); nested {
			n.collect(child)
		}
	}
}

func (n numericDefaults) restore(l *layout) {
	for _, leaf := range l.leaves {
		if _, rounded := leaf.InitialDefault.(float64); rounded {
			leaf.InitialDefault = n[leaf.ID]
		}
	}
}

// defaultValue is a field's initial default, which the schema holds as JSON, as the column stores it.
func defaultValue(f *field) ([]byte, error) {
	value, err := f.InitialDefault, error(nil)
	switch v := value.(type) {
	case string:
		value, err = parseDefault(v, f.Type)
	case json.Number:
		if isInteger(f.leaf) {
			value, err = v.Int64()
		} else {
			value, err = v.Float64()
		}
	}
	plain, ok := plainValue(value, f)
	if err != nil || !ok {
		return nil, outcome.Unsupported(outcome.CodeUnsupportedType, "the native engine cannot convert the default %v to %s, the type of column %s", f.InitialDefault, f.Type, f.fullName)
	}
	return plain, nil
}

func parseDefault(text string, t iceberg.Type) (any, error) {
	switch t.(type) {
	case iceberg.BinaryType, iceberg.FixedType:
		return hex.DecodeString(text)
	case iceberg.UUIDType:
		return hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	case iceberg.TimestampNsType:
		return time.Parse("2006-01-02T15:04:05", text)
	case iceberg.TimestampTzNsType:
		return time.Parse(time.RFC3339, text)
	}
	return iceberg.StringLiteral(text).To(t)
}

func plainValue(value any, f *field) ([]byte, bool) {
	leaf := f.leaf
	decimal, isDecimal := f.Type.(iceberg.DecimalType)
	switch v := value.(type) {
	case iceberg.DecimalLiteral:
		return plainValue(iceberg.Decimal(v), f)
	case iceberg.Decimal:
		unscaled := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(v.Val.HighBits())), v.Val.LowBits())
		plain, fits := appendDecimal(nil, bigEndian(parquet.Leaf{}, unscaled), leaf)
		return plain, fits && isDecimal && v.Scale == decimal.Scale()
	case time.Time:
		switch f.Type.(type) {
		case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
			return appendInteger(nil, v.UnixNano(), 8)
		}
	}
	switch v := reflect.ValueOf(value); {
	case !v.IsValid() || isDecimal:
	case v.Kind() == reflect.Bool && leaf.Type == format.Boolean:
		if v.Bool() {
			return []byte{1}, true
		}
		return []byte{0}, true
	case v.CanInt() && isInteger(leaf):
		return appendInteger(nil, v.Int(), leaf.Width)
	case v.CanFloat() && leaf.Type == format.Float:
		return le.AppendUint32(nil, math.Float32bits(float32(v.Float()))), true
	case v.CanFloat() && leaf.Type == format.Double:
		return le.AppendUint64(nil, math.Float64bits(v.Float())), true
	case v.Kind() == reflect.String && leaf.Type == format.ByteArray:
		return append([]byte{}, v.String()...), true
	case (v.Kind() == reflect.Slice || v.Kind() == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8 && isBytes(leaf):
		plain := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(plain), v)
		return plain, leaf.Width == 0 || leaf.Width == len(plain)
	}
	return nil, false
}
