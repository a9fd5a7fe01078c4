package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// queueAllowance is how long past its own timeout a Spark job may last, since the cluster may queue it first.
const queueAllowance = 7 * time.Hour

// A job that finds no room in the account is tried maxCrowded times more, after crowdedWait each.
const (
	maxCrowded  = 3
	crowdedWait = 10 * time.Minute
)

// Settle closes the runs of a Spark job that has ended. Its arguments come from an event about the job's state. The
// event is only a hint, and Settle asks the cluster, so events may come twice, early or late. The name may be empty.
func (s *Supervisor) Settle(ctx context.Context, jobID, jobName string) error {
	r, err := s.runOfJob(ctx, jobID, jobName)
	if errors.Is(err, state.ErrNoRun) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.settle(ctx, r, jobID); err != nil {
		return err
	}
	return s.admitWaiting(ctx, false)
}

func (s *Supervisor) runOfJob(ctx context.Context, jobID, jobName string) (run.Run, error) {
	if id, ok := run.OfToken(jobName); ok {
		r, err := s.state.Run(ctx, id)
		if err == nil && (r.Request == nil || r.Request.Name() != jobName) {
			err = state.ErrNoRun
		}
		return r, err
	}
	open, err := s.state.OpenRuns(ctx)
	if err != nil {
		return run.Run{}, err
	}
	for _, r := range open {
		if r.Request != nil && r.JobID == jobID {
			return r, nil
		}
	}
	return run.Run{}, state.ErrNoRun
}

// settle asks the cluster about a run's job. It closes the task's runs if the job has ended, and stops a
// job that was cancelled or has outlived every timeout.
func (s *Supervisor) settle(ctx context.Context, r run.Run, jobID string) error {
	t := r.Task
	status, err := s.cluster.Status(ctx, jobID)
	if err != nil {
		return fmt.Errorf("asking about Spark job %s of run %s: %w", jobID, r.ID, err)
	}
	// The job's event can arrive before its id has been stored, so a run with no job id matches too.
	ours := func(o *ledger.Open) bool {
		return o.Run.Request != nil && o.Run.Request.Retries == r.Request.Retries && (o.Run.JobID == jobID || o.Run.JobID == "")
	}
	if status.Crowded && r.Request.Retries < maxCrowded {
		if err := s.requeue(ctx, t, status, ours); err != nil {
			return err
		}
	}
	if status.Ended {
		if status.Cost.USD == 0 && status.Lasted > 0 {
			// The usage can be filled in later than the job ends, and a budget must not miss it.
			status.Cost = run.ReservedCost(r.Request.VCPUs, status.Lasted)
		}
		share := run.Cost{USD: status.Cost.USD / float64(len(t.Tables)), Estimated: status.Cost.Estimated}
		return s.Finish(ctx, t.Tables, func(tx *state.Tx, l *ledger.Ledger) *Closing {
			if !l.LockedBy(t) || !ours(l.Open) {
				return nil
			}
			l.Open.Run.JobID, l.Open.Run.Logs = jobID, status.Logs
			as, why := jobVerdict(l.Open.Run, status)
			if as == run.Failed && l.Open.Run.State != run.Running {
				l.NoteUnstarted(tx.Now())
			}
			return &Closing{As: as, Why: why, Cost: share}
		})
	}
	var stop, lost bool
	err = s.state.Update(ctx, func(tx *state.Tx) error {
		stop, lost = false, false
		for _, l := range openOf(tx, t) {
			if o := l.Open; ours(o) && o.Run.State != run.Waiting {
				o.Run.JobID, o.Run.Logs = jobID, status.Logs
				if !o.Check.After(tx.Now()) {
					o.Check = tx.Now().Add(s.settings.SparkCheck)
				}
				lost = lost || tx.Now().Sub(o.Since) > s.settings.SparkTimeout+queueAllowance
				stop = stop || lost || o.Run.Cancelling
			}
		}
		return nil
	})
	if err == nil && stop {
		err = s.cluster.Cancel(ctx, jobID)
	}
	if lost {
		why := outcome.Because(outcome.CodeSparkTimeout, "Spark job %s had still not ended %s after its time limit, so icetender gave up on it", jobID, units.FormatDuration(queueAllowance))
		err = errors.Join(err, s.Fail(ctx, t, why, ours))
	}
	return err
}

// requeue has the runs of a job that found no room wait, and then submit their request again under a new name. They
// keep their share of the stack's capacity.
func (s *Supervisor) requeue(ctx context.Context, t run.Task, status run.JobStatus, ours func(*ledger.Open) bool) error {
	return s.state.Update(ctx, func(tx *state.Tx) error {
		open := openOf(tx, t)
		if slices.ContainsFunc(open, func(l *ledger.Ledger) bool {
			return !ours(l.Open) || l.Open.Run.State != run.Submitted || l.Open.Run.Cancelling
		}) {
			return nil
		}
		for _, l := range open {
			o := l.Open
			if err := o.Move(run.Waiting, tx.Now(), crowdedWait); err != nil {
				return err
			}
			again := *o.Run.Request
			again.Retries++
			o.Run.Request, o.Run.JobID, o.Run.Waits = &again, "", status.Error
			l.NoteUnstarted(tx.Now())
		}
		return nil
	})
}

// jobVerdict says how a run ends, given how its job did.
func jobVerdict(r run.Run, status run.JobStatus) (run.State, outcome.Reason) {
	switch {
	case !r.Ended(outcome.Pending) || r.Ended(outcome.Failed) && status.Error == "":
		return run.Succeeded, outcome.Reason{}
	case r.Cancelling:
		return run.Cancelled, Cancelled
	case status.Error != "":
		return run.Failed, outcome.Because(outcome.CodeSparkFailed, "Spark job %s: %s", r.JobID, status.Error)
	case r.State != run.Running:
		return run.Failed, outcome.Because(outcome.CodeSparkFailed, "Spark job %s ended without starting the run", r.JobID)
	}
	return run.Succeeded, outcome.Because(outcome.CodeUnreached, "Spark job %s ended before it could finish this step, which is left for the next run", r.JobID)
}
