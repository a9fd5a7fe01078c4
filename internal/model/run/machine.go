package run

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

// Errors that stop a job.
var (
	// ErrStale means that the job's fence is no longer the run's. The job must write nothing more.
	ErrStale = errors.New("the run has ended or was taken over")
	// ErrCancelled means that a user asked the run to stop.
	ErrCancelled = errors.New("the run was cancelled")
)

// Fence is a job's right to act for a run.
type Fence struct {
	Run     string
	Attempt int
}

// next lists the open states that each open state may move to. Any open state may end.
var next = map[State][]State{
	Claimed:   {Running, Waiting},
	Running:   {Waiting, Running},
	Waiting:   {Submitted, Running},
	Submitted: {Waiting, Running},
}

// New makes a task's run on one table, in the state Claimed.
func New(t Task, table name.Table, now time.Time) Run {
	r := Run{ID: ID(t, table), Table: table, Task: t, State: Claimed, StartedAt: now}
	for _, step := range t.Steps {
		r.Steps = append(r.Steps, Step{Type: step.Type, Policy: step.Policy, Outcome: outcome.Pending})
	}
	return r
}

// Fence is the fence of the run's current attempt.
func (r *Run) Fence() Fence { return Fence{Run: r.ID, Attempt: r.Attempt} }

// Move takes the run to another open state.
func (r *Run) Move(to State) error {
	if !slices.Contains(next[r.State], to) {
		return fmt.Errorf("run %s cannot go from %s to %s: %w", r.ID, r.State, to, ErrStale)
	}
	r.State, r.Waits = to, ""
	return nil
}

// Close ends the run. Pass Failed or Cancelled if something other than its steps ended it, or Succeeded to let the
// steps' outcomes decide. Each step that is still pending is given why as its reason.
func (r *Run) Close(as State, why outcome.Reason, now time.Time) {
	for i := range r.Steps {
		step := &r.Steps[i]
		switch {
		case step.Outcome == outcome.Pending && as == Failed && r.Error == "":
			step.Outcome, step.Reason = outcome.Failed, why
		case step.Outcome == outcome.Pending:
			step.Outcome, step.Reason = outcome.Skipped, why
		}
		if step.Outcome == outcome.Failed && r.Error == "" {
			r.Error = step.Text
			why = outcome.Because(outcome.CodeUnreached, "step %d of %d, %s, failed before this one", i+1, len(r.Steps), step.Type)
		}
	}
	r.State, r.FinishedAt, r.Waits, r.Progress = Succeeded, now, "", nil
	if r.Error != "" {
		r.State = Failed
	} else if as == Cancelled {
		r.State = Cancelled
	}
}

// Ended reports whether any step has the outcome.
func (r *Run) Ended(outcomes ...outcome.Outcome) bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return slices.Contains(outcomes, s.Outcome) })
}

// Failure is the reason of the step that failed, or the zero reason if none did.
func (r *Run) Failure() outcome.Reason {
	for _, step := range r.Steps {
		if step.Outcome == outcome.Failed {
			return step.Reason
		}
	}
	return outcome.Reason{}
}

// Plus adds two costs.
func (c Cost) Plus(d Cost) Cost {
	return Cost{USD: c.USD + d.USD, Estimated: c.Estimated || d.Estimated}
}

// ErrYield means that a job has left steps pending because the deadline is near.
var ErrYield = errors.New("the job's deadline is near")
