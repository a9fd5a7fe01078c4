package tabletest

import (
	"context"
	"io"
	"time"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

type (
	// Input is what a type decides from.
	Input = maintenance.Input[*table.Table]
	// Recommendation is its answer.
	Recommendation = maintenance.Recommendation[*table.Table]
)

// Job is a native job that is never fenced off and never yields.
func (l *Site) Job() maintenance.Job {
	return maintenance.Job{
		Run:      "r-test",
		Now:      time.Now(),
		Summary:  map[string]string{table.SummaryRun: "r-test", table.SummaryAttempt: "1"},
		Fence:    func(ctx context.Context) error { return ctx.Err() },
		Yield:    func() bool { return false },
		Report:   func(string, run.Figure, run.Figure) {},
		Access:   l.Access,
		Executor: native.Executor{},
	}
}

// Plan asks a type what the table needs now on a manual run, unless adjust changes that.
// The options are in canonical form: sizes in bytes, and durations as Go writes them.
func (t *Table) Plan(kind maintenance.Type[*table.Table], options policy.Options, adjust ...func(*Input)) (Recommendation, error) {
	ctx := t.t.Context()
	in := Input{Trigger: run.Manual, Now: time.Now(), Executor: native.Executor{}.Capabilities()}
	var err error
	if in.Table, err = t.Open().Load(ctx, t.Name); err != nil {
		return Recommendation{}, err
	}
	if in.Sample, err = in.Table.Sample(ctx, sample.FileSizes{}); err != nil {
		return Recommendation{}, err
	}
	if in.Options, err = kind.Spec().Resolve(options, in.Table.Properties()); err != nil {
		return Recommendation{}, err
	}
	for _, f := range adjust {
		f(&in)
	}
	r, err := kind.Recommend(ctx, in)
	if err == nil && r.Check != nil {
		if err := r.Check(native.Executor{}); !outcome.IsUnsupported(err) {
			return r, err
		}
	}
	return r, err
}

// Work carries out a recommendation and validates it, as the chain does. Without a plan it does nothing.
func (t *Table) Work(r Recommendation, job maintenance.Job) (maintenance.Result, error) {
	if r.Action == nil {
		return maintenance.Result{}, nil
	}
	if closer, ok := r.Action.(io.Closer); ok {
		defer closer.Close()
	}
	ctx := t.t.Context()
	if deleter, ok := r.Action.(maintenance.Deleter); ok {
		for _, err := range deleter.Deletions(ctx) {
			if err != nil {
				return maintenance.Result{}, err
			}
		}
	}
	result, err := r.Action.Work(ctx, job)
	if err != nil {
		return result, err
	}
	after, err := t.Open().Load(ctx, t.Name)
	if err != nil {
		return result, err
	}
	return result, r.Action.Validate(ctx, after, result)
}

// Run is Plan and then Work, and ends the test on an error. The result is zero if nothing was needed.
func (t *Table) Run(kind maintenance.Type[*table.Table], options policy.Options, adjust ...func(*Input)) maintenance.Result {
	t.t.Helper()
	r, err := t.Plan(kind, options, adjust...)
	t.must(err)
	result, err := t.Work(r, t.Job())
	t.must(err)
	return result
}
