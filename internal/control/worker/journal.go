package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// deadlineReserve is kept back from a job's deadline for storing how its run ended.
const deadlineReserve = 10 * time.Second

// journal is a job's handle on a run that it has started. It implements runner.Journal.
type journal struct {
	*Worker
	run run.Run

	mu       sync.Mutex
	progress run.Progress
	sample   *sample.Sample
}

// start gives a table's run to a job, if may allows it. It returns nil if the run is not this job's to do.
func (w *Worker) start(ctx context.Context, t run.Task, table name.Table, jobID string, may func(*ledger.Open) bool) (j *journal, err error) {
	// A write can be applied and still be reported as a conflict. On the retry, attempt shows that it was this job that
	// started the run.
	attempt := 0
	err = w.state.Update(ctx, func(tx *state.Tx) error {
		l := tx.Ledger(table)
		if j = nil; !l.LockedBy(t) {
			return nil
		}
		o := l.Open
		if may(o) {
			fence, err := l.Start(cmp.Or(jobID, o.Run.JobID), tx.Now(), w.checkAfter(o))
			if err != nil {
				return err
			}
			attempt = fence.Attempt
		} else if jobID == "" || o.Run.JobID != jobID || o.Run.Attempt != attempt {
			return nil
		}
		j = &journal{Worker: w, run: o.Run}
		return nil
	})
	return j, err
}

// checkAfter is how long a running run is left alone: a native job's lease, or the time between two looks at a Spark job.
func (w *Worker) checkAfter(o *ledger.Open) time.Duration {
	if o.Run.Request != nil {
		return w.settings.SparkCheck
	}
	return w.settings.Lease
}

// execute runs the steps with a heartbeat beside them, which stops them once the run is cancelled or taken over.
func (j *journal) execute(ctx context.Context, engines runner.Engines, yield func() bool) error {
	j.log.InfoContext(ctx, "run started", "table", j.run.Table.String(), "run", j.run.ID, "attempt", j.run.Attempt, "trigger", j.run.Task.Trigger)
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline.Add(-min(deadlineReserve, time.Until(deadline)/10)), run.ErrYield)
		defer cancel()
	}
	ctx, stop := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stop(nil)
	if every := j.settings.Heartbeat; every > 0 {
		beating.Go(func() { stop(j.beat(ctx, every)) })
	}
	return j.runner.Run(ctx, runner.Assignment{Run: j.run, Journal: j, Engines: engines, Yield: yield, Others: j.otherCatalogs, Turn: j.turn})
}

// beat renews the lease and stores progress until the job ends or must stop. A failure to reach the store does not stop
// the job, because the fence is checked again before each commit and delete.
func (j *journal) beat(ctx context.Context, every time.Duration) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		j.mu.Lock()
		progress := j.progress
		j.mu.Unlock()
		err := j.update(ctx, func(tx *state.Tx, l *ledger.Ledger) error {
			r := &l.Open.Run
			if progress.Sequence > 0 && (r.Progress == nil || progress.After(*r.Progress)) {
				progress.At = tx.Now()
				r.Progress = &progress
			}
			return stopIfCancelled(l)
		})
		if errors.Is(err, run.ErrStale) || errors.Is(err, run.ErrCancelled) {
			return err
		} else if err != nil && ctx.Err() == nil {
			j.log.WarnContext(ctx, "heartbeat failed", "table", j.run.Table.String(), "run", j.run.ID, "error", err)
		}
	}
}

// update changes the ledger under the job's fence, and renews a native lease once a third of it has gone.
func (j *journal) update(ctx context.Context, change func(*state.Tx, *ledger.Ledger) error) error {
	return j.state.Update(ctx, func(tx *state.Tx) error {
		l := tx.Ledger(j.run.Table)
		o, err := l.Fenced(j.run.Fence())
		if err != nil {
			return err
		}
		if lease := j.settings.Lease; o.Run.Request == nil && o.Check.Sub(tx.Now()) < lease*2/3 {
			o.Check = tx.Now().Add(lease)
		}
		return change(tx, l)
	})
}

func stopIfCancelled(l *ledger.Ledger) error {
	if l.Open.Run.Cancelling {
		return run.ErrCancelled
	}
	return nil
}

func (j *journal) Begin(ctx context.Context, step int) (begun runner.StepStart, err error) {
	err = j.update(ctx, func(tx *state.Tx, l *ledger.Ledger) error {
		// Marked stays set across tries, since a try that reports a conflict may have taken the mark.
		begun.Marked = l.TakeMark(step) || begun.Marked
		begun.Now, begun.Resumed, begun.FileSizes = tx.Now(), l.Resumed, l.FileSizes()
		if h := l.Policies[j.run.Steps[step].Policy]; h != nil {
			begun.Memory = h.Memory
		}
		return stopIfCancelled(l)
	})
	if err != nil {
		return begun, err
	}
	return begun, j.stopIfPaused(ctx, step)
}

func (j *journal) Fence(ctx context.Context, step int) error {
	if err := j.stopIfPaused(ctx, step); err != nil {
		return err
	}
	return j.update(ctx, func(_ *state.Tx, l *ledger.Ledger) error { return stopIfCancelled(l) })
}

// stopIfPaused ends a step whose policy or table is paused. A manual dry run may go on, because it changes nothing and
// shows what would happen after a resume. So may a cure, because people pause a table in order to mend it.
func (j *journal) stopIfPaused(ctx context.Context, step int) error {
	planned := j.run.Task.Steps[step]
	if planned.Cure || planned.DryRun && j.run.Task.Trigger == run.Manual {
		return nil
	}
	pauses, err := j.state.Pauses(ctx)
	if pause := pauses.Stopping(j.run.Table, planned.Policy); pause != nil {
		return &outcome.Ending{Outcome: outcome.Skipped, Reason: pause.Reason()}
	}
	return err
}

func (j *journal) Record(ctx context.Context, step int, entry runner.Entry) error {
	return j.update(ctx, func(_ *state.Tx, l *ledger.Ledger) error {
		j.keep(l, entry)
		l.Open.Run.Steps[step] = entry.Step
		return nil
	})
}

func (j *journal) End(ctx context.Context, step int, entry runner.Entry) error {
	s := entry.Step
	j.log.InfoContext(ctx, "step ended", "table", j.run.Table.String(), "run", j.run.ID, "type", s.Type, "policy", s.Policy,
		"engine", s.Engine, "outcome", s.Outcome, "reasonCode", s.Code, "reason", s.Text)
	return j.update(ctx, func(tx *state.Tx, l *ledger.Ledger) error {
		j.keep(l, entry)
		l.End(step, s, entry.Revisit, tx.Now())
		return nil
	})
}

// keep stores what a step has learned of the table.
func (j *journal) keep(l *ledger.Ledger, entry runner.Entry) {
	if entry.Sample != nil {
		l.SetUUID(entry.Sample.UUID)
		l.Open.Run.UUID = entry.Sample.UUID
		j.sample = entry.Sample
	}
	if entry.Step.Policy != "" {
		l.History(entry.Step.Policy).Memory = entry.Memory
	}
}

func (j *journal) storeHealth(tx *state.Tx) {
	if j.sample != nil {
		health := tx.Health(j.run.Table)
		health.Sample, health.SampledAt = j.sample, tx.Now()
	}
}

func (j *journal) Report(progress run.Progress) {
	j.mu.Lock()
	defer j.mu.Unlock()
	progress.Attempt, progress.Sequence = j.run.Attempt, j.progress.Sequence+1
	j.progress = progress
	j.onProgress(j.run.Table, progress)
}
