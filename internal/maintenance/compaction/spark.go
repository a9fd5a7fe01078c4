package compaction

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"icetender/internal/chain"
	"icetender/internal/lake"
	"icetender/internal/lake/draft"
	"icetender/internal/lake/manifest"
	"icetender/internal/rewrite"
)

// sparkGroups may be with Spark at once.
const sparkGroups = 32

// workOnSpark has Spark write each group. They are committed in batches as they finish, and one that fails
// does not hold back the rest.
func (p *plan) workOnSpark(ctx context.Context, job chain.Job) (chain.Result, error) {
	if p.settings.strategy == strategyBinpack {
		return p.binPack(ctx, job, func(pass *plan) (engine, error) {
			return sparkWriter{pass, job, order{strategy: strategyBinpack}}.engine(), nil
		})
	}
	o, err := orderOf(p.settings, p.table.Metadata)
	if err != nil {
		return chain.Result{}, err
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
	job   chain.Job
	order order
}

func (w sparkWriter) engine() engine {
	disk := semaphore.NewWeighted(sortGroupBytes)
	return engine{rewrite: w.rewrite, parallel: sparkGroups, keepGoing: true, reserve: func(ctx context.Context, g rewrite.Group) (func(), error) {
		bytes := min(bytesOf(g.Inputs), sortGroupBytes)
		return func() { disk.Release(bytes) }, disk.Acquire(ctx, bytes)
	}}
}

func (w sparkWriter) rewrite(ctx context.Context, g rewrite.Group, done func(files, bytes int64)) (rewrite.Result, error) {
	d, procedure := w.procedure(g)
	expected, err := expect(ctx, w.job, d, g)
	if err != nil {
		return rewrite.Result{}, err
	}
	written, left, err := d.Files(ctx, w.job, procedure, slices.Concat(g.Inputs, g.Deletes))
	result := rewrite.Result{Files: written, RowsRead: rowsOf(g.Inputs), RowsDeleted: expected.Deleted}
	if err == nil {
		err = checkSparkData(ctx, w.table, g, expected, written, left)
	}
	if err != nil {
		discard(ctx, w.table, written)
		return rewrite.Result{}, err
	}
	for i := range written {
		written[i].SortOrderID = w.order.id
	}
	done(int64(len(g.Inputs)), bytesOf(g.Inputs))
	return result, nil
}

func (w sparkWriter) procedure(g rewrite.Group) (draft.Draft, chain.Procedure) {
	d := draft.Draft{Table: w.table, SpecID: g.Spec.ID}
	sizes := w.settings.sizes
	procedure := chain.Procedure{Name: "rewrite_data_files", Strategy: w.order.strategy, Options: map[string]string{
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

func dataFolder(t *lake.Table) string {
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
func discard(ctx context.Context, t *lake.Table, files []manifest.File) {
	var paths []string
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	rewrite.Remove(ctx, t.Files, paths)
}

func bytesOf(files []*lake.Entry) (bytes int64) {
	for _, f := range files {
		bytes += f.Size
	}
	return bytes
}

func rowsOf(files []*lake.Entry) (rows int64) {
	for _, f := range files {
		rows += f.Records
	}
	return rows
}
