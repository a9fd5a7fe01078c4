package manifests

import (
	"context"
	"fmt"
	"slices"

	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// sparkCan is false from format 3 on, since Iceberg 1.10's action drops the files' first row ids.
func (p *plan) sparkCan() bool { return p.table.Metadata.Version() < 3 }

// writeOn makes the new manifests on the job's engine, and commits nothing. After an error it has removed them.
func (p *plan) writeOn(ctx context.Context, job maintenance.Job) (fresh []table.Manifest, err error) {
	if job.Spark == nil || !p.sparkCan() {
		return p.write(ctx, job)
	}
	progress := run.Figure{Total: int64(len(p.picked))}
	for _, shelf := range shelves(p.picked) {
		job.Report("rewriting", progress, run.Figure{})
		written, err := p.writeOnSpark(ctx, job, shelf)
		if fresh = append(fresh, written...); err != nil {
			p.discard(ctx, fresh)
			return nil, err
		}
		progress.Done += int64(len(shelf))
	}
	return fresh, nil
}

// writeOnSpark returns only manifests that it wrote, even with an error.
func (p *plan) writeOnSpark(ctx context.Context, job maintenance.Job, shelf []table.Manifest) ([]table.Manifest, error) {
	d := draft.Draft{Table: p.table, SpecID: shelf[0].SpecID, Properties: map[string]string{"commit.manifest.target-size-bytes": fmt.Sprint(p.settings.target)}}
	after, err := d.Manifests(ctx, job, maintenance.Procedure{Name: "rewrite_manifests"}, shelf)
	if err != nil {
		return nil, err
	}
	// Spark leaves a lone manifest as it is.
	written := without(after, shelf)
	left := without(after, written)
	// It also counts its outputs by the size of its inputs, which is mostly headers, so they can come out small.
	again, err := p.settings.choose(written, p.table.Spec)
	if err != nil || len(left)+len(again.picked) == 0 {
		return written, err
	}
	rest := &plan{p.table, p.settings, choice{picked: slices.Concat(left, again.picked)}}
	merged, err := rest.write(ctx, job)
	p.discard(ctx, again.picked)
	return append(without(written, again.picked), merged...), err
}

func without(list, unwanted []table.Manifest) []table.Manifest {
	paths := map[string]bool{}
	for _, m := range unwanted {
		paths[m.Path] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(m table.Manifest) bool { return paths[m.Path] })
}

// discard removes manifests that no commit names, and leaves to orphan cleanup what it cannot.
func (p *plan) discard(ctx context.Context, list []table.Manifest) {
	var paths []string
	for _, m := range list {
		paths = append(paths, m.Path)
	}
	_ = p.table.Files.Delete(ctx, paths)
}
