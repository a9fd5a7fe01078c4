package control

import (
	"context"
	"errors"

	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// purgeEvery is how many runs a table finishes between two purges of its history.
const purgeEvery = 20

// closing is how an open run is to end.
type closing struct {
	as   run.State
	why  outcome.Reason
	cost run.Cost
}

// finish closes the open runs of those tables for which decide gives a closing. Each run's slots, history,
// health, spending and capacity change in one write.
func (c *Control) finish(ctx context.Context, tables []name.Table, decide func(*state.Tx, *ledger.Ledger) *closing) error {
	var errs []error
	for _, table := range tables {
		var closed *run.Run
		var count int64
		err := c.State.Update(ctx, func(tx *state.Tx) error {
			l := tx.Ledger(table)
			if closed = nil; l.Open == nil {
				return nil
			}
			if end := decide(tx, l); end != nil {
				closed, count = new(closeRun(tx, l, *end)), l.Runs
			}
			return nil
		})
		if errs = append(errs, err); err == nil && closed != nil {
			c.announce(ctx, *closed, count)
		}
	}
	return errors.Join(errs...)
}

func closeRun(tx *state.Tx, l *ledger.Ledger, end closing) run.Run {
	admitted := l.Open.Admitted
	l.Open.Run.Cost = l.Open.Run.Cost.Plus(end.cost)
	r := l.Finish(end.as, end.why, tx.Now())
	tx.File(r)

	health := tx.Health(r.Table)
	health.LastRun, health.Parked = state.LastRun{ID: r.ID, State: r.State, FinishedAt: r.FinishedAt}, ""
	for _, step := range r.Steps {
		if health.LastRun.Trouble == "" && (step.Outcome == outcome.Failed || step.Outcome == outcome.Refused) {
			health.LastRun.Trouble = step.Text
		}
	}
	if l.Parked != nil {
		health.Parked = l.Parked.Text
	}
	if outcome.Gone(r.Failure().Code) {
		*health = state.Health{Table: r.Table}
	}

	if groups := r.Task.Groups(); r.Cost.USD > 0 {
		for _, group := range groups {
			today, _ := day(group, tx.Now())
			tx.Charge(group.Name, today, r.ID, r.Cost.USD/float64(len(groups)))
		}
	}
	if admitted {
		tx.Capacity().Leave(r.Task.ID)
	}
	return r
}

// openOf are the ledgers in which the task's run is still open.
func openOf(tx *state.Tx, t run.Task) (open []*ledger.Ledger) {
	for _, table := range t.Tables {
		if l := tx.Ledger(table); l.Holds(t) {
			open = append(open, l)
		}
	}
	return open
}

// announce tells of a closed run, the table's count-th, and now and then purges the table's history.
func (c *Control) announce(ctx context.Context, r run.Run, count int64) {
	c.log().InfoContext(ctx, "run finished", "table", r.Table.String(), "run", r.ID, "state", r.State, "error", r.Error, "costUsd", r.Cost.USD)
	if c.Finished != nil {
		c.Finished(ctx, r)
	}
	if count%purgeEvery != 0 {
		return
	}
	purged, err := c.State.Purge(ctx, r.Table)
	for _, old := range purged {
		for _, step := range old.Steps {
			if step.Deletions != nil && c.Archive != nil {
				err = errors.Join(err, c.Archive.Remove(ctx, step.Deletions.Key))
			}
		}
	}
	if err != nil {
		c.log().WarnContext(ctx, "purging history failed; a later run will", "table", r.Table.String(), "error", err)
	}
}
