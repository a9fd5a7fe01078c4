package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// Order is a person's request to maintain one table now, whatever its triggers, cooldowns, windows and budgets.
type Order struct {
	Table name.Table
	// Only, unless empty, names the types to run.
	Only   []string
	DryRun bool
	// PassBegan is shared by the orders of one command, and is by the store's clock. Zero is the time of the claim.
	PassBegan time.Time
	// Salt is the command's own random number. Without one, two commands that order a table in the same instant
	// would build the same task, and each would take the other's run for its own.
	Salt int64
}

// Policies are those that the order would run, in chain order.
func (o Order) Policies(cfg *policy.Config) []policy.Policy {
	return slices.DeleteFunc(cfg.Nearest(o.Table).Policies(), func(p policy.Policy) bool {
		return len(o.Only) > 0 && !slices.Contains(o.Only, p.Type)
	})
}

// Claim opens a manual run and, where there are queues, sends it to a worker. With none, pass it to Execute.
// A table that is busy, parked or refused by its policies gets a run that has already ended and says why.
// One to which no policy applies gets none.
func (c *Control) Claim(ctx context.Context, cfg *policy.Config, order Order) (*run.Run, error) {
	policies, refusal := order.Policies(cfg), outcome.Reason{}
	for _, choice := range cfg.Nearest(order.Table) {
		if choice.Conflict != nil {
			refusal = outcome.Because("policy-conflict", "%v", choice.Conflict)
			policies = append(policies, policy.Policy{Type: choice.Type})
		}
	}
	if len(policies) == 0 {
		return nil, nil
	}
	if err := c.RecoverTable(ctx, order.Table); err != nil {
		return nil, err
	}
	ttl := claimCheck
	if c.Sender == nil {
		ttl = c.Settings.lease()
	}
	var r run.Run
	err := c.State.Update(ctx, func(tx *state.Tx) error {
		l, now := tx.Ledger(order.Table), tx.Now()
		if l.Holds(r.Task) {
			return nil
		}
		l.Tasks++
		t, err := run.NewTask(cfg, run.Manual, []name.Table{order.Table}, policies, now, l.Tasks^order.Salt)
		if err != nil {
			refusal = outcome.Because("auth-disagrees", "%v", err)
			t = run.RefusedTask(cfg, order.Table, policies, now, l.Tasks^order.Salt)
		}
		t.PassBegan, t.Others = cmp.Or(order.PassBegan, now), run.OtherCatalogs(cfg, order.Table.Catalog)
		for i := range t.Steps {
			t.Steps[i].DryRun = t.Steps[i].DryRun || order.DryRun
		}
		why := l.Refuses(t, now)
		if refusal.Code == "" && why == nil {
			l.Claim(t, now, ttl)
			r = l.Open.Run
			return nil
		}
		r = run.New(t, order.Table, now)
		if refusal.Code != "" {
			why = &refusal
			for i := range r.Steps {
				r.Steps[i].Outcome, r.Steps[i].Reason = outcome.Refused, refusal
			}
		}
		r.Close(run.Succeeded, *why, now)
		tx.File(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if r.State.Open() && c.Sender != nil {
		if err := c.sendWork(ctx, r, "claim"); err != nil {
			why := outcome.Because("send-failed", "the run could not be queued: %v", err)
			if err := c.fail(ctx, r.Task, why, func(o *ledger.Open) bool { return o.Run.State == run.Claimed }); err != nil {
				return nil, err
			}
			r, err = c.State.Run(ctx, r.ID)
			return &r, err
		}
	}
	return &r, nil
}

// RecoverTable frees a table from a run whose process was killed, since no reconcile may be running.
func (c *Control) RecoverTable(ctx context.Context, table name.Table) error {
	l, err := c.State.Ledger(ctx, table)
	if err != nil || l.Open == nil {
		return err
	}
	now, err := c.State.Now(ctx)
	if err != nil || l.Open.Check.After(now) || l.Open.Run.Request != nil && c.Sender != nil {
		return err
	}
	return c.recoverRun(ctx, l.Open, now)
}

// Execute works a claimed run in this process, and returns it once it has ended. Cancelling ctx cancels the run.
func (c *Control) Execute(ctx context.Context, r run.Run) (run.Run, error) {
	calm := context.WithoutCancel(ctx)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for interrupted := ctx.Done(); r.State.Open(); {
		var err error
		switch {
		case r.State == run.Claimed:
			err = c.work(ctx, r)
		case r.Request == nil:
			// Its worker was this process, and could not store its end.
			return r, fmt.Errorf("run %s is still open; it will be closed when its lease ends", r.ID)
		default:
			select {
			case <-interrupted:
				interrupted = nil
				_, err = c.Cancel(calm, r.ID)
			case <-ticker.C:
				err = c.follow(calm, r)
			}
		}
		if err != nil {
			return r, err
		}
		latest, err := c.State.Run(calm, r.ID)
		if err != nil {
			return r, err
		}
		if r = latest; r.Progress != nil && c.Progress != nil {
			c.Progress(r.Table, *r.Progress)
		}
	}
	return r, nil
}

// follow does for one Spark run what reconcile and settle do where they run.
func (c *Control) follow(ctx context.Context, r run.Run) error {
	if r.JobID != "" {
		return c.settle(ctx, r, r.JobID)
	}
	// Runs of processes that were killed may hold the capacity, or be ahead in line.
	others, err := c.State.OpenRuns(ctx)
	for _, other := range others {
		if other.Request != nil && other.ID != r.ID && err == nil {
			err = c.RecoverTable(ctx, other.Table)
		}
	}
	if err != nil {
		return err
	}
	err = c.State.Update(ctx, func(tx *state.Tx) error {
		if o, stale := tx.Ledger(r.Table).Fenced(r.Fence()); stale == nil {
			o.Check = tx.Now().Add(submitCheck)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.submit(ctx, r.Task)
}
