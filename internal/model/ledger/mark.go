package ledger

import (
	"maps"
	"slices"
	"time"

	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// PendingTTL is how long a task may take to reach dispatch. After it the task counts as lost.
const PendingTTL = 15 * time.Minute

// Mark is a pending trigger: a policy was triggered on the table, and no run has dealt with it yet.
type Mark struct {
	Policy  string      `json:"policy"`
	Trigger run.Trigger `json:"path"`
	Since   time.Time   `json:"since"`
	// NotBefore is the end of a cooldown. HeldUntil is when to look again at a mark that a pause, a closed window or a
	// spent budget has blocked.
	NotBefore time.Time `json:"notBefore,omitzero"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// RetryAt is the end of the policy's wait after a failure.
	RetryAt time.Time `json:"retryAt,omitzero"`
	// Passed is set if the mark was ready while another run had the table. Newer work then lets it go first.
	Passed bool `json:"passed,omitempty"`
}

// Pending is a task that was sent and has not been dispatched.
type Pending struct {
	Task    string    `json:"task"`
	Expires time.Time `json:"expires"`
}

// Key is the run.PendingKey of the task that would serve the mark.
func (m Mark) Key() string { return run.PendingKey(m.Trigger, m.Policy) }

// ReadyAt is the earliest time at which a task may be built for the mark.
func (m Mark) ReadyAt() time.Time { return latest(m.NotBefore, m.HeldUntil, m.RetryAt) }

// Mark adds a mark. If the policy already has one for that trigger, the two merge, and keep the earlier Since and
// NotBefore. A policy's wait after a failure holds for all of its triggers.
func (l *Ledger) Mark(m Mark) {
	for _, other := range l.Marks {
		if other.Policy == m.Policy {
			m.RetryAt = latest(m.RetryAt, other.RetryAt)
		}
	}
	l.Marks = merge(l.Marks, m)
}

func merge(marks []Mark, m Mark) []Mark {
	if i := index(marks, m.Policy, m.Trigger); i >= 0 {
		old := &marks[i]
		old.Since, old.NotBefore = earlier(old.Since, m.Since), earlier(old.NotBefore, m.NotBefore)
	} else {
		marks = append(marks, m)
	}
	slices.SortStableFunc(marks, func(a, b Mark) int { return a.Since.Compare(b.Since) })
	return marks
}

func index(marks []Mark, policy string, trigger run.Trigger) int {
	return slices.IndexFunc(marks, func(m Mark) bool { return m.Policy == policy && m.Trigger == trigger })
}

// take removes a mark from a list, and returns it if it was there.
func take(marks *[]Mark, policy string, trigger run.Trigger) (Mark, bool) {
	i := index(*marks, policy, trigger)
	if i < 0 {
		return Mark{}, false
	}
	m := (*marks)[i]
	*marks = slices.Delete(*marks, i, i+1)
	return m, true
}

// Clear drops a mark that can no longer be served.
func (l *Ledger) Clear(policy string, trigger run.Trigger, why outcome.Reason, now time.Time) {
	take(&l.Marks, policy, trigger)
	if h := l.Policies[policy]; h != nil && h.Failures > 0 {
		l.forgive(policy)
		l.recount()
	}
	l.Note = Note{At: now, Trigger: trigger, Reason: why}
}

// Defer keeps a mark from being ready until the given time.
func (l *Ledger) Defer(policy string, trigger run.Trigger, until time.Time, why outcome.Reason, now time.Time) {
	if i := index(l.Marks, policy, trigger); i >= 0 {
		l.Marks[i].HeldUntil = until
		l.Note = Note{At: now, Trigger: trigger, Reason: why}
	}
}

// Ready are the marks whose time has come and that no pending task serves, oldest first.
func (l *Ledger) Ready(now time.Time) []Mark {
	return slices.DeleteFunc(slices.Clone(l.Marks), func(m Mark) bool {
		return m.ReadyAt().After(now) || l.Pending[m.Key()].Expires.After(now)
	})
}

// Blocked says why no task with this key may be enqueued now. It is nil if one may.
func (l *Ledger) Blocked(key string, now time.Time) *outcome.Reason {
	if pending := l.Pending[key]; pending.Expires.After(now) {
		return new(outcome.Because(outcome.CodeCoalesced, "task %s is already queued, and covers this trigger too", pending.Task))
	}
	return l.unclaimable(key, now)
}

// unclaimable says why a triggered task with this key may not lock the table now. It is nil if it may.
func (l *Ledger) unclaimable(key string, now time.Time) *outcome.Reason {
	if why := l.Unavailable(); why != nil {
		return why
	}
	own := slices.DeleteFunc(slices.Clone(l.Marks), func(m Mark) bool { return m.Key() != key })
	if len(own) > 0 && !slices.ContainsFunc(own, func(m Mark) bool { return !m.RetryAt.After(now) }) {
		return new(outcome.Because(outcome.CodeBackingOff, "policy %s failed the last time; the next try is at %s", own[0].Policy, Stamp(own[0].RetryAt)))
	}
	if l.RetryAt.After(now) {
		return new(outcome.Because(outcome.CodeBackingOff, "the last %s failed; the next try is at %s", units.Plural(l.Failures, "run", units.Count(l.Failures, "run")), Stamp(l.RetryAt)))
	}
	for _, m := range l.Marks {
		switch {
		case m.ReadyAt().After(now):
		case m.Key() == key:
			return nil
		case m.Passed:
			return new(outcome.Because(outcome.CodeYielded, "policy %s has been waiting since %s, so it runs first", m.Policy, Stamp(m.Since)))
		}
	}
	return nil
}

// Unavailable says why not even a manual run may lock the table. It is nil if one may.
func (l *Ledger) Unavailable() *outcome.Reason {
	switch {
	case l.Open != nil:
		return new(outcome.Because(outcome.CodeBusy, "the table has been locked by run %s since %s", l.Open.Run.ID, Stamp(l.Open.Run.StartedAt)))
	case l.Parked != nil && l.Parked.Unsafe:
		return new(outcome.Because(outcome.CodeParked, "the table has been parked since %s: %s; once it is repaired, run `icetender resume %s`", Stamp(l.Parked.At), l.Parked.Text, l.Table.Argument()))
	}
	return nil
}

// Enqueue records the task as the pending one for its key. For a commit trigger, it also starts the cooldown.
func (l *Ledger) Enqueue(t run.Task, now time.Time) {
	if l.Pending == nil {
		l.Pending = map[string]Pending{}
	}
	l.Pending[t.Key()] = Pending{Task: t.ID, Expires: now.Add(PendingTTL)}
	l.Tasks++
	l.Note = Note{At: now, Trigger: t.Trigger, Reason: outcome.Because(outcome.CodeEnqueued, "queued as run %s", run.ID(t, l.Table))}
	if t.Trigger == run.OnCommit {
		for _, step := range t.Steps {
			l.StartCooldown(step.Policy, t.Trigger, t.TriggeredAt)
		}
	}
}

// Awaits reports whether the task is the pending one for its key, and has not expired.
func (l *Ledger) Awaits(t run.Task, now time.Time) bool {
	pending := l.Pending[t.Key()]
	return pending.Task == t.ID && pending.Expires.After(now)
}

// Drop forgets a pending task. Its marks stay, so the work is only delayed.
func (l *Ledger) Drop(t run.Task, why outcome.Reason, now time.Time) {
	if l.Pending[t.Key()].Task == t.ID {
		delete(l.Pending, t.Key())
		l.Note = Note{At: now, Trigger: t.Trigger, Reason: why}
	}
}

// Expire forgets the pending tasks that count as lost.
func (l *Ledger) Expire(now time.Time) {
	maps.DeleteFunc(l.Pending, func(_ string, p Pending) bool { return !p.Expires.After(now) })
}
