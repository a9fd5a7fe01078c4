package spark

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// taskWriter has the native engine write each group on Spark's executors, and checks what comes back.
type taskWriter struct {
	*dispatcher
	bundler bundler
	// rewriter divides sorts and checks them. It writes nothing here.
	rewriter   *native.Rewriter
	procedures *procedureWriter
}

func (w *taskWriter) Close() { w.rewriter.Close() }

func (w *taskWriter) Reserve(ctx context.Context, g engine.Group) (func(), error) {
	if !readable(g) {
		return w.procedures.Reserve(ctx, g)
	}
	leave, err := w.gate.enter(ctx, placesFor(g))
	if err != nil || !w.divides(g) {
		return leave, err
	}
	release, err := w.procedures.reserveDisk(ctx, g)
	if err != nil {
		leave()
		return nil, err
	}
	return func() { release(); leave() }, nil
}

func (w *taskWriter) Write(ctx context.Context, g engine.Group, done func(files, bytes int64)) (engine.Result, error) {
	if !readable(g) {
		return w.procedures.Write(ctx, g, done)
	}
	result, err := w.write(ctx, g)
	if err == nil && result.Inflated == 0 {
		err = w.check(ctx, g, result)
	}
	if err == nil {
		done(int64(len(g.Inputs)), g.Bytes())
		return result, nil
	}
	if storage.Discard(ctx, w.base.Files, result.Paths()); !outcome.IsUnsupported(err) {
		return engine.Result{}, err
	}
	// Only the files themselves could tell that the native engine does not support them.
	if why := w.procedures.cannotWrite(g); why != "" {
		refusal := outcome.Refuse(outcome.CodeOf(err), "%v, and Spark's own procedure cannot %s", err, why)
		if fault, is := errors.AsType[*engine.FileFault](err); is {
			refusal = &engine.FileFault{Path: fault.Path, Err: refusal}
		}
		return engine.Result{}, refusal
	}
	return w.procedures.Write(ctx, g, done)
}

// write returns the files that it knows of even after an error, so that they can be removed.
func (w *taskWriter) write(ctx context.Context, g engine.Group) (engine.Result, error) {
	if w.divides(g) {
		return w.sortInRanges(ctx, g)
	}
	report, err := w.bundler.rewrite(ctx, w.dispatcher, g)
	if err != nil {
		return engine.Result{}, err
	}
	return report.Result, w.errorOf(ctx, report.Failure)
}

// statsAtOnce is how many of a group's new files are looked up at a time.
const statsAtOnce = 16

// check holds a result against the plan, and against the storage as the runner sees it. An executor that wrote to a disk
// of its own would otherwise have its files committed.
func (w *taskWriter) check(ctx context.Context, g engine.Group, r engine.Result) error {
	bound, err := native.Bind(w.base, g)
	if err != nil {
		return err
	}
	if listed := bound.Rows(); r.RowsRead != listed || r.Rows() != listed-r.RowsDeleted || r.RowsDeleted != 0 && len(g.Deletes)+len(g.Global) == 0 {
		return bound.CheckFailed("the manifests list %s, but Spark's tasks read %s, found %s deleted and wrote %s",
			units.Count(listed, "row"), units.Number(r.RowsRead), units.Number(r.RowsDeleted), units.Number(r.Rows()))
	}
	seen := map[string]bool{}
	for _, f := range r.Files {
		placed := bound.Into != nil && f.SpecID == bound.Into.ID || bound.Into == nil && f.SpecID == g.SpecID && f.Partition == g.Partition
		if f.Content != manifest.Data || !placed || seen[f.Path] {
			return bound.CheckFailed("a Spark task reported %s twice, or for another partition", f.Path)
		}
		seen[f.Path] = true
	}
	stats, ctx := errgroup.WithContext(ctx)
	stats.SetLimit(statsAtOnce)
	for _, f := range r.Files {
		stats.Go(func() error {
			stored, err := w.base.Files.Stat(ctx, f.Path)
			if errors.Is(err, fs.ErrNotExist) || err == nil && stored.Size != f.Size {
				return fmt.Errorf("%w. %s", bound.CheckFailed("the driver does not find %s as a Spark task wrote it", f.Path), sameFiles)
			}
			return err
		})
	}
	return stats.Wait()
}
