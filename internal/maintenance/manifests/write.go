package manifests

import (
	"context"
	"slices"

	"icetender/internal/engine"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// rewrite is the plan as an executor takes it: one group for each kind of manifest and partition spec.
func (p *plan) rewrite() engine.Plan {
	rewrite := engine.Plan{Base: p.table.Location, Operation: engine.RewriteManifests, Sizes: engine.Sizes{Target: p.settings.target}}
	for _, list := range byKindAndSpec(p.picked) {
		rewrite.Groups = append(rewrite.Groups, engine.Group{SpecID: list[0].SpecID, Manifests: list})
	}
	return rewrite
}

func (p *plan) check(executor engine.Executor) error { return executor.Check(p.table, p.rewrite()) }

// write has the job's executor make the new manifests, and commits nothing. If it fails, it removes them.
func (p *plan) write(ctx context.Context, job maintenance.Job) (fresh []table.Manifest, err error) {
	rewrite := p.rewrite()
	writer, err := job.Executor.Start(p.table, rewrite, job.Access)
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	progress := run.Figure{Total: int64(len(p.picked))}
	done := func(files, _ int64) {
		progress.Done += files
		job.Report("rewriting", progress, run.Figure{})
	}
	done(0, 0)
	for _, group := range rewrite.Groups {
		var written []table.Manifest
		result, err := writer.Write(ctx, group, done)
		if err == nil {
			written, err = p.finish(ctx, group.Manifests, result.Manifests)
		}
		if fresh = append(fresh, written...); err != nil {
			p.discard(ctx, fresh)
			return nil, err
		}
	}
	return fresh, nil
}

// finish merges whatever the next run would pick again. Spark leaves a lone manifest as it is, and its outputs can
// come out small, because it counts them by the size of its inputs, which is mostly headers.
// It returns only new manifests, even with an error.
func (p *plan) finish(ctx context.Context, before, after []table.Manifest) ([]table.Manifest, error) {
	written := without(after, before)
	left := without(after, written)
	again, err := p.settings.choose(written, p.table.Spec)
	if err != nil || len(left)+len(again.picked) == 0 {
		return written, err
	}
	merged, err := p.table.MergeManifests(ctx, slices.Concat(left, again.picked), p.settings.target)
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

// discard removes manifests that no commit names.
func (p *plan) discard(ctx context.Context, list []table.Manifest) {
	var paths []string
	for _, m := range list {
		paths = append(paths, m.Path)
	}
	storage.Discard(ctx, p.table.Files, paths)
}
