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
)

// deadlineReserve is kept back from a job's deadline for storing how its run ended.
const deadlineReserve = 10 * time.Second

// start gives a table's run to a job, if may allows it. It returns nil if the run is not this job's to do.
func (w *Worker) start(ctx context.Context, session *state.State, t run.Task, table name.Table, jobID string, may func(*ledger.Open) bool) (j *journal, err error) {
	// A write can be applied and still be reported as a conflict. On the retry, attempt shows that it was this job that
	// started the run.
	attempt := 0
	err = session.Update(ctx, func(tx *state.Tx) error {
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
		// Dispatch read the pauses as it opened the run.
		j = &journal{Worker: w, run: o.Run, session: session, checked: o.Run.StartedAt}
		j.thrifty = t.Trigger != run.Manual && o.Run.Request == nil && l.Failures == 0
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
	j.log.DebugContext(ctx, "run started", "table", j.run.Table.String(), "run", j.run.ID, "attempt", j.run.Attempt, "trigger", j.run.Task.Trigger)
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline.Add(-min(deadlineReserve, time.Until(deadline)/10)), run.ErrYield)
		defer cancel()
	}
	ctx, stop := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stop(nil)
	every := j.settings.Heartbeat
	if j.run.Task.Trigger == run.Manual {
		every = j.settings.ManualHeartbeat
	}
	if every > 0 {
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
		err := j.update(ctx, readAndWrite, func(tx *state.Tx, l *ledger.Ledger) error {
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
