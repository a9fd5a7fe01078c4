package native

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/manifest"
)

// Iceberg's Java library applies an equality delete file only to the data files whose bounds overlap its own. That
// overlooks two kinds of key, which other engines delete: a NaN, which is in no bounds, and a UUID, whose bounds are
// written in unsigned order and compared as signed.

// refuseOverlooked blames each data file that has rows deleted by key, and a delete file that Java may wrongly skip.
func (n *join) refuseOverlooked() error {
	fields := slices.DeleteFunc(slices.Clone(n.fields), func(f *field) bool { return !isUUID(f) && !f.leaf.Floating() })
	if len(fields) == 0 {
		return nil
	}
	keyStats := make([]manifest.Stats, len(n.deletes))
	for i, e := range n.deletes {
		keyStats[i] = e.Metrics.Decode()
	}
	for _, file := range n.files {
		rows, err := n.found.byKey.get(file)
		if err != nil {
			return err
		}
		stats := file.Metrics.Decode()
		for i := 0; i < len(n.deletes) && !rows.IsEmpty() && !n.found.atFault(file); i++ {
			for _, f := range fields {
				if e := n.deletes[i]; e.Sequence > file.Sequence && (isUUID(f) || n.hasNaN(e) && n.hasNaN(file)) && javaSkips(f, stats, keyStats[i]) {
					// A refusal is always the file's fault.
					_ = n.found.excuse(reading(file.Path, disagreement("because of the bounds of the %s column %s, Iceberg's Java library does not apply the equality deletes in %s to this file, "+
						"and other engines do. To avoid that in new files, set write.metadata.metrics.column.%[2]s to counts", f.Type, f.fullName, e.Path)))
				}
			}
		}
	}
	return nil
}

func isUUID(f *field) bool { return f.Type.Equals(iceberg.PrimitiveTypes.UUID) }

func (n *join) hasNaN(file *manifest.Entry) bool {
	_, has := n.withNaN.Load(file)
	return has
}

// javaSkips is false for UUIDs whose bounds are apart in their true order too.
func javaSkips(f *field, data, keys manifest.Stats) bool {
	mayBeNull := func(s manifest.Stats) bool {
		nulls, known := s.NullCounts[f.ID]
		return !f.Required && (!known || nulls > 0)
	}
	bounds := [][]byte{data.Lower[f.ID], keys.Upper[f.ID], keys.Lower[f.ID], data.Upper[f.ID]}
	apart := func(compare func(a, b []byte) int) bool {
		return compare(bounds[0], bounds[1]) > 0 || compare(bounds[2], bounds[3]) > 0
	}
	hasOther := func(sizes ...int) bool {
		return slices.ContainsFunc(bounds, func(b []byte) bool { return !slices.Contains(sizes, len(b)) })
	}
	switch {
	case mayBeNull(data) && mayBeNull(keys):
		return false
	case isUUID(f):
		return !hasOther(16) && apart(compareSigned) && !apart(bytes.Compare)
	}
	return !hasOther(4, 8) && apart(func(a, b []byte) int {
		x, y := floatBound(a), floatBound(b)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(math.Copysign(1, x), math.Copysign(1, y)))
	})
}

func compareSigned(a, b []byte) int {
	half := func(uuid []byte, at int) int64 { return int64(binary.BigEndian.Uint64(uuid[at:])) }
	return cmp.Or(cmp.Compare(half(a, 0), half(b, 0)), cmp.Compare(half(a, 8), half(b, 8)))
}

// floatBound also takes the bound of a float that has since become a double.
func floatBound(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(b))
}
