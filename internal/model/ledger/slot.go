package ledger

import (
	"slices"
	"time"

	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// ClaimCheck is how long a claimed run waits for a worker before its message is sent again.
const ClaimCheck = 10 * time.Minute

// Open is the table's one open run, which locks the table. One job works on all of its steps. The run is stored inside
// the ledger until it ends, so that one conditional write changes both.
type Open struct {
	Run run.Run `json:"run"`
	// Since is when the run entered its state; each state's timeout counts from it.
	Since time.Time `json:"since"`
	// Check is when the supervisor should next look at the run. For a native job it is the end of the lease.
	Check time.Time `json:"check"`
	// Taken are the marks that the run has taken over, and whose work it has not finished.
	Taken []Mark `json:"taken,omitempty"`
	// Overdue moves a run that has waited long for Spark ahead of all runs that have not, whatever their priority.
	Overdue bool `json:"overdue,omitempty"`
	// Admitted is set once capacity is reserved for the run's Spark job.
	Admitted bool `json:"admitted,omitempty"`
}

// LockedBy reports whether the open run is this task's.
func (l *Ledger) LockedBy(t run.Task) bool { return l.Open != nil && l.Open.Run.Task.ID == t.ID }

// Refuses says why the task cannot lock the table. It is nil if it can.
func (l *Ledger) Refuses(t run.Task, now time.Time) *outcome.Reason {
	switch {
	case t.Steps[0].Cure && l.Open == nil:
		return nil
	case t.Trigger == run.Manual:
		return l.Unavailable()
	case !l.Awaits(t, now):
		return new(outcome.Because(outcome.CodeExpired, "task %s was dropped after more than %s in the queue; its trigger stays pending", t.ID, units.FormatDuration(PendingTTL)))
	}
	return l.unclaimable(t.Key(), now)
}

// Claim opens the task's run, and so locks the table. The run has no job yet, and the supervisor looks at it after ttl.
func (l *Ledger) Claim(t run.Task, now time.Time, ttl time.Duration) {
	delete(l.Pending, t.Key())
	l.Open = &Open{Run: run.New(t, l.Table, now), Since: now, Check: now.Add(ttl)}
}

// Move takes the open run to another open state, to be looked at again after check.
func (o *Open) Move(to run.State, now time.Time, check time.Duration) error {
	if err := o.Run.Move(to); err != nil {
		return err
	}
	o.Since, o.Check = now, now.Add(check)
	return nil
}

// Start gives the run to a job and raises the attempt, which makes every earlier fence stale. It takes the marks of all
// pending steps, because the job loads the table afterwards and so sees every commit that they stand for.
func (l *Ledger) Start(jobID string, now time.Time, lease time.Duration) (run.Fence, error) {
	o := l.Open
	if err := o.Move(run.Running, now, lease); err != nil {
		return run.Fence{}, err
	}
	o.Run.Attempt++
	o.Run.JobID = jobID
	for i, step := range o.Run.Steps {
		if step.Outcome == outcome.Pending {
			l.TakeMark(i)
		}
	}
	return o.Run.Fence(), nil
}

// Fenced returns the open run if the fence is still valid, and run.ErrStale if it is not.
func (l *Ledger) Fenced(fence run.Fence) (*Open, error) {
	if l.Open == nil || l.Open.Run.Fence() != fence {
		return nil, run.ErrStale
	}
	return l.Open, nil
}

// TakeMark moves a step's mark into the run, and reports whether there was one.
func (l *Ledger) TakeMark(step int) bool {
	o := l.Open
	m, marked := take(&l.Marks, o.Run.Steps[step].Policy, o.Run.Task.Trigger)
	if marked {
		o.Taken = merge(o.Taken, m)
	}
	return marked
}

// End records how a step ended. If the step dealt with its trigger, the mark is dropped; otherwise Finish puts it back.
// A revisit time sets a new mark, so that the policy runs again then without another trigger.
func (l *Ledger) End(step int, ended run.Step, revisit, now time.Time) {
	o, trigger := l.Open, l.Open.Run.Task.Trigger
	o.Run.Steps[step] = ended
	switch ended.Outcome {
	case outcome.Done, outcome.NotNeeded, outcome.Refused, outcome.Planned:
		take(&o.Taken, ended.Policy, trigger)
		if !revisit.IsZero() && trigger != run.Manual {
			l.Mark(Mark{Policy: ended.Policy, Trigger: trigger, Since: revisit, NotBefore: revisit})
		}
	case outcome.Drifted:
		delete(l.History(ended.Policy).Triggered, trigger)
	}
}

// Finish closes the open run, as run.Run.Close describes, and unlocks the table.
func (l *Ledger) Finish(as run.State, why outcome.Reason, now time.Time) run.Run {
	o := l.Open
	r := o.Run
	r.Close(as, why, now)
	l.Open = nil
	l.Runs++
	for i := range l.Marks {
		m := &l.Marks[i]
		m.Passed = m.Passed || !m.ReadyAt().After(now)
	}
	gone := outcome.Gone(r.Failure().Code)
	switch {
	case r.Cancelling:
		// A run that was cancelled before a job started it has not taken its marks. If they stayed, they would start
		// the same work again at once.
		l.Marks = slices.DeleteFunc(l.Marks, func(m Mark) bool {
			ours := slices.ContainsFunc(r.Steps, func(s run.Step) bool { return s.Policy == m.Policy })
			return ours && m.Trigger == r.Task.Trigger && !m.Since.After(r.StartedAt)
		})
	case gone:
	default:
		for _, m := range o.Taken {
			// The mark has had a run, so it starts waiting afresh, behind the others.
			l.Mark(Mark{Policy: m.Policy, Trigger: m.Trigger, Since: now})
		}
	}
	if !gone {
		r.Parked = l.count(r, now)
	}
	return r
}

// NoteUnstarted counts, for the open run's next step, a Spark job that did not start it.
func (l *Ledger) NoteUnstarted(now time.Time) {
	steps := l.Open.Run.Steps
	if i := slices.IndexFunc(steps, func(s run.Step) bool { return s.Outcome == outcome.Pending }); i >= 0 {
		memory := &l.History(steps[i].Policy).Memory
		memory.Unstarted, memory.UnstartedAt = memory.Unstarted+1, now
	}
}

// AwaitsCapacity reports whether the run waits for Spark capacity.
func (o *Open) AwaitsCapacity() bool { return o.Run.State == run.Waiting && !o.Admitted }
