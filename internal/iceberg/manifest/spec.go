package manifest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icetender/internal/model/units"
)

// Spec is a partition spec with its fields' types.
type Spec struct {
	ID     int
	Fields []PartitionField
	// schema goes into the header of the spec's manifests, as the table's metadata spells it.
	schema   json.RawMessage
	schemaID int
}

// PartitionField is a field of a Spec. Type is nil if no schema has its source column any more.
type PartitionField struct {
	iceberg.PartitionField
	Type iceberg.Type
}

// NewSpec types a spec. Each source column is taken from the first of the schemas that has it.
// written has the schemas' JSON, by id.
func NewSpec(spec iceberg.PartitionSpec, schemas []*iceberg.Schema, written map[int]json.RawMessage) *Spec {
	s := &Spec{ID: spec.ID()}
	for _, f := range spec.Fields() {
		typed := PartitionField{PartitionField: f}
		for _, schema := range schemas {
			if source, ok := schema.FindTypeByID(f.SourceID()); ok {
				typed.Type = f.Transform.ResultType(source)
				break
			}
		}
		s.Fields = append(s.Fields, typed)
	}
	for _, schema := range schemas {
		if !slices.ContainsFunc(s.Fields, func(f PartitionField) bool { _, ok := schema.FindTypeByID(f.SourceID()); return !ok }) {
			s.schema, s.schemaID = written[schema.ID], schema.ID
			break
		}
	}
	return s
}

// Unpartitioned reports whether all of the spec's files are in one partition.
func (s *Spec) Unpartitioned() bool {
	return !slices.ContainsFunc(s.Fields, func(f PartitionField) bool { return !f.Transform.Equals(iceberg.VoidTransform{}) })
}

// Writable says why manifests of this spec cannot be written, or returns nil.
func (s *Spec) Writable() error {
	if s.schema == nil {
		return fmt.Errorf("partition spec %d has %s, and none of the table's schemas has every source column", s.ID, units.Count(len(s.Fields), "field"))
	}
	for _, f := range s.Fields {
		if _, unknown := f.Transform.(iceberg.UnknownTransform); unknown {
			return fmt.Errorf("partition spec %d has the unknown transform %s", s.ID, f.Transform)
		}
		if layoutOf(f.Type).avro == "" {
			return fmt.Errorf("partition spec %d has a field of the unsupported type %s", s.ID, f.Type)
		}
	}
	return nil
}

// Values unpacks a partition of this spec. A null is a nil literal.
func (s *Spec) Values(p Partition) ([]iceberg.Literal, error) {
	values := p.values()
	if len(values) != len(s.Fields) {
		return nil, fmt.Errorf("a partition has %s, but spec %d has %s", units.Count(len(values), "value"), s.ID, units.Count(len(s.Fields), "field"))
	}
	literals := make([]iceberg.Literal, len(values))
	for i, v := range values {
		if v.tag == tagNull {
			continue
		}
		f := s.Fields[i]
		l := layoutOf(f.Type)
		if !l.holds(v) {
			return nil, fmt.Errorf("a value of partition field %s is not a %v", f.Name, f.Type)
		}
		var err error
		if literals[i], err = iceberg.LiteralFromBytes(f.Type, l.bound(v)); err != nil {
			return nil, fmt.Errorf("partition field %s: %w", f.Name, err)
		}
	}
	return literals, nil
}

// Path spells a partition as its folder is usually spelled, such as "day=2026-03-02/kind=a%2Fb".
func (s *Spec) Path(p Partition) string {
	literals, err := s.Values(p)
	if err != nil {
		return fmt.Sprintf("partition=%x", string(p))
	}
	parts := make([]string, len(literals))
	for i, literal := range literals {
		text := "null"
		if literal != nil {
			text = s.Fields[i].Transform.ToHumanStrType(s.Fields[i].Type, literal.Any())
		}
		parts[i] = url.QueryEscape(s.Fields[i].Name) + "=" + url.QueryEscape(text)
	}
	return strings.Join(parts, "/")
}

