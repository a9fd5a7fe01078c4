package spark

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

func TestSparksOutputsAreChecked(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	withNulls := func(n int64) manifest.File {
		return manifest.File{Path: "f", Metrics: manifest.Stats{NullCounts: map[int]int64{1: n}}.Pack()}
	}
	input := &manifest.Entry{File: withNulls(3)}
	g := native.Group{Spec: manifest.NewSpec(*iceberg.UnpartitionedSpec, []*iceberg.Schema{schema}, nil), Inputs: []*manifest.Entry{input}}
	for want, err := range map[string]error{
		"3 nulls in column id and Spark wrote 4":  checkNulls(schema, g, []manifest.File{withNulls(2), withNulls(2)}),
		"did not rewrite f":                       checkPlaces(g, nil, g.Inputs),
		"do not belong in their files' partition": checkPlaces(g, []manifest.File{{SpecID: 1}}, nil),
		"not the kind of file":                    checkPlaces(g, []manifest.File{{Content: manifest.PositionDeletes, Format: "PUFFIN"}}, nil),
	} {
		if outcome.CodeOf(err) != outcome.CodeRewriteCheckFailed || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := checkNulls(schema, g, []manifest.File{withNulls(1), withNulls(2)}); err != nil {
		t.Error(err)
	}
}
