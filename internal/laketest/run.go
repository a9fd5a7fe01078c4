package laketest

import (
	"context"
	"io"
	"time"

	"icetender/internal/chain"
	"icetender/internal/lake"
	"icetender/internal/policy"
	"icetender/internal/run"
	"icetender/internal/task"
)

type (
	// Input is what a type decides from.
	Input = chain.Input[*lake.Table]
	// Recommendation is its answer.
	Recommendation = chain.Recommendation[*lake.Table]
)

// Job is a native job that is never fenced off and never yields.
func (l *Lake) Job() chain.Job {
	return chain.Job{
		Now:     time.Now(),
		Summary: map[string]string{chain.SummaryRun: "r-test", chain.SummaryAttempt: "1"},
		Fence:   func(ctx context.Context) error { return ctx.Err() },
		Yield:   func() bool { return false },
		Report:  func(string, run.Figure, run.Figure) {},
		Access:  l.Access,
	}
}

// Plan asks a type what the table needs now on a manual run, unless adjust changes that.
// The options are in canonical form: sizes in bytes, and durations as Go writes them.
func (t *Table) Plan(kind chain.Type[*lake.Table], options policy.Options, adjust ...func(*Input)) (Recommendation, error) {
	ctx := t.t.Context()
	in := Input{Path: task.Manual, Now: time.Now(), Engine: policy.Native}
	var err error
	if in.Table, err = t.Open().Load(ctx, t.Name); err != nil {
		return Recommendation{}, err
	}
	if in.Sample, err = in.Table.Sample(ctx); err != nil {
		return Recommendation{}, err
	}
	if in.Options, err = kind.Spec().Resolve(options, in.Table.Properties()); err != nil {
		return Recommendation{}, err
	}
	for _, f := range adjust {
		f(&in)
	}
	return kind.Recommend(ctx, in)
}

// Work carries out a recommendation and validates it, as the chain does. Without a plan it does nothing.
func (t *Table) Work(r Recommendation, job chain.Job) (chain.Result, error) {
	if r.Plan == nil {
		return chain.Result{}, nil
	}
	if closer, ok := r.Plan.(io.Closer); ok {
		defer closer.Close()
	}
	ctx := t.t.Context()
	if deleter, ok := r.Plan.(chain.Deleter); ok {
		for _, err := range deleter.Deletions(ctx) {
			if err != nil {
				return chain.Result{}, err
			}
		}
	}
	result, err := r.Plan.Work(ctx, job)
	if err != nil {
		return result, err
	}
	after, err := t.Open().Load(ctx, t.Name)
	if err != nil {
		return result, err
	}
	return result, r.Plan.Validate(ctx, after, result)
}

// Run is Plan and then Work, and ends the test on an error. The result is zero if nothing was needed.
func (t *Table) Run(kind chain.Type[*lake.Table], options policy.Options, adjust ...func(*Input)) chain.Result {
	t.t.Helper()
	r, err := t.Plan(kind, options, adjust...)
	t.must(err)
	result, err := t.Work(r, t.Job())
	t.must(err)
	return result
}
