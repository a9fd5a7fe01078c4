package spark

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// oneGroup is a file group size so large that Spark never splits a group. The plan has made the groups already.
const oneGroup = 1 << 50

// proceduresAtOnce bounds the procedures that are with Spark. Each has many tasks.
const proceduresAtOnce = 32

// Procedures is the engine.Executor that has Iceberg's Spark procedures write all the files.
type Procedures struct{ Driver draft.Driver }

// Capabilities implements engine.Executor.
func (Procedures) Capabilities() engine.Capabilities {
	return engine.Capabilities{Parallel: proceduresAtOnce, KeepGoing: true, SortBytes: run.MaxSortBytes}
}

// Check implements engine.Executor.
func (Procedures) Check(base *table.Table, plan engine.Plan) error {
	if plan.Operation == engine.RewriteManifests && base.Metadata.Version() >= 3 {
		return outcome.Unsupported(outcome.CodeUnsupportedFormat, "Spark cannot rewrite the manifests of a table in format version 3 or later, because Iceberg 1.10 drops the files' first row ids")
	}
	if why := cannotArrange(base.Metadata.CurrentSchema(), plan); why != "" {
		return outcome.Unsupported(outcome.CodeBadSortOrder, "Spark's own procedure cannot %s", why)
	}
	// The native reader checks what Spark writes, so a table that it refuses outright is refused here too.
	if err := (native.Executor{}).Check(base, plan); !outcome.IsUnsupported(err) {
		return err
	}
	return nil
}

// Start implements engine.Executor.
func (p Procedures) Start(base *table.Table, plan engine.Plan, access policy.Access) (engine.Writer, error) {
	return newProcedureWriter(p.Driver, base, plan, access), nil
}

// procedureWriter runs one procedure for each group, on a draft that holds only that group's files.
type procedureWriter struct {
	driver draft.Driver
	access policy.Access
	base   *table.Table
	plan   engine.Plan
	// disk is the space that the job has for shuffles, and running counts the procedures.
	disk, running *semaphore.Weighted
}

func newProcedureWriter(driver draft.Driver, base *table.Table, plan engine.Plan, access policy.Access) *procedureWriter {
	return &procedureWriter{driver, access, base, plan, semaphore.NewWeighted(run.MaxSortBytes), semaphore.NewWeighted(proceduresAtOnce)}
}

func (w *procedureWriter) Reserve(ctx context.Context, g engine.Group) (func(), error) {
	if err := w.running.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	release, err := w.reserveDisk(ctx, g)
	if err != nil {
		w.running.Release(1)
		return nil, err
	}
	return func() { release(); w.running.Release(1) }, nil
}

func (w *procedureWriter) reserveDisk(ctx context.Context, g engine.Group) (func(), error) {
	bytes := min(g.Bytes(), run.MaxSortBytes)
	return func() { w.disk.Release(bytes) }, w.disk.Acquire(ctx, bytes)
}

func (*procedureWriter) Close() {}

// cannotWrite is cannotArrange for one group.
func (w *procedureWriter) cannotWrite(g engine.Group) string {
	plan := w.plan
	plan.Groups = []engine.Group{g}
	return cannotArrange(w.base.Metadata.CurrentSchema(), plan)
}

func (w *procedureWriter) Write(ctx context.Context, g engine.Group, done func(files, bytes int64)) (result engine.Result, err error) {
	// Only a run's first round of planning has been through Check.
	if why := w.cannotWrite(g); why != "" {
		return result, outcome.Refuse(outcome.CodeBadSortOrder, "the native engine cannot rewrite the group of files that includes %s, and Spark's own procedure cannot %s", g.Inputs[0].Path, why)
	}
	d := draft.Draft{Driver: w.driver, Access: w.access, Table: w.base, SpecID: g.SpecID}
	g.Deletes, g.Global = slices.Concat(g.Deletes, g.Global), nil
	bound, err := native.Bind(w.base, g)
	switch {
	case err != nil:
	case w.plan.Operation == engine.RewriteManifests:
		d.Properties = map[string]string{"commit.manifest.target-size-bytes": fmt.Sprint(w.plan.Sizes.Target)}
		result.Manifests, err = d.Manifests(ctx, draft.Procedure{Name: "rewrite_manifests"}, g.Manifests)
	default:
		result, err = w.rewriteData(ctx, d, bound)
	}
	if err != nil {
		storage.Discard(ctx, w.base.Files, result.Paths())
		return engine.Result{}, err
	}
	done(int64(len(g.Inputs)+len(g.Manifests)), g.Bytes())
	return result, nil
}

// rewriteData returns the files that Spark wrote even if they fail their check, so that they can be removed.
func (w *procedureWriter) rewriteData(ctx context.Context, d draft.Draft, g native.Group) (engine.Result, error) {
	procedure := w.dataProcedure(&d, g.Spec)
	expected, err := expect(ctx, d, g)
	if err != nil {
		return engine.Result{}, err
	}
	written, left, err := d.Files(ctx, procedure, slices.Concat(g.Inputs, g.Deletes))
	if err == nil {
		err = checkData(ctx, w.base, g, expected, written, left)
	}
	for i := range written {
		written[i].SortOrderID = claimedOrder(w.base.Metadata.CurrentSchema(), w.plan.Order)
	}
	return engine.Result{Files: written, RowsRead: g.Rows(), RowsDeleted: expected.Deleted}, err
}

// dataProcedure also gives the draft the plan's sort order and output folder.
func (w *procedureWriter) dataProcedure(d *draft.Draft, spec *manifest.Spec) draft.Procedure {
	sizes, order := w.plan.Sizes, w.plan.Order
	procedure := draft.Procedure{Name: "rewrite_data_files", Strategy: string(w.plan.Operation), Options: map[string]string{
		"rewrite-all":               "true",
		"max-file-group-size-bytes": fmt.Sprint(oneGroup),
		"target-file-size-bytes":    fmt.Sprint(sizes.Target),
		"min-file-size-bytes":       fmt.Sprint(sizes.Min),
		"max-file-size-bytes":       fmt.Sprint(sizes.Max),
	}}
	switch {
	case w.plan.Operation == engine.BinPack:
		// Spark's bin-packing would mix the files' ranges.
		if d.Order = order.Fields; len(d.Order) > 0 {
			procedure.Strategy = string(engine.Sort)
		}
		return procedure
	case w.plan.Operation == engine.Sort:
		d.Order = order.Fields
	case constantIn(spec, order):
		// Any arrangement is in that order, and Spark refuses to be asked for it.
		procedure.Strategy = string(engine.BinPack)
	default:
		procedure.Columns = order.Columns
	}
	folder := table.DataFolder(w.base.Metadata.Location(), w.base.Properties()) + "/" + order.Folder
	d.Properties = map[string]string{"write.data.path": folder, "write.location-provider.impl": ""}
	return procedure
}

// constantIn reports whether each partition of the spec has a single value of every column in the order.
func constantIn(spec *manifest.Spec, order engine.Order) bool {
	return !slices.ContainsFunc(order.Fields, func(column engine.SortField) bool {
		return !slices.ContainsFunc(spec.Fields, func(f manifest.PartitionField) bool {
			return f.SourceID() == column.SourceID && f.Transform.Equals(iceberg.IdentityTransform{})
		})
	})
}
