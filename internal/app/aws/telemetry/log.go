// Package telemetry tells CloudWatch and EventBridge what the functions do.
package telemetry

import (
	"context"
	"io"
	"log/slog"

	"github.com/aws/aws-lambda-go/lambdacontext"
)

// NewLog writes one JSON object a line, each naming the function and its invocation.
func NewLog(w io.Writer, function string) *slog.Logger {
	return slog.New(invocations{slog.NewJSONHandler(w, nil)}).With("function", function)
}

type invocations struct{ slog.Handler }

func (h invocations) Handle(ctx context.Context, r slog.Record) error {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		r = r.Clone()
		r.AddAttrs(slog.String("requestId", invocation.AwsRequestID))
	}
	return h.Handler.Handle(ctx, r)
}

func (h invocations) WithAttrs(attrs []slog.Attr) slog.Handler {
	return invocations{h.Handler.WithAttrs(attrs)}
}

func (h invocations) WithGroup(name string) slog.Handler {
	return invocations{h.Handler.WithGroup(name)}
}
