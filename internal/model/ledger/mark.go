package ledger

import (
	"maps"
	"slices"
	"time"

	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// PendingTTL is how long a task may take to reach dispatch. After it the task counts as lost.
const PendingTTL = 15 * time.Minute

// Mark notes that a policy was triggered and has not had its turn yet.
type Mark struct {
	Policy  string      `json:"policy"`
	Trigger run.Trigger `json:"path"`
	Since   time.Time   `json:"since"`
	// NotBefore is the end of a cooldown, and HeldUntil that of a pause, a closed window or a spent budget.
	NotBefore time.Time `json:"notBefore,omitzero"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// Passed is set once the mark has stood ready through another run. Newer work then yields to it.
	Passed bool `json:"passed,omitempty"`
}

// Pending is a task that was sent and has not been dispatched.
type Pending struct {
	Task    string    `json:"task"`
	Expires time.Time `json:"expires"`
}

// Key is that of the task that would serve the mark.
func (m Mark) Key() string { return run.PendingKey(m.Trigger, m.Policy) }

// ReadyAt is when the mark may have its turn.
func (m Mark) ReadyAt() time.Time { return latest(m.NotBefore, m.HeldUntil) }

// Mark sets a dirty mark. One that is already there keeps its age and the sooner of the two turns.
func (l *Ledger) Mark(m Mark) { l.Marks = merge(l.Marks, m) }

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
	l.Note = Note{At: now, Trigger: trigger, Reason: why}
}

// Defer keeps a mark from its turn until a time.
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
		return new(outcome.Because(outcome.CodeCoalesced, "task %s is already waiting for dispatch", pending.Task))
	}
	return l.unclaimable(key, now)
}

// unclaimable says why a triggered task with this key may not have the table now.
func (l *Ledger) unclaimable(key string, now time.Time) *outcome.Reason {
	if why := l.Unavailable(); why != nil {
		return why
	}
	if l.RetryAt.After(now) {
		return new(outcome.Because(outcome.CodeBackingOff, "%d runs in a row failed; the next try is at %s", l.Failures, Stamp(l.RetryAt)))
	}
	for _, m := range l.Marks {
		switch {
		case m.ReadyAt().After(now):
		case m.Key() == key:
			return nil
		case m.Passed:
			return new(outcome.Because(outcome.CodeYielded, "%s has waited since %s and goes first", m.Policy, Stamp(m.Since)))
		}
	}
	return nil
}

// Unavailable says why not even a manual run may have the table. It is nil if one may.
func (l *Ledger) Unavailable() *outcome.Reason {
	switch {
	case l.Open != nil:
		return new(outcome.Because(outcome.CodeBusy, "run %s has had the table since %s", l.Open.Run.ID, Stamp(l.Open.Run.StartedAt)))
	case l.Parked != nil && l.Parked.Unsafe:
		return new(outcome.Because(outcome.CodeParked, "the table is parked since %s: %s; check it, then run `icetender resume`", Stamp(l.Parked.At), l.Parked.Text))
	}
	return nil
}

// Enqueue makes the task the pending one for its key. A commit's cooldown counts from here.
func (l *Ledger) Enqueue(t run.Task, now time.Time) {
	if l.Pending == nil {
		l.Pending = map[string]Pending{}
	}
	l.Pending[t.Key()] = Pending{Task: t.ID, Expires: now.Add(PendingTTL)}
	l.Tasks++
	l.Note = Note{At: now, Trigger: t.Trigger, Reason: outcome.Because(outcome.CodeEnqueued, "enqueued as run %s", run.ID(t, l.Table))}
	if t.Trigger == run.OnCommit {
		for _, step := range t.Steps {
			l.StartCooldown(step.Policy, t.Trigger, t.TriggeredAt)
		}
	}
}

// Awaits reports whether the task is the pending one, and in time.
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
