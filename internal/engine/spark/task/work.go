package task

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
)

// worker does one task with the native engine.
type worker struct {
	Task
	executor native.Executor
	base     *table.Table
	frames   <-chan []byte
	out      *bufio.Writer
}

// What a share sends to a range starts with one of these. A share that fails tells every range, so that none writes
// files that could never be committed.
const (
	tagParcel = iota
	tagFailure
)

func (w *worker) work(ctx context.Context) []Report {
	if w.Kind == Search {
		return w.one(w.search(ctx))
	}
	if w.Kind == Screen {
		faults, err := w.executor.Screen(ctx, w.base, w.Plan, w.Plan.Groups[0], policy.Access{})
		return w.one(Report{Faults: failuresOf(faults)}, err)
	}
	rewriter, err := w.executor.Rewriter(w.base, w.Plan)
	if err != nil {
		return w.refuse(err)
	}
	defer rewriter.Close()
	if w.Kind != Rewrite {
		return w.one(w.sortStage(ctx, rewriter))
	}
	reports := make([]Report, len(w.Plan.Groups))
	var groups sync.WaitGroup
	for i, g := range w.Plan.Groups {
		groups.Go(func() {
			result, err := w.rewrite(ctx, rewriter, g)
			reports[i] = Report{Result: result, Failure: failureOf(err)}
		})
	}
	groups.Wait()
	return reports
}

func (w *worker) one(report Report, err error) []Report {
	if err != nil {
		return w.refuse(err)
	}
	return []Report{report}
}

// refuse gives the reports of a task that has failed as a whole.
func (w *worker) refuse(err error) []Report {
	failure, reports := failureOf(err), 1
	if w.Kind == Rewrite {
		reports = len(w.Plan.Groups)
	}
	body, _ := json.Marshal(failure) // It is plain data.
	for keyRange := 0; w.Kind == Scatter && keyRange <= len(w.Division.Bounds); keyRange++ {
		_ = WriteFrame(w.out, keyRange, []byte{tagFailure}, body) // The writer keeps its error for the report.
	}
	return slices.Repeat([]Report{{Failure: failure}}, reports)
}

func (w *worker) rewrite(ctx context.Context, rewriter *native.Rewriter, g engine.Group) (engine.Result, error) {
	if g.Sorting != nil && !w.Plan.MustSort(g) && g.Bytes() > w.executor.Capabilities().SortBytes {
		g.Sorting = nil
	}
	bound, err := native.Bind(w.base, g)
	if err != nil {
		return engine.Result{}, err
	}
	release, err := rewriter.Reserve(ctx, bound)
	if err != nil {
		return engine.Result{}, err
	}
	defer release()
	result, err := rewriter.Rewrite(ctx, bound, func(_, _ int64) {})
	if result.Origins != nil {
		// Where each row went is too much to send, so the runner must not try to follow rows.
		result.Origins, result.Deleted = nil, nil
	}
	return result, err
}

func (w *worker) search(ctx context.Context) (Report, error) {
	deleted, err := w.executor.FindDeleted(ctx, w.base, w.Plan.Groups, policy.Access{}, func() bool { return false })
	if err != nil {
		return Report{}, err
	}
	defer deleted.Close()
	found, faults, err := deleted.Export(engine.Inputs(w.Plan.Groups))
	return Report{Found: found, Faults: failuresOf(faults)}, err
}

func (w *worker) sortStage(ctx context.Context, rewriter *native.Rewriter) (r Report, err error) {
	share := native.Share{FirstRow: w.FirstRow}
	if share.Group, err = native.Bind(w.base, w.Plan.Groups[0]); err != nil {
		return r, err
	}
	switch w.Kind {
	case Sample:
		r.Sample, err = rewriter.Sample(ctx, share, w.Points)
	case Scatter:
		r.Account, r.Result.RowsDeleted, err = rewriter.Scatter(ctx, share, w.Division, func(keyRange int, parcel []byte) error {
			return WriteFrame(w.out, keyRange, []byte{tagParcel}, parcel)
		})
	case Collect:
		r.Result, r.Account, err = rewriter.Collect(ctx, share.Group, w.Division, func(yield func([]byte, error) bool) {
			for body, more := w.next(ctx); more; body, more = w.next(ctx) {
				if !yield(parcelIn(body)) {
					return
				}
			}
			if ctx.Err() != nil {
				yield(nil, ctx.Err())
			}
		})
	default:
		err = fmt.Errorf("there is no task of the kind %q", w.Kind)
	}
	return r, err
}

func parcelIn(body []byte) ([]byte, error) {
	if len(body) > 0 && body[0] == tagParcel {
		return body[1:], nil
	}
	var failure Failure
	if len(body) == 0 || json.Unmarshal(body[1:], &failure) != nil {
		return nil, errors.New("a task of a sort was sent something that it cannot read")
	}
	return nil, failure.Err(func(text string) string { return text })
}
