package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"icetender/internal/control/queue"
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
	// Only names the types to run. If it is empty, all of them run.
	Only   []string
	DryRun bool
	// Cure, unless nil, is the one step to run, in place of the table's policies.
	Cure *Cure
	// PassBegan is when the command began, by the store's clock. All of its orders share it. If it is zero, the time of
	// the claim is used.
	PassBegan time.Time
	// Salt is a random number that the command chooses. Without it, two commands that order the same table in the same
	// instant would build the same task, and each would mistake the other's run for its own.
	Salt int64
}

// Cure is an undo, a rollback or a repair: the type's name, and its options.
type Cure struct {
	Type    string
	Options policy.Options
}

// Policies are those that the order would run, in the order in which they run.
func (o Order) Policies(cfg *policy.Config) []policy.Policy {
	return slices.DeleteFunc(cfg.Nearest(o.Table).Policies(), func(p policy.Policy) bool {
		return len(o.Only) > 0 && !slices.Contains(o.Only, p.Type)
	})
}

// Claim opens a manual run and sends it to a worker. If the table is locked or parked, or its policies conflict, the
// run has already ended and says why. If no policy applies, there is no run.
func (op *Operator) Claim(ctx context.Context, cfg *policy.Config, order Order) (*run.Run, error) {
	policies, refusal := order.Policies(cfg), outcome.Reason{}
	for _, choice := range cfg.Nearest(order.Table) {
		if choice.Conflict != nil {
			refusal = outcome.Because(outcome.CodePolicyConflict, "%v", choice.Conflict)
			policies = append(policies, policy.Policy{Type: choice.Type})
		}
	}
	if order.Cure != nil {
		// It reaches the table as the table's own policies do.
		auth := append(cfg.Nearest(order.Table).Policies(), policy.Policy{})[0].Auth
		policies, refusal = []policy.Policy{{Type: order.Cure.Type, Options: order.Cure.Options, Engine: policy.Native, Auth: auth}}, outcome.Reason{}
	}
	if len(policies) == 0 {
		return nil, nil
	}
	// The table may be locked by a run whose job has died, and on a laptop nothing else would notice.
	if err := op.supervisor.Recover(ctx, order.Table); err != nil {
		op.log.WarnContext(ctx, "could not check whether the run that locks the table is still alive", "table", order.Table.String(), "error", err)
	}
	var r run.Run
	err := op.state.Update(ctx, func(tx *state.Tx) error {
		l, now := tx.Ledger(order.Table), tx.Now()
		if l.LockedBy(r.Task) {
			return nil
		}
		l.Tasks++
		t, err := run.NewTask(cfg, run.Manual, []name.Table{order.Table}, policies, now, l.Tasks^order.Salt)
		if err != nil {
			refusal = outcome.Because(outcome.CodeAuthDisagrees, "%v", err)
			t = run.RefusedTask(cfg, order.Table, policies, now, l.Tasks^order.Salt)
		}
		t.PassBegan, t.Others = cmp.Or(order.PassBegan, now), run.OtherCatalogs(cfg, order.Table.Catalog)
		for i := range t.Steps {
			t.Steps[i].DryRun, t.Steps[i].Cure = t.Steps[i].DryRun || order.DryRun, order.Cure != nil
		}
		why := l.Refuses(t, now)
		if refusal.Code == "" && why == nil {
			l.Claim(t, now, ledger.ClaimCheck)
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
		tx.SaveRun(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if r.State.Open() {
		if err := queue.SendWork(ctx, op.sender, r, "claim"); err != nil {
			why := outcome.Because(outcome.CodeSendFailed, "the run could not be queued: %v", err)
			if err := op.supervisor.Fail(ctx, r.Task, why, func(o *ledger.Open) bool { return o.Run.State == run.Claimed }); err != nil {
				return nil, err
			}
			r, err = op.state.Run(ctx, r.ID)
			return &r, err
		}
	}
	return &r, nil
}
