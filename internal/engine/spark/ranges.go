package spark

import (
	"context"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/engine/spark/task"
	"icetender/internal/iceberg/manifest"
)

// This file has many tasks sort one group. Spark's shuffle takes the rows from those that read to those that write, so each
// input is read once, and Spark makes good what a lost executor held.

// A range makes at least rangeTargets files, so that a remainder can be spread over full ones. Ranges of under
// rangeBytes are made only to keep cores busy.
const (
	rangeTargets = 2
	rangeBytes   = 256 << 20
	mostRanges   = 1000
)

// rangesAtMost is how many ranges a group has files for. A sort that bin-packing asks for is never divided: it is small,
// and may have to start again without sorting.
func (w *taskWriter) rangesAtMost(g engine.Group) int64 {
	if !w.plan.MustSort(g) {
		return 1
	}
	return min((g.Bytes()/w.plan.Sizes.Target+1)/rangeTargets, mostRanges)
}

func (w *taskWriter) divides(g engine.Group) bool { return w.rangesAtMost(g) > 1 }

func (w *taskWriter) sortInRanges(ctx context.Context, g engine.Group) (result engine.Result, err error) {
	bound, err := native.Bind(w.base, g)
	if err != nil {
		return result, err
	}
	width, err := w.driver.Width(ctx)
	if err != nil {
		return result, err
	}
	ranges := min(w.rangesAtMost(g), max(g.Bytes()/rangeBytes, int64(width), 2))
	division, err := w.divide(ctx, g, bound, ranges)
	if err != nil {
		return result, err
	}
	scatter, err := w.shareOut(ctx, task.Scatter, g, ranges)
	if err != nil {
		return result, err
	}
	for i := range scatter {
		scatter[i].Division = division
	}
	ranges = int64(len(division.Bounds)) + 1
	usual := &manifest.Entry{File: manifest.File{Path: g.Inputs[0].Path, Size: g.Bytes() / ranges, Records: bound.Rows() / ranges}}
	collect := w.task(task.Collect, engine.Group{SpecID: g.SpecID, Partition: g.Partition, Inputs: []*manifest.Entry{usual}, Sorting: withoutCurveFiles(*g.Sorting)})
	collect.Division = division
	reports, err := w.run(ctx, scatter, &collect)
	if err != nil {
		return result, err
	}
	var read, written []native.Account
	for _, r := range reports[:ranges] {
		result.Files, written = append(result.Files, r.Result.Files...), append(written, r.Account)
	}
	for _, r := range reports[ranges:] {
		result.RowsRead, result.RowsDeleted = result.RowsRead+r.Account.Rows+r.Result.RowsDeleted, result.RowsDeleted+r.Result.RowsDeleted
		read = append(read, r.Account)
	}
	if err := w.firstFailure(ctx, reports); err != nil {
		return result, err
	}
	return result, w.rewriter.Reconcile(bound, read, written)
}

// withoutCurveFiles is a sorting for the tasks of a divided sort. Those that need a curve get it from the division.
func withoutCurveFiles(s engine.Sorting) *engine.Sorting {
	s.CurveIn, s.CurveOver = nil, nil
	return &s
}

// shareOut makes about so many tasks, each with some of the group's inputs.
func (w *taskWriter) shareOut(ctx context.Context, kind task.Kind, g engine.Group, count int64) (tasks []task.Task, err error) {
	g.Sorting = withoutCurveFiles(*g.Sorting)
	shares, err := w.shares(ctx, g, count)
	var first int64
	for _, share := range shares {
		t := w.task(kind, share)
		t.FirstRow, first = first, first+native.Group{Inputs: share.Inputs}.Rows()
		tasks = append(tasks, t)
	}
	return tasks, err
}

func (w *taskWriter) divide(ctx context.Context, g engine.Group, bound native.Group, ranges int64) (native.Division, error) {
	sample, err := w.sample(ctx, g, g.Inputs, ranges)
	curveSample := sample
	if over := g.Sorting.CurveOver; err == nil && over != nil && g.Sorting.CurveIn == nil {
		curveSample, err = w.sample(ctx, g, over, ranges)
	}
	if err != nil {
		return native.Division{}, err
	}
	return w.rewriter.Divide(ctx, bound, sample, curveSample, int(ranges))
}

// sample reads keys from some files of the group's partition.
func (w *taskWriter) sample(ctx context.Context, g engine.Group, files []*manifest.Entry, ranges int64) (rows []native.SampledRow, err error) {
	g.Inputs, g.Deletes, g.Global, g.Deleted = files, nil, nil, nil
	tasks, err := w.shareOut(ctx, task.Sample, g, ranges)
	if err != nil {
		return nil, err
	}
	perRow := float64(w.rewriter.SamplePoints(int(ranges))) / float64(max(1, native.Group{Inputs: files}.Rows()))
	for i, t := range tasks {
		tasks[i].Points = max(1, int64(0.5+perRow*float64(native.Group{Inputs: t.Plan.Groups[0].Inputs}.Rows())))
	}
	reports, err := w.runAll(ctx, tasks)
	for _, r := range reports {
		rows = append(rows, r.Sample...)
	}
	return rows, err
}
