package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// submitCheck is how long an admitted run may be without a job before its request is submitted again.
const submitCheck = 45 * time.Second

// HandOver stores the request for a Spark job under a new attempt, then submits it if there is capacity.
// Files and bytes size the job, and spent is what the run has cost so far.
func (s *Supervisor) HandOver(ctx context.Context, r run.Run, files, bytes int64, spent run.Cost) error {
	t, attempt := r.Task, r.Attempt
	ticket := r.Ticket()
	ticket.Attempt++
	request, err := s.cluster.Prepare(ctx, run.JobSpec{
		Ticket: ticket, Token: ticket.Token(), Task: t, Files: files, Bytes: bytes,
		MaxVCPUs: s.settings.MaxSparkVCPUs, Timeout: s.settings.SparkTimeout,
	})
	if err != nil {
		as, why := Verdict(ctx, fmt.Errorf("preparing the Spark job: %w", err))
		return s.Finish(context.WithoutCancel(ctx), t.Tables, func(_ *state.Tx, l *ledger.Ledger) *Closing {
			if !l.LockedBy(t) || l.Open.Run.Attempt != attempt {
				return nil
			}
			return &Closing{As: as, Why: why, Cost: spent}
		})
	}
	err = s.state.Update(ctx, func(tx *state.Tx) error {
		for _, l := range openOf(tx, t) {
			if o := l.Open; o.Run.Attempt == attempt {
				if err := o.Move(run.Waiting, tx.Now(), submitCheck); err != nil {
					return err
				}
				o.Run.Attempt, o.Run.Request, o.Run.JobID, o.Run.Progress = ticket.Attempt, &request, "", nil
				o.Run.Cost, o.Run.Waits = spent, "the Spark job has not been submitted yet"
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.Submit(ctx, t)
}

// Resubmit handles a work message without executing any step. If the run has been handed to Spark, it submits the job
// as a worker would. Otherwise it drops the message.
func (s *Supervisor) Resubmit(ctx context.Context, body string) error {
	r, found, err := queue.RunOf(ctx, s.state, body)
	if !found || r.Request == nil {
		return err
	}
	return s.Submit(ctx, r.Task)
}

// Submit sends a task's stored request, if it is admitted and has no job yet. Repeating it finds the same job.
func (s *Supervisor) Submit(ctx context.Context, t run.Task) error {
	if err := s.admit(ctx, t); err != nil {
		return err
	}
	g, err := s.state.Gate(ctx, t.Groups())
	if err != nil {
		return err
	}
	var request *run.Request
	var stop *Closing
	err = s.state.Update(ctx, func(tx *state.Tx) error {
		request, stop = nil, nil
		open := openOf(tx, t)
		if stop = stopBeforeSubmit(g, open, tx.Now()); stop != nil {
			return nil
		}
		for _, l := range open {
			o := l.Open
			if o.Run.State == run.Waiting && o.Admitted {
				since := o.Since
				if err := o.Move(run.Submitted, tx.Now(), submitCheck); err != nil {
					return err
				}
				// Time spent on refused requests counts as waiting, so that waitTimeout ends the retries.
				o.Since = since
			}
			if o.Run.State == run.Submitted && o.Run.JobID == "" {
				request = o.Run.Request
			}
		}
		return nil
	})
	if stop != nil && err == nil {
		return s.Finish(ctx, t.Tables, func(_ *state.Tx, l *ledger.Ledger) *Closing {
			if !l.LockedBy(t) || l.Open.Run.State != run.Waiting {
				return nil
			}
			return stop
		})
	}
	if err != nil || request == nil {
		return err
	}
	jobID, err := s.cluster.Submit(ctx, *request)
	return s.submitted(context.WithoutCancel(ctx), t, jobID, err)
}

// stopBeforeSubmit says how a task's runs should end if, while they waited, they were cancelled or all of their steps
// were blocked by a pause, a window or a budget. It returns nil if the job should be submitted.
func stopBeforeSubmit(g state.Gate, open []*ledger.Ledger, now time.Time) (stop *Closing) {
	for _, l := range open {
		r := l.Open.Run
		if r.State != run.Waiting {
			return nil
		}
		if r.Cancelling {
			return &Closing{As: run.Cancelled, Why: Cancelled}
		}
		for i, step := range r.Task.Steps {
			if r.Task.Trigger == run.Manual {
				step.Group.Window, step.Group.DailyBudgetUSD = "", 0
			}
			until, why := g.Blocks(l.Table, step.Policy, step.Group, now)
			if r.Steps[i].Outcome != outcome.Pending {
				continue
			}
			if until.IsZero() {
				return nil
			}
			stop = &Closing{As: run.Succeeded, Why: why}
		}
	}
	return stop
}

// submitted records the cluster's answer to a request for a job.
func (s *Supervisor) submitted(ctx context.Context, t run.Task, jobID string, answer error) error {
	withoutJob := func(o *ledger.Open) bool { return o.Run.State == run.Submitted && o.Run.JobID == "" }
	if errors.Is(answer, errNoSpark) {
		return s.Fail(ctx, t, outcome.Because(outcome.CodeNoSpark, "%v", answer), withoutJob)
	}
	if errors.Is(answer, run.ErrRejected) {
		return s.Finish(ctx, t.Tables, func(tx *state.Tx, l *ledger.Ledger) *Closing {
			if !l.LockedBy(t) || !withoutJob(l.Open) {
				return nil
			}
			l.NoteUnstarted(tx.Now())
			return &Closing{As: run.Failed, Why: outcome.Because(outcome.CodeSparkRejected, "%v", answer)}
		})
	}
	if answer != nil {
		s.log.WarnContext(ctx, "the Spark job has not started; the request will be repeated", "table", t.Tables[0].String(), "run", run.ID(t, t.Tables[0]), "error", answer)
	}
	return s.state.Update(ctx, func(tx *state.Tx) error {
		for _, l := range openOf(tx, t) {
			o := l.Open
			switch {
			case answer == nil && o.Run.JobID == "":
				o.Run.JobID, o.Run.Waits, o.Since = jobID, "", tx.Now()
				if check := tx.Now().Add(s.settings.SparkCheck); check.Before(o.Check) {
					o.Check = check
				}
			case !withoutJob(o):
			case errors.Is(answer, run.ErrBusy):
				// The run keeps its reservation, so no other run takes its capacity.
				o.Run.State, o.Run.Waits = run.Waiting, answer.Error()
			default:
				o.Run.Waits = "the request for a Spark job got no clear answer, and will be repeated: " + answer.Error()
			}
		}
		return nil
	})
}
