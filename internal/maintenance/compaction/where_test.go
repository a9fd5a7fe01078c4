package compaction

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/maintenance/compaction/filter"
	"icetender/internal/outcome"
)

var whereSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 2, Name: "at", Type: iceberg.PrimitiveTypes.TimestampTz},
	iceberg.NestedField{ID: 3, Name: "region", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 4, Name: "price", Type: iceberg.DecimalTypeOf(9, 2)},
	iceberg.NestedField{ID: 5, Name: "score", Type: iceberg.PrimitiveTypes.Float64},
	iceberg.NestedField{ID: 6, Name: "note", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 7, Name: "paid", Type: iceberg.PrimitiveTypes.Bool},
)

func TestWhereGoesByPartitionValuesAndBounds(t *testing.T) {
	spec := manifest.NewSpec(iceberg.NewPartitionSpec(
		iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "day", Transform: iceberg.DayTransform{}},
		iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1001, Name: "region", Transform: iceberg.IdentityTransform{}},
	), []*iceberg.Schema{whereSchema}, nil)
	const march2 = 20514
	one := must(iceberg.Float64Literal(1).MarshalBinary())
	// The ids are 10 to 20, in bounds from when the column was an int. The prices are 1.00 to 1.27.
	file := &evidence{spec, must(spec.Values(manifest.NewPartition(iceberg.DateLiteral(march2), iceberg.StringLiteral("eu")))), manifest.Stats{
		ValueCounts: map[int]int64{1: 9, 6: 9}, NullCounts: map[int]int64{1: 0, 6: 9}, NaNCounts: map[int]int64{5: 1},
		Lower: map[int][]byte{1: {10, 0, 0, 0}, 4: {100}, 5: one, 7: {1}},
		Upper: map[int][]byte{1: {20, 0, 0, 0}, 4: {127}, 5: one, 7: {1}},
	}}
	for text, want := range map[string]bool{
		"id = 10": true, "id = 21": false, "id < 10": false, "id <= 10": true, "id > 20": false, "id != 15": true,
		"id IN (1, 20)": true, "id IN (1, 21)": false, "NOT id >= 10": false, "ID = 15": true,
		"id IS NULL": false, "id IS NOT NULL": true, "note IS NULL": true, "note = 'a'": false, "NOT note = 'a'": false,
		"region = 'eu'": true, "region != 'eu'": false, "region NOT IN ('us', 'eu')": false, "region IS NULL": false,
		"at >= '2026-03-02 23:59:59'": true, "at >= '2026-03-03'": false, "at < '2026-03-02'": false, "at <= '2026-03-02'": true,
		"at = '2026-03-03T00:30:00+01:00'": true, "at != '2026-03-02'": true,
		"price > 1.26": true, "price > 1.27": false, "score > 5": true, "score < 1": false, "paid = true": true, "paid = false": false,
		"id = 1 OR region = 'eu'": true, "id = 1 AND region = 'eu'": false, "NOT (id > 0 AND region = 'eu')": false,
	} {
		if got := must(compile(must(filter.Parse(text)), whereSchema, false))(file); got != want {
			t.Errorf("%s: picks the file: %t, want %t", text, got, want)
		}
	}
}

func TestAWhereThatDoesNotFitTheTableIsRefused(t *testing.T) {
	for text, want := range map[string]string{"regoin = 'eu'": "regoin", "id = 'ten'": `"ten"`, "at > 'yesterday'": `"yesterday"`, "id = 1.5": `"1.5"`} {
		_, err := compile(must(filter.Parse(text)), whereSchema, false)
		if outcome.CodeOf(err) != outcome.CodeBadWhere || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal that names %s", text, err, want)
		}
	}
}
