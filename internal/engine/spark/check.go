package spark

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"icetender/internal/engine/native"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/units"
)

// audits bounds how many groups are audited at once. Spark rewrites many more at a time, but an audit holds keys
// and files in this process's memory.
var audits = semaphore.NewWeighted(2)

// expect finds what Spark must write, before it starts, and refuses a file that engines read differently.
// Deleted rows are counted here or, in files that only Java reads, by Iceberg's own reader and not by Spark.
func expect(ctx context.Context, d draft.Draft, g native.Group) (*native.Audit, error) {
	t, err := native.Describe(d.Table)
	if err != nil {
		return nil, err
	}
	if err := audits.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	audit, err := native.NewAudit(ctx, t, g)
	if audits.Release(1); err != nil || audit.Counted {
		return audit, err
	}
	live, err := d.Rows(ctx, slices.Concat(g.Inputs, g.Deletes))
	audit.Deleted = g.Rows() - live
	return audit, err
}

// checkData compares what Spark wrote with what the audit of its inputs expects.
func checkData(ctx context.Context, t *table.Table, g native.Group, expected *native.Audit, written []manifest.File, left []*table.Entry) error {
	if err := checkPlaces(g, written, left); err != nil {
		return err
	}
	var rows int64
	for _, f := range written {
		rows += f.Records
	}
	if live := g.Rows() - expected.Deleted; rows != live {
		return g.CheckFailed("Spark wrote %s where the manifests and delete files leave %s", units.Count(rows, "row"), units.Number(live))
	}
	if expected.Deleted == 0 {
		if err := checkNulls(t.Metadata.CurrentSchema(), g, written); err != nil {
			return err
		}
	}
	return expected.CheckValues(ctx, written, expected.Deleted)
}

// checkPlaces checks that Spark rewrote every data file, and that the new files are in the group's
// partition. In any other partition, deletes that are committed during the rewrite would not apply to them.
func checkPlaces(g native.Group, written []manifest.File, left []*table.Entry) error {
	if i := slices.IndexFunc(left, func(e *table.Entry) bool { return e.Content == manifest.Data }); i >= 0 {
		return g.CheckFailed("Spark did not rewrite %s", left[i].Path)
	}
	for _, f := range written {
		if f.Content != manifest.Data {
			return g.CheckFailed("Spark wrote %s, which is not the kind of file that it was asked for", f.Path)
		}
		if f.SpecID != g.Spec.ID || f.Partition != g.Partition {
			return g.CheckFailed("Spark found rows that do not belong in their files' partition, %s", g.Spec.Path(g.Partition))
		}
	}
	return nil
}

// checkNulls compares the null counts of the top-level columns that have one in every file.
func checkNulls(schema *iceberg.Schema, g native.Group, written []manifest.File) error {
	nulls := map[int][2]int64{}
	for _, f := range schema.Fields() {
		if _, plain := f.Type.(iceberg.PrimitiveType); plain {
			nulls[f.ID] = [2]int64{}
		}
	}
	add := func(side int, f *manifest.File) {
		counts := f.Metrics.Decode().NullCounts
		for id, sums := range nulls {
			if n, counted := counts[id]; counted {
				sums[side] += n
				nulls[id] = sums
			} else {
				delete(nulls, id)
			}
		}
	}
	for _, f := range g.Inputs {
		add(0, &f.File)
	}
	for i := range written {
		add(1, &written[i])
	}
	for _, f := range schema.Fields() {
		if sums := nulls[f.ID]; sums[0] != sums[1] {
			return g.CheckFailed("the manifests list %s in column %s and Spark wrote %s", units.Count(sums[0], "null"), f.Name, units.Number(sums[1]))
		}
	}
	return nil
}
