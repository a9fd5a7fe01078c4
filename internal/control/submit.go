package control

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/ledger"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// How long a Spark run is left before it is looked at again: with a job, and with none yet.
const (
	sparkCheck  = 2 * time.Minute
	submitCheck = 45 * time.Second
)

// token is a job's client token and its name. It leads back to the job's runs.
func token(t run.Ticket) string { return t.Run + "." + strconv.Itoa(t.Attempt) }

func runOfToken(token string) (string, bool) {
	id, _, _ := strings.Cut(token, ".")
	_, ok := run.HomeOf(id)
	return id, ok
}

// handOver stores the request for a Spark job under a new attempt, then submits it if there is capacity.
func (c *Control) handOver(ctx context.Context, r run.Run, size runner.Handover, spent run.Cost) error {
	t, attempt := r.Task, r.Attempt
	ticket := ticketFor(r)
	ticket.Attempt++
	request, err := c.Cluster.Prepare(ctx, run.JobSpec{
		Ticket: ticket, Token: token(ticket), Task: t, Files: size.Files, Bytes: size.Bytes,
		MaxVCPUs: c.Settings.maxVCPUs(), Timeout: c.Settings.sparkTimeout(),
	})
	if err != nil {
		as, why := verdict(ctx, fmt.Errorf("preparing the Spark job: %w", err))
		return c.finish(context.WithoutCancel(ctx), t.Tables, func(_ *state.Tx, l *ledger.Ledger) *closing {
			if !l.Holds(t) || l.Open.Run.Attempt != attempt {
				return nil
			}
			return &closing{as: as, why: why, cost: spent}
		})
	}
	err = c.State.Update(ctx, func(tx *state.Tx) error {
		for _, l := range openOf(tx, t) {
			if o := l.Open; o.Run.Attempt == attempt {
				if err := o.Move(run.Waiting, tx.Now(), submitCheck); err != nil {
					return err
				}
				o.Run.Attempt, o.Run.Request, o.Run.JobID, o.Run.Progress = ticket.Attempt, &request, "", nil
				o.Run.Cost, o.Run.Waits = spent, "capacity for a Spark job"
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.submit(ctx, t)
}

// submit sends a task's stored request, if it is admitted and has no job yet. Repeating it finds the same job.
func (c *Control) submit(ctx context.Context, t run.Task) error {
	if c.Cluster == nil {
		return c.fail(ctx, t, outcome.Because("no-spark", "the run was handed to Spark, which is no longer set up here"), func(o *ledger.Open) bool { return o.Run.JobID == "" })
	}
	if err := c.admit(ctx, t); err != nil {
		return err
	}
	g, err := c.gate(ctx, t.Groups())
	if err != nil {
		return err
	}
	var request *run.Request
	var stop *closing
	err = c.State.Update(ctx, func(tx *state.Tx) error {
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
				// Time spent on refused submits counts as waiting, so that it has an end.
				o.Since = since
			}
			if o.Run.State == run.Submitted && o.Run.JobID == "" {
				request = o.Run.Request
			}
		}
		return nil
	})
	if stop != nil && err == nil {
		return c.finish(ctx, t.Tables, func(_ *state.Tx, l *ledger.Ledger) *closing {
			if !l.Holds(t) || l.Open.Run.State != run.Waiting {
				return nil
			}
			return stop
		})
	}
	if err != nil || request == nil {
		return err
	}
	jobID, err := c.Cluster.Submit(ctx, *request)
	return c.submitted(context.WithoutCancel(ctx), t, jobID, err)
}

// stopBeforeSubmit ends runs that were cancelled, or all of whose steps were held, while they waited.
func stopBeforeSubmit(g gate, open []*ledger.Ledger, now time.Time) (stop *closing) {
	for _, l := range open {
		r := l.Open.Run
		if r.State != run.Waiting {
			return nil
		}
		if r.Cancelling {
			return &closing{as: run.Cancelled, why: cancelled}
		}
		for i, step := range r.Task.Steps {
			if r.Task.Path == run.Manual {
				step.Group.Window, step.Group.DailyBudgetUSD = "", 0
			}
			until, why := g.holds(l.Table, step.Policy, step.Group, now)
			if r.Steps[i].Outcome != outcome.Pending {
				continue
			}
			if until.IsZero() {
				return nil
			}
			stop = &closing{as: run.Succeeded, why: why}
		}
	}
	return stop
}

// submitted records the answer to a submit.
func (c *Control) submitted(ctx context.Context, t run.Task, jobID string, answer error) error {
	unbound := func(o *ledger.Open) bool { return o.Run.State == run.Submitted && o.Run.JobID == "" }
	if errors.Is(answer, run.ErrRejected) {
		return c.fail(ctx, t, outcome.Because("spark-rejected", "%v", answer), unbound)
	}
	if answer != nil {
		c.log().WarnContext(ctx, "the Spark job has not started; the request will be repeated", "table", t.Tables[0].String(), "run", run.ID(t, t.Tables[0]), "error", answer)
	}
	return c.State.Update(ctx, func(tx *state.Tx) error {
		for _, l := range openOf(tx, t) {
			o := l.Open
			switch {
			case answer == nil && o.Run.JobID == "":
				o.Run.JobID, o.Run.Waits, o.Since = jobID, "", tx.Now()
			case !unbound(o):
			case errors.Is(answer, run.ErrBusy):
				// The reservation stays, and with it the run's place.
				o.Run.State, o.Run.Waits = run.Waiting, answer.Error()
			default:
				o.Run.Waits = "an answer to its submit: " + answer.Error()
			}
		}
		return nil
	})
}

// fail closes those of a task's open runs that still meet a condition.
func (c *Control) fail(ctx context.Context, t run.Task, why outcome.Reason, still func(*ledger.Open) bool) error {
	return c.finish(ctx, t.Tables, func(_ *state.Tx, l *ledger.Ledger) *closing {
		if !l.Holds(t) || !still(l.Open) {
			return nil
		}
		return &closing{as: run.Failed, why: why}
	})
}
