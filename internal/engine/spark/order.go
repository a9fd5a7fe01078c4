package spark

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine"
)

// zOrderTypes are those that Iceberg 1.10 can interleave. It accepts a date too, but takes every date for null.
var zOrderTypes = []string{"boolean", "int", "long", "float", "double", "string", "uuid", "binary", "timestamptz"}

// cannotArrange completes "Spark's own procedure cannot" for a plan whose order is beyond Iceberg's procedure, or returns "".
func cannotArrange(schema *iceberg.Schema, plan engine.Plan) string {
	if plan.Operation == engine.Hilbert {
		return "order rows on a Hilbert curve"
	} else if slices.ContainsFunc(plan.Groups, func(g engine.Group) bool { return g.Sorting != nil && g.Sorting.IntoSpec != nil }) {
		return "move files into another partition spec for icetender"
	} else if slices.ContainsFunc(plan.Groups, func(g engine.Group) bool { return g.Sorting != nil && g.Sorting.Curve != "" }) {
		return "order rows on a curve that other files share"
	}
	for i := 0; i < len(plan.Order.Fields) && plan.Operation == engine.ZOrder; i++ {
		f, by := plan.Order.Fields[i], "z-order by "+plan.Order.Columns[i]
		switch column, _ := schema.FindFieldByID(f.SourceID); {
		case !slices.ContainsFunc(schema.Fields(), func(top iceberg.NestedField) bool { return top.ID == f.SourceID }):
			return by + ", which is inside another column"
		case f.Transform != iceberg.IdentityTransform{}.String():
			return by + " under the transform " + f.Transform
		case !slices.Contains(zOrderTypes, column.Type.Type()):
			return by + ", which is of type " + column.Type.String()
		case strings.ContainsAny(column.Name, ".`"):
			return by + ", whose name contains a dot or a backtick"
		}
	}
	return ""
}

// claimedOrder is the sort order id of Spark's outputs. Spark treats -0.0 and 0.0 as equal and Iceberg does not, so floats may
// not come out in Iceberg's order.
func claimedOrder(schema *iceberg.Schema, order engine.Order) *int {
	for _, f := range order.Fields {
		if column, _ := schema.FindFieldByID(f.SourceID); column.Type.Type() == "float" || column.Type.Type() == "double" {
			return nil
		}
	}
	return order.SortOrderID
}
