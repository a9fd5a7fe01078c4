package scheduler

import (
	"context"
	"slices"

	"icetender/internal/control"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// handle triggers one page of an expansion's tables, and sends the tasks that come of it together.
func (e *expansion) handle(ctx context.Context, page []name.Listed) error {
	page = slices.DeleteFunc(slices.Clone(page), func(listed name.Listed) bool {
		if err := listed.Table.Check(); err != nil {
			e.log.WarnContext(ctx, "skipping a table whose name cannot be used", "error", err)
			return true
		}
		return e.timer.Kind != state.PollTimer && !e.cfg.Nearest(listed.Table).Applies(e.policy.Name)
	})
	size := 1
	if e.timer.Kind == state.CronTimer {
		size = max(e.policy.BatchSize, 1)
	}
	batches := slices.Collect(slices.Chunk(page, size))
	built := make([][]run.Task, len(batches))
	err := control.Each(e.settings.Parallel, batches, func(i int, batch []name.Listed) (err error) {
		switch e.timer.Kind {
		case state.CronTimer:
			built[i], err = e.cron(ctx, batch)
		case state.PollTimer:
			built[i], err = e.poll(ctx, batch[0])
		default:
			built[i], err = e.changed(ctx, batch[0].Table)
		}
		if err != nil {
			built[i] = nil
		}
		return err
	})
	e.send(ctx, slices.Concat(built...)...)
	return err
}

// cron marks the policy on each table that is past its cooldown, and builds one task for those that are free.
func (e *expansion) cron(ctx context.Context, batch []name.Listed) (built []run.Task, err error) {
	p, fired, fingerprint := e.policy, e.timer.Fired, e.policy.Fingerprint()
	err = e.state.Update(ctx, func(tx *state.Tx) error {
		built = nil
		var free []name.Table
		for _, listed := range batch {
			l, now := tx.Ledger(listed.Table), tx.Now()
			last := l.Triggered(p.Name, fingerprint, run.OnCron)
			if !last.Before(fired) {
				// This firing already triggered the table, before its expansion was interrupted.
				continue
			}
			l.Note = ledger.Note{At: now, Trigger: run.OnCron}
			if until := last.Add(run.MinInterval(p, run.OnCron)); until.After(fired) {
				l.Note.Reason = outcome.Because(outcome.CodeCooldown, "the cron of policy %s was skipped, because its minInterval lasts until %s", p.Name, ledger.Stamp(until))
				continue
			}
			l.NotePolicy(p.Name, fingerprint)
			l.StartCooldown(p.Name, run.OnCron, fired)
			l.Mark(ledger.Mark{Policy: p.Name, Trigger: run.OnCron, Since: now})
			if why := l.Blocked(run.PendingKey(run.OnCron, p.Name), now); why != nil {
				l.Note.Reason = *why
				continue
			}
			free = append(free, listed.Table)
		}
		if len(free) == 0 {
			return nil
		}
		t, err := run.NewTask(e.cfg, run.OnCron, free, []policy.Policy{p}, tx.Now(), tx.Ledger(free[0]).Tasks)
		if err != nil {
			return err
		}
		t.PassBegan = fired
		for _, table := range free {
			tx.Ledger(table).Enqueue(t, tx.Now())
		}
		built = []run.Task{t}
		return nil
	})
	return built, err
}

// poll treats a metadata location that has changed since the last poll as a commit.
func (e *expansion) poll(ctx context.Context, listed name.Listed) (built []run.Task, err error) {
	policies := e.cfg.CommitPolicies(listed.Table)
	if len(policies) > 0 && listed.MetadataLocation == "" {
		access := run.AccessFor(e.cfg, listed.Table.Catalog, policies[0])
		if listed.MetadataLocation, err = e.lister.Locate(ctx, access, listed.Table); err != nil {
			// The next poll tries again, and one table must not hold up the rest.
			if !gone(err) {
				e.miss(ctx, listed.Table.Parts(), err)
			}
			return nil, nil
		}
	}
	_, built, err = e.markCommit(ctx, e.cfg, listed.Table, policies, func(l *ledger.Ledger) bool {
		moved := l.Polled != listed.MetadataLocation
		l.Polled = listed.MetadataLocation
		return moved
	})
	return built, err
}

// changed triggers a changed policy on a table, if an earlier version of it had been triggered there.
func (e *expansion) changed(ctx context.Context, table name.Table) (built []run.Task, err error) {
	_, built, err = e.markCommit(ctx, e.cfg, table, []policy.Policy{e.policy}, func(l *ledger.Ledger) bool {
		h := l.Policies[e.policy.Name]
		return h != nil && h.Fingerprint != e.policy.Fingerprint()
	})
	return built, err
}
