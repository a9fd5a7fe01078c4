package scheduler

import (
	"context"
	"slices"
	"time"

	"icetender/internal/control"
	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// enqueue builds the task for those of a ledger's ready marks that have this key, and records it as pending. It returns
// that task or none, and a reason in either case.
func enqueue(cfg *policy.Config, l *ledger.Ledger, key string, now time.Time) ([]run.Task, outcome.Reason) {
	if why := l.Blocked(key, now); why != nil {
		return nil, *why
	}
	marks := slices.DeleteFunc(l.Ready(now), func(m ledger.Mark) bool { return m.Key() != key })
	if len(marks) == 0 {
		return nil, waiting(l, key)
	}
	trigger := marks[0].Trigger
	var policies []policy.Policy
	for _, p := range cfg.Nearest(l.Table).Policies() {
		i := slices.IndexFunc(marks, func(m ledger.Mark) bool { return m.Policy == p.Name })
		if i >= 0 && hasTrigger(p, trigger) {
			policies = append(policies, p)
			marks = slices.Delete(marks, i, i+1)
		}
	}
	for _, m := range marks {
		why := outcome.Because(outcome.CodePolicyGone, "policy %s no longer applies to the table, or no longer has a %s trigger", m.Policy, trigger)
		if err := cfg.Nearest(l.Table).Err(); err != nil {
			why = outcome.Because(outcome.CodePolicyConflict, "%v", err)
		}
		l.Clear(m.Policy, trigger, why, now)
	}
	if len(policies) == 0 {
		return nil, l.Note.Reason
	}
	t, err := run.NewTask(cfg, trigger, []name.Table{l.Table}, policies, now, l.Tasks)
	if err != nil {
		for _, p := range policies {
			l.Clear(p.Name, trigger, outcome.Because(outcome.CodeAuthDisagrees, "%v", err), now)
		}
		return nil, l.Note.Reason
	}
	if trigger == run.OnCron {
		t.PassBegan = l.Triggered(policies[0].Name, t.Steps[0].Fingerprint, trigger)
	}
	l.Forget(func(policyName string) bool { _, ok := cfg.Policy(policyName); return ok })
	for _, step := range t.Steps {
		l.NotePolicy(step.Policy, step.Fingerprint)
	}
	l.Enqueue(t, now)
	return []run.Task{t}, l.Note.Reason
}

func hasTrigger(p policy.Policy, trigger run.Trigger) bool {
	return trigger == run.OnCommit && p.CommitTrigger || trigger == run.OnCron && p.TimeTrigger != ""
}

// waiting says when the first of the marks with this key will be ready.
func waiting(l *ledger.Ledger, key string) outcome.Reason {
	var first ledger.Mark
	for _, m := range l.Marks {
		if m.Key() == key && (first.Policy == "" || m.ReadyAt().Before(first.ReadyAt())) {
			first = m
		}
	}
	if first.HeldUntil.After(first.NotBefore) {
		return outcome.Because(outcome.CodeHeld, "the trigger of policy %s is pending because of a pause, a closed window or a spent budget, and is checked again at %s", first.Policy, ledger.Stamp(first.HeldUntil))
	}
	return outcome.Because(outcome.CodeCooldown, "the trigger of policy %s is pending until %s, because of its minInterval", first.Policy, ledger.Stamp(first.NotBefore))
}

// send queues pending tasks for dispatch. A failure only delays them, since their marks are stored.
func (s *Scheduler) send(ctx context.Context, tasks ...run.Task) {
	for _, q := range []queue.Name{queue.Commit, queue.Cron} {
		mine := slices.DeleteFunc(slices.Clone(tasks), func(t run.Task) bool { return (t.Trigger == run.OnCommit) != (q == queue.Commit) })
		if len(mine) == 0 {
			continue
		}
		if err := s.sendTo(ctx, q, mine); err != nil {
			s.log.WarnContext(ctx, "tasks could not be queued; their triggers stay pending and will be tried again", "queue", q, "tasks", len(mine), "error", err)
			s.dropUnsent(ctx, mine, err)
		}
	}
}

func (s *Scheduler) sendTo(ctx context.Context, q queue.Name, tasks []run.Task) (err error) {
	messages := make([]queue.Message, len(tasks))
	for i, t := range tasks {
		if messages[i], err = queue.NewMessage(t.MessageGroup(), t.ID, t); err != nil {
			return err
		}
	}
	return s.sender.Send(ctx, q, messages...)
}

// dropUnsent forgets tasks that may not have been sent, so that reconcile can replace them without waiting for them to
// expire.
func (s *Scheduler) dropUnsent(ctx context.Context, tasks []run.Task, cause error) {
	err := control.Each(s.settings.Parallel, tasks, func(_ int, t run.Task) error {
		return s.state.Update(ctx, func(tx *state.Tx) error {
			for _, table := range t.Tables {
				tx.Ledger(table).Drop(t, outcome.Because(outcome.CodeSendFailed, "task %s could not be queued: %v", t.ID, cause), tx.Now())
			}
			return nil
		})
	})
	if err != nil {
		s.log.WarnContext(ctx, "the tasks that could not be queued will not be tried again until they expire", "error", err)
	}
}
