package local

import (
	"context"
	"io"
	"net"
	"net/http"

	"icetender/internal/control/event"
	"icetender/internal/control/queue"
	"icetender/internal/control/queue/memory"
	"icetender/internal/control/scheduler"
	"icetender/internal/engine/spark"
	"icetender/internal/model/name"
)

// Service is what Serve offers.
type Service struct {
	Listener net.Listener
	// Secrets are the webhook's live secrets.
	Secrets []string
	// Dashboard serves every path that is not the webhook's or the health check's.
	Dashboard http.Handler
}

// Serve runs the whole service under the applied configuration until ctx ends. It returns only when every request has
// finished and every worker has recorded how its run ended, so the store may then be closed.
func (l *Local) Serve(ctx context.Context, w Workers, service Service) error {
	queues := memory.New(l.log)
	runs := l.newSupervisor(w, queues)
	work := l.newWorker(w, runs, spark.NoDriver{})
	schedule := scheduler.New(l.State, l.Configs, queues, w.settings(), l.log)

	all := loops{log: l.log}
	defer all.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all.consume(ctx, queues, queue.Expand, w.Parallel, func(ctx context.Context, body string) error {
		return schedule.Expand(ctx, w.Catalogs, body)
	})
	all.consume(ctx, queues, queue.Cron, 1, schedule.Dispatch)
	all.consume(ctx, queues, queue.Commit, 1, schedule.Dispatch)
	all.consume(ctx, queues, queue.CronWork, w.Parallel, work.Work)
	all.consume(ctx, queues, queue.CommitWork, w.Parallel, work.Work)
	all.repeat(ctx, "tick", func(ctx context.Context) error {
		_, err := schedule.Tick(ctx)
		return err
	})
	all.repeat(ctx, "reconcile", func(ctx context.Context) error {
		_, err := schedule.Reconcile(ctx, runs)
		return err
	})
	return ServeHTTP(ctx, service.Listener, l.routes(schedule, service))
}

func (l *Local) routes(schedule *scheduler.Scheduler, service Service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", service.Dashboard)
	mux.HandleFunc("GET /healthz", l.health)
	mux.Handle(event.Route, &event.Receiver{
		Secrets: func(context.Context) ([]string, error) { return service.Secrets, nil },
		Config:  l.Configs.Config,
		Commit: func(ctx context.Context, table name.Table) error {
			_, err := schedule.Commit(ctx, table)
			return err
		},
		Log: l.log,
	})
	return mux
}

func (l *Local) health(w http.ResponseWriter, request *http.Request) {
	if _, err := l.State.Pauses(request.Context()); err != nil {
		l.log.ErrorContext(request.Context(), "health check failed", "error", err)
		http.Error(w, "the state cannot be read", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
