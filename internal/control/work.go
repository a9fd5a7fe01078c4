package control

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// yieldMargin is the most time that a worker keeps back from its deadline to commit what it has.
const yieldMargin = 3 * time.Minute

// Work takes a task's runs as far as a worker can: to their end natively, or into a Spark job.
func (c *Control) Work(ctx context.Context, body string) error {
	ticket, err := decode(body, func(t run.Ticket) bool { _, ok := run.HomeOf(t.Run); return ok })
	if err != nil {
		return err
	}
	r, err := c.State.Run(ctx, ticket.Run)
	if errors.Is(err, state.ErrNoRun) {
		return nil
	} else if err != nil {
		return err
	}
	return c.work(ctx, r)
}

func (c *Control) work(ctx context.Context, r run.Run) error {
	t := r.Task
	if r.Request != nil {
		return c.submit(ctx, t)
	}
	noSpark := "no Spark is set up here"
	if c.Cluster != nil {
		noSpark = c.Cluster.Unreachable(t.Access.Catalog)
	}
	if noSpark == "" && r.State == run.Claimed && slices.ContainsFunc(t.Steps, func(s run.TaskStep) bool { return s.Engine == policy.Spark && !s.DryRun }) {
		return c.handOver(ctx, r, runner.Handover{}, run.Cost{})
	}
	if len(t.Tables) > 1 && noSpark == "" {
		noSpark = "a batch is not handed over midway"
	}
	engines := runner.Engines{NoSpark: noSpark, NativeMaxBytes: c.Settings.NativeMaxBytes}
	jobID := "native-" + strings.ToLower(rand.Text()[:12])
	yield := nearDeadline(ctx, yieldMargin)
	var errs []error
	for _, table := range t.Tables {
		errs = append(errs, c.workNatively(ctx, t, table, jobID, engines, yield))
	}
	return errors.Join(errs...)
}

// workNatively starts one table's run, unless another worker has, and executes it.
func (c *Control) workNatively(ctx context.Context, t run.Task, table name.Table, jobID string, engines runner.Engines, yield func() bool) error {
	began := time.Now()
	j, err := c.start(context.WithoutCancel(ctx), t, table, jobID, func(o *ledger.Open) bool { return o.Run.State == run.Claimed })
	if err != nil || j == nil {
		return err
	}
	err = j.execute(ctx, engines, yield)
	spent := run.LambdaCost(c.Settings.WorkerMemoryGB, time.Since(began))
	if handover, ok := errors.AsType[*runner.Handover](err); ok {
		return c.handOver(ctx, j.run, *handover, spent)
	}
	as, why := verdict(ctx, err)
	err = c.finish(context.WithoutCancel(ctx), []name.Table{table}, func(tx *state.Tx, l *ledger.Ledger) *closing {
		if _, stale := l.Fenced(j.run.Fence()); stale != nil {
			return nil
		}
		j.storeHealth(tx)
		return &closing{as: as, why: why, cost: spent}
	})
	return err
}

// verdict says how a run ends, given what stopped its chain.
func verdict(ctx context.Context, err error) (run.State, outcome.Reason) {
	switch {
	case err == nil:
		return run.Succeeded, outcome.Reason{}
	case errors.Is(err, runner.ErrYield), errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil:
		return run.Succeeded, outcome.Because("unreached", "the worker's deadline came first; the step has its turn in the next run")
	case errors.Is(err, run.ErrCancelled):
		return run.Cancelled, cancelled
	case ctx.Err() != nil:
		return run.Cancelled, outcome.Because("interrupted", "the process was stopped before the step ended")
	}
	return run.Failed, outcome.Because("error", "%v", err)
}

var cancelled = outcome.Because("cancelled", "the run was cancelled before the step ended")

// Job executes a task's runs inside a Spark job. It leaves them open: their slots live as long as the job,
// and Settle closes them. An empty jobID keeps the one that the submit stored.
func (c *Control) Job(ctx context.Context, ticket run.Ticket, jobID string, spark maintenance.Spark) error {
	first, err := c.State.Run(ctx, ticket.Run)
	if errors.Is(err, state.ErrNoRun) {
		return nil
	} else if err != nil {
		return err
	}
	t := first.Task
	engines := runner.Engines{Spark: spark, NoSpark: "this is the Spark job"}
	yield := nearDeadline(ctx, c.Settings.sparkTimeout()/10)
	var errs []error
	for _, table := range t.Tables {
		j, err := c.start(ctx, t, table, jobID, func(o *ledger.Open) bool {
			r := o.Run
			return r.Request != nil && r.Request.Token == token(ticket) && r.State != run.Running
		})
		if err == nil && j == nil {
			c.log().WarnContext(ctx, "the job's claim has ended or was taken over, so it does nothing", "table", table.String(), "run", run.ID(t, table))
			continue
		}
		if err == nil {
			err = j.execute(ctx, engines, yield)
			errs = append(errs, c.State.Update(context.WithoutCancel(ctx), func(tx *state.Tx) error {
				j.storeHealth(tx)
				return nil
			}))
		}
		if !errors.Is(err, run.ErrStale) && !errors.Is(err, run.ErrCancelled) && !errors.Is(err, runner.ErrYield) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