// Admits reports whether a reader that goes by a manifest's summaries would look in it for a partition.
func (s *Spec) Admits(summaries []Summary, p Partition) bool {
	values := p.values()
	if len(summaries) != len(values) || len(values) != len(s.Fields) {
		return true
	}
	for i, v := range values {
		// A bound that is of the column's type before it was widened is not judged.
		beyond := func(bound []byte, side int) bool {
			if l := layoutOf(s.Fields[i].Type); !l.holds(v) || l.tag != tagDecimal && l.width > 0 && len(bound) != l.width {
				return false
			}
			literal, err := iceberg.LiteralFromBytes(s.Fields[i].Type, bound)
			return err == nil && v.compare(valueOf(literal)) == side
		}
		switch summary := summaries[i]; {
		case v.tag == tagNull:
			if !summary.ContainsNull {
				return false
			}
		// Writers differ on the order of NaNs, of signed zeros and of UUIDs.
		case v.tag == tagDouble && (v.real == 0 || math.IsNaN(v.real)), s.Fields[i].Type == iceberg.PrimitiveTypes.UUID:
		case summary.Lower != nil && beyond(summary.Lower, -1), summary.Upper != nil && beyond(summary.Upper, 1):
			return false
		}
	}
	return true
}

// layout is how values of one partition type are written.
type layout struct {
	tag byte
	// width is the size in bytes of a number or of a fixed value.
	width int
	// avro is the Avro type. In a named one, NAME stands for the name.
	avro string
}

func layoutOf(t iceberg.Type) layout {
	timestamp := func(unit string, zoned bool) layout {
		return layout{tagLong, 8, fmt.Sprintf(`{"type":"long","logicalType":"timestamp-%s","adjust-to-utc":%t}`, unit, zoned)}
	}
	fixed := func(tag byte, width int, more string) layout {
		return layout{tag, width, fmt.Sprintf(`{"type":"fixed","name":"NAME","size":%d%s}`, width, more)}
	}
	switch t := t.(type) {
	case iceberg.BooleanType:
		return layout{tagBool, 1, `"boolean"`}
	case iceberg.Int32Type:
		return layout{tagLong, 4, `"int"`}
	case iceberg.DateType:
		return layout{tagLong, 4, `{"type":"int","logicalType":"date"}`}
	case iceberg.Int64Type:
		return layout{tagLong, 8, `"long"`}
	case iceberg.TimeType:
		return layout{tagLong, 8, `{"type":"long","logicalType":"time-micros"}`}
	case iceberg.TimestampType:
		return timestamp("micros", false)
	case iceberg.TimestampTzType:
		return timestamp("micros", true)
	case iceberg.TimestampNsType:
		return timestamp("nanos", false)
	case iceberg.TimestampTzNsType:
		return timestamp("nanos", true)
	case iceberg.Float32Type:
		return layout{tagDouble, 4, `"float"`}
	case iceberg.Float64Type:
		return layout{tagDouble, 8, `"double"`}
	case iceberg.StringType:
		return layout{tagBytes, 0, `"string"`}
	case iceberg.BinaryType:
		return layout{tagBytes, 0, `"bytes"`}
	case iceberg.UUIDType:
		return fixed(tagBytes, 16, `,"logicalType":"uuid"`)
	case iceberg.FixedType:
		return fixed(tagBytes, t.Len(), "")
	case iceberg.DecimalType:
		limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Precision())), nil)
		return fixed(tagDecimal, limit.BitLen()/8+1, fmt.Sprintf(`,"logicalType":"decimal","precision":%d,"scale":%d`, t.Precision(), t.Scale()))
	}
	return layout{}
}

func (l layout) holds(v value) bool {
	switch {
	case v.tag != l.tag:
		return false
	case l.tag == tagLong:
		return l.width == 8 || v.number == int64(int32(v.number))
	case l.tag == tagBytes:
		return l.width == 0 || len(v.bytes) == l.width
	case l.tag == tagDecimal:
		return len(v.bytes) > 0 && len(v.bytes) <= l.width
	}
	return true
}

// bound is v in Iceberg's single-value encoding. It is never nil.
func (l layout) bound(v value) []byte {
	switch {
	case l.tag == tagBool || l.tag == tagLong:
		return binary.LittleEndian.AppendUint64(nil, uint64(v.number))[:l.width]
	case l.tag == tagDouble && l.width == 4:
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(v.real)))
	case l.tag == tagDouble:
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(v.real))
	}
	return append([]byte{}, v.bytes...)
}

// put appends v in Avro's encoding.
func (l layout) put(b []byte, v value) []byte {
	switch {
	case l.tag == tagLong:
		return putLong(b, v.number)
	case l.width == 0:
		return putBytes(b, v.bytes)
	case l.tag == tagDecimal:
		for range l.width - len(v.bytes) {
			b = append(b, byte(int8(v.bytes[0])>>7))
		}
	}
	return append(b, l.bound(v)...)
}
