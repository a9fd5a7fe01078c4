// Package host is the wiring that the functions share.
package host

import (
	"context"
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"icetender/internal/app/aws"
	"icetender/internal/app/aws/telemetry"
	"icetender/internal/control"
	"icetender/internal/control/queue/sqs"
	"icetender/internal/control/state"
)

// Host is a process inside the stack. Its Control has the state and the queues; a function adds the rest.
type Host struct {
	*aws.Stack
	Control *control.Control
	Log     *slog.Logger
	Metrics telemetry.Metrics
}

// New connects to the stack that the environment describes.
func New(ctx context.Context, log *slog.Logger) (*Host, error) {
	s, err := aws.FromEnv(ctx)
	if err != nil {
		return nil, err
	}
	settings := s.Limits()
	settings.WorkerMemoryGB = float64(lambdacontext.MemoryLimitInMB) / 1024
	return &Host{
		Stack: s, Log: log, Metrics: telemetry.Metrics{Log: log, Stack: s.Name},
		Control: &control.Control{State: state.New(s.Store), Sender: s.Sender, Settings: settings, Log: log},
	}, nil
}

// Serve runs a Lambda function, with the handler that wire makes once for all invocations.
func Serve(function string, wire func(*Host) any) {
	log := telemetry.NewLog(os.Stdout, function)
	h, err := New(context.Background(), log)
	if err != nil {
		log.Error("the function cannot start", "error", err)
		os.Exit(1)
	}
	lambda.Start(logged{lambda.NewHandler(wire(h)), log})
}

// logged puts a handler's error in the structured log, where the dashboard's query finds it.
type logged struct {
	lambda.Handler
	log *slog.Logger
}

func (l logged) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	answer, err := l.Handler.Invoke(ctx, event)
	if err != nil {
		l.log.ErrorContext(ctx, "invocation failed", "error", err)
	}
	return answer, err
}

// Consume is the handler of a function that reads queues, given what it does with one message.
func (h *Host) Consume(handle func(ctx context.Context, body string) error) any {
	return sqs.Consumer{Queues: h.Sender, Handle: handle, Log: h.Log}.Consume
}

// ClosesRuns equips a function that may close runs: to follow their Spark jobs, and to announce them.
func (h *Host) ClosesRuns() {
	h.Control.Cluster = h.Cluster()
	h.Control.Finished = telemetry.NewAnnouncer(h.AWS, h.EventBus, h.Metrics).Finished
}
