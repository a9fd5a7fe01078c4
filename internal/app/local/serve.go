package local

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"icetender/internal/control/event"
	"icetender/internal/control/queue"
	"icetender/internal/control/queue/memory"
	"icetender/internal/model/name"
)

// passEvery is how often tick and reconcile run. With nothing due, each is a few local reads.
const passEvery = time.Second

// Service is what Serve offers, and with how many workers.
type Service struct {
	Listener net.Listener
	// Secrets are the webhook's live secrets.
	Secrets []string
	// Dashboard serves every path that is not the webhook's or the health check's.
	Dashboard http.Handler
	// Workers is the number for each trigger path.
	Workers int
}

// Serve runs the whole service under the applied configuration until ctx ends. It returns only when
// every request, pass and worker has stopped and stored its end, so the store may then be closed.
func (l *Local) Serve(ctx context.Context, service Service) error {
	queues := memory.New(l.Log)
	l.Sender = queues
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	consume := func(consumers int, queue queue.Name, handle func(context.Context, string) error) {
		for range consumers {
			loops.Go(func() { queues.Consume(ctx, queue, handle) })
		}
	}
	consume(service.Workers, queue.Expand, l.Expand)
	consume(1, queue.Cron, l.Dispatch)
	consume(1, queue.Commit, l.Dispatch)
	consume(service.Workers, queue.CronWork, l.Work)
	consume(service.Workers, queue.CommitWork, l.Work)
	loops.Go(func() { l.repeat(ctx, "tick", l.Tick) })
	loops.Go(func() { l.repeat(ctx, "reconcile", l.reconcile) })
	return ServeHTTP(ctx, service.Listener, l.routes(service))
}

func (l *Local) routes(service Service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", service.Dashboard)
	mux.HandleFunc("GET /healthz", l.health)
	mux.Handle(event.Route, &event.Receiver{
		Secrets: func(context.Context) ([]string, error) { return service.Secrets, nil },
		Config:  l.Config,
		Commit: func(ctx context.Context, table name.Table) error {
			_, err := l.Commit(ctx, table)
			return err
		},
		Log: l.Log,
	})
	return mux
}

func (l *Local) health(w http.ResponseWriter, request *http.Request) {
	if _, err := l.State.Pauses(request.Context()); err != nil {
		l.Log.ErrorContext(request.Context(), "health check failed", "error", err)
		http.Error(w, "the state cannot be read", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// reconcile also does for local Spark jobs what EMR's state events do.
func (l *Local) reconcile(ctx context.Context) error {
	for len(l.endedJobs) > 0 {
		job := <-l.endedJobs
		if err := l.Settle(ctx, job, job); err != nil {
			return err
		}
	}
	_, err := l.Reconcile(ctx)
	return err
}

// repeat runs a pass now and at every interval. An error that persists is logged once.
func (l *Local) repeat(ctx context.Context, what string, pass func(context.Context) error) {
	ticker := time.NewTicker(passEvery)
	defer ticker.Stop()
	for logged := ""; ; {
		if err := pass(ctx); err == nil {
			logged = ""
		} else if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			l.Log.ErrorContext(ctx, what+" failed", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
