package compaction

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"icetender/internal/engine/native"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
)

// sparkGroups may be with Spark at once.
const sparkGroups = 32

// workOnSpark has Spark write each group. They are committed in batches as they finish, and one that fails
// does not hold back the rest.
func (p *plan) workOnSpark(ctx context.Context, job maintenance.Job) (maintenance.Result, error) {
	if p.settings.strategy == strategyBinpack {
		return p.binPack(ctx, job, func(pass *plan) (engine, error) {
			return sparkWriter{pass, job, order{strategy: strategyBinpack}}.engine(), nil
		})
	}
	o, err := orderOf(p.settings, p.table.Metadata)
	if err != nil {
		return maintenance.Result{}, err
	}
	t := newTally(p, job)
	if err := t.carryOut(ctx, p, sparkWriter{p, job, o}.engine()); err != nil {
		return t.result(), err
	}
	return t.finish()
}

// sparkWriter writes a plan's groups in one order.
type sparkWriter struct {
	*plan
	job   maintenance.Job
	order order
}

func (w sparkWriter) engine() engine {
	disk := semaphore.NewWeighted(sortGroupBytes)
	return engine{rewrite: w.rewrite, parallel: sparkGroups, keepGoing: true, reserve: func(ctx context.Context, g native.Group) (func(), error) {
		bytes := min(bytesOf(g.Inputs), sortGroupBytes)
		return func() { disk.Release(bytes) }, disk.Acquire(ctx, bytes)
	}}
}

func (w sparkWriter) rewrite(ctx context.Context, g native.Group, done func(files, bytes int64)) (native.Result, error) {
	d, procedure := w.procedure(g)
	expected, err := expect(ctx, w.job, d, g)
	if err != nil {
		return native.Result{}, err
	}
	written, left, err := d.Files(ctx, w.job, procedure, slices.Concat(g.Inputs, g.Deletes))
	result := native.Result{Files: written, RowsRead: rowsOf(g.Inputs), RowsDeleted: expected.Deleted}
	if err == nil {
		err = checkSparkData(ctx, w.table, g, expected, written, left)
	}
	if err != nil {
		discard(ctx, w.table, written)
		return native.Result{}, err
	}
	for i := range written {
		written[i].SortOrderID = w.order.id
	}
	done(int64(len(g.Inputs)), bytesOf(g.Inputs))
	return result, nil
}

func (w sparkWriter) procedure(g native.Group) (draft.Draft, maintenance.Procedure) {
	d := draft.Draft{Table: w.table, SpecID: g.Spec.ID}
	sizes := w.settings.sizes
	procedure := maintenance.Procedure{Name: "rewrite_data_files", Strategy: w.order.strategy, Options: map[string]string{
		"rewrite-all":               "true",
		"max-file-group-size-bytes": fmt.Sprint(mostSize),
		keyTarget:                   fmt.Sprint(sizes.Target),
		keyMin:                      fmt.Sprint(sizes.Min),
		keyMax:                      fmt.Sprint(sizes.Max),
	}}
	switch {
	case w.order.strategy == strategyBinpack:
		return d, procedure
	case w.order.strategy == strategySort:
		d.Order = w.order.fields
	case w.order.constantIn(g.Spec):
		// Any arrangement is in that order, and Spark refuses to be asked for it.
		procedure.Strategy = strategyBinpack
	default:
		procedure.Columns = w.order.names()
	}
	d.Properties = map[string]string{"write.data.path": dataFolder(w.table) + "/" + w.order.folder(), "write.location-provider.impl": ""}
	return d, procedure
}

func dataFolder(t *table.Table) string {
	p := t.Properties()
	keys := []string{"write.data.path", "write.folder-storage.path"}
	if strings.EqualFold(p["write.object-storage.enabled"], "true") {
		keys = slices.Insert(keys, 1, "write.object-storage.path")
	}
	for _, key := range keys {
		if p[key] != "" {
			return strings.TrimRight(p[key], "/")
		}
	}
	return strings.TrimRight(t.Metadata.Location(), "/") + "/data"
}

// discard removes files that no commit can name.
func discard(ctx context.Context, t *table.Table, files []manifest.File) {
	var paths []string
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	native.Remove(ctx, t.Files, paths)
}

func bytesOf(files []*table.Entry) (bytes int64) {
	for _, f := range files {
		bytes += f.Size
	}
	return bytes
}

func rowsOf(files []*table.Entry) (rows int64) {
	for _, f := range files {
		rows += f.Records
	}
	return rows
}
