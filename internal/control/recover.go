package control

import (
	"context"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// claimTimeout is how long an unbound claim may hold its slots.
const claimTimeout = time.Hour

// recoverRun looks at an open run whose Check has come: it is still going, has finished, or cannot be recovered.
func (c *Control) recoverRun(ctx context.Context, seen *ledger.Open, now time.Time) error {
	r, age := seen.Run, now.Sub(seen.Since)
	var why outcome.Reason
	switch {
	case r.Request != nil && r.JobID != "" && c.Cluster != nil:
		return c.settle(ctx, r, r.JobID)
	case r.Request == nil && r.State == run.Running:
		why = outcome.Because("worker-died", "the worker gave no sign of life after %s: it was killed, or ran out of time or memory", ledger.Stamp(seen.Check))
	case r.State == run.Claimed && (age > claimTimeout || c.Sender == nil):
		why = outcome.Because(outcome.CodeNeverStarted, "no worker took the run in %s", age.Round(time.Second))
	case r.Request != nil && (age > waitTimeout || c.Sender == nil):
		why = outcome.Because("spark-lost", "nothing is known of the run's Spark job after %s", age.Round(time.Second))
	default:
		return c.resend(ctx, seen, now)
	}
	return c.finish(ctx, []name.Table{r.Table}, func(tx *state.Tx, l *ledger.Ledger) *closing {
		o, stale := l.Fenced(r.Fence())
		if stale != nil || o.Run.State != r.State || o.Check.After(tx.Now()) {
			return nil
		}
		if !o.Run.Ended(outcome.Pending) {
			return &closing{as: run.Succeeded}
		}
		if o.Run.Cancelling {
			return &closing{as: run.Cancelled, why: cancelled}
		}
		return &closing{as: run.Failed, why: why}
	})
}

// resend asks a worker again to start a run, or to repeat its submit.
func (c *Control) resend(ctx context.Context, seen *ledger.Open, now time.Time) error {
	again := submitCheck
	if seen.Run.State == run.Claimed {
		again = claimCheck
	}
	if err := c.sendWork(ctx, seen.Run, moment(now)); err != nil {
		return err
	}
	return c.State.Update(ctx, func(tx *state.Tx) error {
		if o, stale := tx.Ledger(seen.Run.Table).Fenced(seen.Run.Fence()); stale == nil && o.Run.State == seen.Run.State {
			o.Check = tx.Now().Add(again)
		}
		return nil
	})
}
