package local

import (
	"context"
	"sync"

	"icetender/internal/control/ops"
	"icetender/internal/control/queue"
	"icetender/internal/control/queue/memory"
	"icetender/internal/engine/spark"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
)

// Session is as much of the service as `icetender run` needs: the work queue, its workers and the supervisor, but
// no triggers.
type Session struct {
	// Operator's runs go to the session's workers.
	Operator *ops.Operator

	loops     loops
	stop      func()
	supervise func()
	// worked has a channel for each run's id. It receives the worker's result when the worker has finished with the
	// run.
	worked sync.Map
}

// Start starts the workers. When ctx ends they stop their runs and take no more. The caller closes the session.
func (l *Local) Start(ctx context.Context, w Workers, progress func(name.Table, run.Progress)) *Session {
	// The supervisor may ask for any process's run to be started again. A command must not execute a run that it
	// did not order, so the supervisor has queues of its own, from which only Spark jobs are submitted.
	ordered, resent := memory.New(l.log), memory.New(l.log)
	runs := l.newSupervisor(w, resent)
	work := l.newWorker(w, runs, spark.NoDriver{})
	work.OnProgress(progress)

	working, stopWorking := context.WithCancel(ctx)
	// An interrupted command still follows its Spark jobs until they have stopped.
	supervising, stopSupervising := context.WithCancel(context.WithoutCancel(ctx))
	s := &Session{
		Operator: ops.NewOperator(l.State, l.Configs, ordered, runs, l.log), loops: loops{log: l.log},
		stop: func() { stopWorking(); stopSupervising() },
	}
	s.loops.consume(working, ordered, queue.CronWork, w.Parallel, func(ctx context.Context, body string) error {
		ticket, err := queue.DecodeWork(body)
		if err == nil {
			s.result(ticket.Run) <- work.Work(ctx, body)
		}
		return err
	})
	s.supervise = sync.OnceFunc(func() {
		s.loops.consume(supervising, resent, queue.CronWork, 1, runs.Resubmit)
		s.loops.consume(supervising, resent, queue.CommitWork, 1, runs.Resubmit)
		s.loops.repeat(supervising, "supervising Spark jobs", runs.Supervise)
	})
	return s
}

func (s *Session) result(runID string) chan error {
	result, _ := s.worked.LoadOrStore(runID, make(chan error, 1))
	return result.(chan error)
}

// Watch returns a channel that receives the worker's result for an open run, once. Only a run that has been handed to
// Spark needs the supervisor, so the first such run starts it.
func (s *Session) Watch(r run.Run) <-chan error {
	if r.Request != nil {
		s.supervise()
	}
	return s.result(r.ID)
}

// Close returns when every worker has stopped and recorded how its run ended.
func (s *Session) Close() {
	s.stop()
	s.loops.Wait()
}
