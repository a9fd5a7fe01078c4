package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// A run that has waited overdueAfter for Spark capacity goes ahead of the others, whatever their priority. After
// waitTimeout it fails.
const (
	overdueAfter = time.Hour
	waitTimeout  = 12 * time.Hour
)

// shortage says why there is no capacity for a waiting run, or returns "". Full means that the runs behind it must wait
// too, because a stream of small jobs would otherwise starve a large one.
func (s *Supervisor) shortage(capacity state.Capacity, r run.Run) (lacks string, full bool) {
	vcpus := 0
	for _, held := range capacity {
		vcpus += held.VCPUs
	}
	for _, group := range r.Task.Groups() {
		jobs := 0
		for _, held := range capacity {
			if slices.Contains(held.Groups, group.Name) {
				jobs++
			}
		}
		if group.MaxSparkJobs > 0 && jobs >= group.MaxSparkJobs {
			return fmt.Sprintf("group %s is at its limit of %s", group.Name, units.Count(group.MaxSparkJobs, "Spark job")), false
		}
	}
	if limit := s.settings.MaxSparkJobs; len(capacity) >= limit {
		return fmt.Sprintf("the limit of %s at once has been reached", units.Count(limit, "Spark job")), true
	}
	if limit := s.settings.MaxSparkVCPUs; len(capacity) > 0 && vcpus+r.Request.VCPUs > limit {
		return fmt.Sprintf("the Spark job needs %s, with %d of %d already in use", units.Count(r.Request.VCPUs, "vCPU"), vcpus, limit), true
	}
	return "", false
}

func reserve(capacity state.Capacity, r run.Run, runs int) {
	held := state.Reservation{VCPUs: r.Request.VCPUs, Runs: runs}
	for _, group := range r.Task.Groups() {
		held.Groups = append(held.Groups, group.Name)
	}
	capacity[r.Task.ID] = held
}

// admit reserves capacity for a waiting task, if there is enough for it and for those ahead of it.
func (s *Supervisor) admit(ctx context.Context, t run.Task) error {
	var waiting []ledger.Ledger
	for page, err := range s.state.WaitingForSpark(ctx) {
		if err != nil {
			return err
		}
		// The first page is enough, because it holds more runs than can ever be admitted at once.
		waiting = page
		break
	}
	_, _, err := s.admitBehind(ctx, t, waiting)
	return err
}

// admitBehind admits a task unless the waiting runs that are ahead of it would use up the capacity.
func (s *Supervisor) admitBehind(ctx context.Context, t run.Task, waiting []ledger.Ledger) (admitted, full bool, err error) {
	err = s.state.Update(ctx, func(tx *state.Tx) error {
		admitted, full = false, false
		open := openOf(tx, t)
		if len(open) == 0 || !open[0].Open.AwaitsCapacity() {
			return nil
		}
		me, lacks := open[0].Open, ""
		promised := maps.Clone(tx.Capacity())
		for _, l := range waiting {
			if l.Open == nil || !l.Open.AwaitsCapacity() || l.LockedBy(t) || state.QueuePosition(l.Open) >= state.QueuePosition(me) {
				continue
			}
			if lacks, full = s.shortage(promised, l.Open.Run); full {
				lacks = "run " + l.Open.Run.ID + " is ahead in the queue for Spark"
				break
			} else if lacks == "" {
				reserve(promised, l.Open.Run, 1)
			}
		}
		if !full {
			lacks, full = s.shortage(promised, me.Run)
		}
		if admitted = lacks == ""; admitted {
			reserve(tx.Capacity(), me.Run, len(open))
		}
		for _, l := range open {
			l.Open.Admitted, l.Open.Run.Waits = admitted, lacks
			if admitted {
				l.Open.Check = tx.Now().Add(submitCheck)
			}
		}
		return nil
	})
	return admitted, full, err
}

// admitWaiting admits waiting runs in order while there is capacity, and has workers submit them. If ageing is set, it
// goes on through the rest, to move up those that are overdue and to fail those that have timed out.
func (s *Supervisor) admitWaiting(ctx context.Context, ageing bool) error {
	var errs []error
	full := false
	for page, err := range s.state.WaitingForSpark(ctx) {
		now, unknown := s.state.Now(ctx)
		if errs = append(errs, err, unknown); unknown != nil || full && !ageing {
			break
		}
		for _, l := range page {
			if l.Open == nil || !l.Open.AwaitsCapacity() {
				continue
			}
			admitted, err := false, error(nil)
			if !full {
				admitted, full, err = s.admitBehind(ctx, l.Open.Run.Task, nil)
			}
			if admitted && err == nil {
				err = queue.SendWork(ctx, s.sender, l.Open.Run, "admitted")
			} else if ageing && err == nil {
				err = s.age(ctx, l.Open, now)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (s *Supervisor) age(ctx context.Context, seen *ledger.Open, now time.Time) error {
	t, waited := seen.Run.Task, now.Sub(seen.Since)
	switch {
	case waited > waitTimeout:
		return s.Fail(ctx, t, outcome.Because(outcome.CodeWaitTimeout, "the run waited over %s for Spark capacity: %s", units.FormatDuration(waitTimeout), seen.Run.Waits), (*ledger.Open).AwaitsCapacity)
	case waited < overdueAfter || seen.Overdue:
		return nil
	}
	return s.state.Update(ctx, func(tx *state.Tx) error {
		for _, l := range openOf(tx, t) {
			l.Open.Overdue = true
		}
		return nil
	})
}
