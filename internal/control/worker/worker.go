// Package worker executes claimed runs: natively in this process, or inside the Spark job that they were handed to.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"icetender/internal/control"
	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/control/supervisor"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// yieldMargin is the most time that a worker keeps back from its deadline to commit what it has.
const yieldMargin = 3 * time.Minute

// Runner executes a run's steps. It is a runner.Runner, except in tests.
type Runner interface {
	Run(ctx context.Context, a runner.Assignment) error
}

// Worker starts runs, keeps their leases and records their steps.
type Worker struct {
	state      *state.State
	configs    *state.ConfigCache
	supervisor *supervisor.Supervisor
	runner     Runner
	settings   control.Settings
	log        *slog.Logger
	onProgress func(name.Table, run.Progress)
}

// New makes a worker. The supervisor closes its runs and submits their Spark jobs.
func New(st *state.State, configs *state.ConfigCache, runs *supervisor.Supervisor, steps Runner, settings control.Settings, log *slog.Logger) *Worker {
	return &Worker{state: st, configs: configs, supervisor: runs, runner: steps, settings: settings, log: log, onProgress: func(name.Table, run.Progress) {}}
}

// OnProgress sets a function that is called as soon as a step makes progress, whereas the store is updated only at the
// next heartbeat. Call it before the worker is given any work.
func (w *Worker) OnProgress(report func(name.Table, run.Progress)) { w.onProgress = report }

// Work takes a task's runs as far as a worker can: to their end natively, or into a Spark job.
func (w *Worker) Work(ctx context.Context, body string) error {
	session := w.state.Session()
	r, found, err := queue.RunOf(ctx, session, body)
	if !found {
		return err
	}
	t := r.Task
	if r.Request != nil {
		return w.supervisor.Submit(ctx, t)
	}
	noSpark := w.supervisor.Cluster().Unreachable(t.Access.Catalog)
	if noSpark == "" && r.State == run.Claimed && slices.ContainsFunc(t.Steps, func(s run.TaskStep) bool { return s.Engine == policy.Spark && !s.DryRun }) {
		return w.supervisor.HandOver(ctx, r, 0, 0, run.Cost{})
	}
	if len(t.Tables) > 1 && noSpark == "" {
		noSpark = "a batch of tables cannot move to Spark once it has started"
	}
	engines := runner.Engines{NoSpark: noSpark, NativeMaxBytes: w.settings.NativeMaxBytes, NoSparkAt: func(location, region string) string {
		found := t.Access.Catalog
		found.Properties = map[string]string{"warehouse": location, "s3.region": region}
		return w.supervisor.Cluster().Unreachable(found)
	}}
	jobID := "native-" + strings.ToLower(rand.Text()[:12])
	yield := control.NearDeadline(ctx, yieldMargin)
	var errs []error
	for _, table := range t.Tables {
		errs = append(errs, w.workNatively(ctx, session, t, table, jobID, engines, yield))
	}
	return errors.Join(errs...)
}

// workNatively starts one table's run, unless another worker has, and executes it.
func (w *Worker) workNatively(ctx context.Context, session *state.State, t run.Task, table name.Table, jobID string, engines runner.Engines, yield func() bool) error {
	began := time.Now()
	j, err := w.start(context.WithoutCancel(ctx), session, t, table, jobID, func(o *ledger.Open) bool { return o.Run.State == run.Claimed })
	if err != nil || j == nil {
		return err
	}
	err = j.execute(ctx, engines, yield)
	spent := run.LambdaCost(w.settings.WorkerMemoryGB, time.Since(began))
	if handover, ok := errors.AsType[*runner.Handover](err); ok {
		return w.supervisor.HandOver(ctx, j.run, handover.Files, handover.Bytes, spent)
	}
	as, why := supervisor.Verdict(ctx, err)
	return j.finish(context.WithoutCancel(ctx), supervisor.Closing{As: as, Why: why, Cost: spent})
}

// SparkJob executes a task's runs inside a Spark job. It leaves them open, so that the tables stay locked until the job
// has ended and Supervisor.Settle closes them. If jobID is empty, the id that was stored at submission is kept.
func (w *Worker) SparkJob(ctx context.Context, ticket run.Ticket, jobID string) error {
	first, err := w.state.Run(ctx, ticket.Run)
	if errors.Is(err, state.ErrNoRun) {
		return nil
	} else if err != nil {
		return err
	}
	t := first.Task
	engines := runner.Engines{InSparkJob: true, NoSpark: "this is the Spark job"}
	yield := control.NearDeadline(ctx, w.settings.SparkTimeout/10)
	var errs []error
	for _, table := range t.Tables {
		j, err := w.start(ctx, w.state.Session(), t, table, jobID, func(o *ledger.Open) bool {
			r := o.Run
			return r.Request != nil && r.Request.Token == ticket.Token() && r.State != run.Running
		})
		if err == nil && j == nil {
			w.log.WarnContext(ctx, "the run has ended or was taken over, so this Spark job skips the table", "table", table.String(), "run", run.ID(t, table))
			continue
		}
		if err == nil {
			err = j.execute(ctx, engines, yield)
			errs = append(errs, w.state.Update(context.WithoutCancel(ctx), func(tx *state.Tx) error {
				if j.sample != nil {
					health := tx.Health(table)
					health.Sample, health.SampledAt = j.sample, tx.Now()
				}
				return nil
			}))
		}
		if !errors.Is(err, run.ErrStale) && !errors.Is(err, run.ErrCancelled) && !errors.Is(err, run.ErrYield) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
