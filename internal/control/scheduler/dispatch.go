package scheduler

import (
	"context"

	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// Dispatch opens a task's run on all of its tables or on none, and asks a worker to start the job. It does not read the
// policies again. If it drops the task, the marks stay, so the work is only delayed.
func (s *Scheduler) Dispatch(ctx context.Context, body string) error {
	t, err := queue.Decode(body, func(t run.Task) bool { return t.ID != "" && len(t.Tables) > 0 && len(t.Steps) > 0 })
	if err != nil {
		return err
	}
	g, err := s.state.Gate(ctx, t.Groups())
	if err != nil {
		return err
	}
	var dropped *outcome.Reason
	var claimed run.Run
	err = s.state.Update(ctx, func(tx *state.Tx) error {
		first := tx.Ledger(t.Tables[0])
		if dropped = nil; !first.LockedBy(t) {
			dropped = claim(tx, g, t)
		}
		if dropped == nil {
			claimed = first.Open.Run
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case dropped != nil:
		s.log.InfoContext(ctx, "task dropped", "table", t.Tables[0].String(), "task", t.ID, "reason", dropped.Text)
		return nil
	case claimed.State != run.Claimed:
		return nil
	}
	return queue.SendWork(ctx, s.sender, claimed, "claim")
}

// claim locks the task's tables, or drops the task and says why.
func claim(tx *state.Tx, g state.Gate, t run.Task) (dropped *outcome.Reason) {
	for _, table := range t.Tables {
		l, now := tx.Ledger(table), tx.Now()
		why := l.Refuses(t, now)
		for _, step := range t.Steps {
			if until, held := g.Blocks(table, step.Policy, step.Group, now); !until.IsZero() && l.Awaits(t, now) {
				l.Defer(step.Policy, t.Trigger, until, held, now)
				why = &held
			}
		}
		if why != nil && dropped == nil {
			dropped = why
			if len(t.Tables) > 1 {
				dropped = new(outcome.Because(why.Code, "the batch of %d tables did not start because of %s: %s", len(t.Tables), table, why.Text))
			}
		}
	}
	for _, table := range t.Tables {
		if l := tx.Ledger(table); dropped != nil {
			l.Drop(t, *dropped, tx.Now())
		} else {
			l.Claim(t, tx.Now(), ledger.ClaimCheck)
		}
	}
	return dropped
}
