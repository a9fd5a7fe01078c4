package supervisor

import (
	"context"
	"errors"
	"strconv"
	"time"

	"icetender/internal/control"
	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// claimTimeout is how long a run that no worker has started may keep its table locked.
const claimTimeout = time.Hour

// Supervise recovers the open runs that are due to be looked at, and admits those that wait for Spark capacity.
func (s *Supervisor) Supervise(ctx context.Context) error {
	now, err := s.state.Now(ctx)
	if err != nil {
		return err
	}
	var errs []error
	nearDeadline := control.NearDeadline(ctx, 15*time.Second)
	for page, err := range s.state.Lapsed(ctx, now) {
		errs = append(errs, err, control.Each(s.settings.Parallel, page, func(_ int, l ledger.Ledger) error { return s.recoverRun(ctx, l.Open, now) }))
		if nearDeadline() {
			break
		}
	}
	return errors.Join(append(errs, s.admitWaiting(ctx, true))...)
}

// Recover is Supervise for one table's open run.
func (s *Supervisor) Recover(ctx context.Context, table name.Table) error {
	l, err := s.state.Ledger(ctx, table)
	if err != nil || l.Open == nil {
		return err
	}
	now, err := s.state.Now(ctx)
	if err != nil {
		return err
	}
	return s.recoverRun(ctx, l.Open, now)
}

// recoverRun finds out whether a run that is due to be looked at is still going, has finished, or is lost.
func (s *Supervisor) recoverRun(ctx context.Context, seen *ledger.Open, now time.Time) error {
	if seen == nil || seen.Check.After(now) {
		return nil
	}
	r, age := seen.Run, now.Sub(seen.Since)
	switch {
	case r.Request != nil && r.JobID != "":
		return s.settle(ctx, r, r.JobID)
	case r.State == run.Claimed && age <= claimTimeout, r.Request != nil && age <= waitTimeout:
		return s.resend(ctx, seen, now)
	}
	return s.Finish(ctx, []name.Table{r.Table}, func(tx *state.Tx, l *ledger.Ledger) *Closing {
		o, stale := l.Fenced(r.Fence())
		if stale != nil || o.Run.State != r.State || o.Check.After(tx.Now()) {
			return nil
		}
		return lost(o, tx.Now())
	})
}

// Abandon closes a table's open run without waiting for its lease, because its process is known to be gone. It leaves a
// run open if it has a Spark job, which is a separate process.
func (s *Supervisor) Abandon(ctx context.Context, table name.Table) error {
	return s.Finish(ctx, []name.Table{table}, func(tx *state.Tx, l *ledger.Ledger) *Closing {
		o := l.Open
		switch r := o.Run; {
		case r.Request != nil && r.JobID != "":
			return nil
		case r.State == run.Claimed || r.State == run.Waiting:
			// Nothing went wrong with the table, and the run's triggers are still pending.
			return &Closing{As: run.Cancelled, Why: outcome.Because(outcome.CodeInterrupted, "the process was stopped while the run was waiting for a worker or for Spark")}
		}
		o.Check = tx.Now()
		return lost(o, tx.Now())
	})
}

// lost says how a run ends when nothing is working on it any more.
func lost(o *ledger.Open, now time.Time) *Closing {
	r, age := o.Run, now.Sub(o.Since).Round(time.Second)
	switch {
	case !r.Ended(outcome.Pending):
		return &Closing{As: run.Succeeded}
	case r.Cancelling:
		return &Closing{As: run.Cancelled, Why: Cancelled}
	case r.Request != nil:
		return &Closing{As: run.Failed, Why: outcome.Because(outcome.CodeSparkLost, "the run's Spark job was not confirmed as started within %s", age)}
	case r.State == run.Claimed:
		return &Closing{As: run.Failed, Why: outcome.Because(outcome.CodeNeverStarted, "no worker started the run within %s", age)}
	}
	why := outcome.Because(outcome.CodeWorkerDied, "the worker stopped responding, and its lock expired at %s: it was killed, or ran out of time or memory", ledger.Stamp(o.Check))
	return &Closing{As: run.Failed, Why: why}
}

// resend asks a worker again to start a run, or to submit its Spark job.
func (s *Supervisor) resend(ctx context.Context, seen *ledger.Open, now time.Time) error {
	again := submitCheck
	if seen.Run.State == run.Claimed {
		again = ledger.ClaimCheck
	}
	// The message's id contains the minute, so the queue accepts at most one resend a minute.
	if err := queue.SendWork(ctx, s.sender, seen.Run, strconv.FormatInt(now.Unix()/60, 10)); err != nil {
		return err
	}
	return s.state.Update(ctx, func(tx *state.Tx) error {
		if o, stale := tx.Ledger(seen.Run.Table).Fenced(seen.Run.Fence()); stale == nil && o.Run.State == seen.Run.State {
			o.Check = tx.Now().Add(again)
		}
		return nil
	})
}
