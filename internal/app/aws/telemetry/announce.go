package telemetry

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"icetender/internal/backoff"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// The event for a finished run.
const (
	Source      = "icetender"
	RunFinished = "icetender Run Finished"
)

// putTimeout is short, since the run is closed already and its function is billed for the wait.
const putTimeout = 10 * time.Second

// Detail is that event's detail: the run as `icetender runs --json` prints it, and where it ran.
type Detail struct {
	Version int    `json:"version"`
	Stack   string `json:"stack"`
	run.Report
}

// Announcer tells of finished runs.
type Announcer struct {
	metrics Metrics
	events  *eventbridge.Client
	bus     string
}

// NewAnnouncer puts its events on the bus of that name.
func NewAnnouncer(cfg aws.Config, bus string, metrics Metrics) *Announcer {
	return &Announcer{metrics: metrics, events: eventbridge.NewFromConfig(cfg), bus: bus}
}

// Finished counts a run and sends its event. A failure is logged, and never fails the run.
func (a *Announcer) Finished(ctx context.Context, r run.Run) {
	values := map[Metric]float64{Runs: 1, CostUSD: r.Cost.USD}
	if r.State == run.Failed {
		values[FailedRuns] = 1
	}
	if r.Parked {
		values[ParkedTables] = 1
	}
	for _, step := range r.Steps {
		if values[FilesSetAside] += float64(step.Figures["filesSetAside"]); step.Code == outcome.CodeThrottled {
			values[ThrottledSteps]++
		}
	}
	a.metrics.Put(ctx, values, "table", r.Table.String(), "run", r.ID)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putTimeout)
	defer cancel()
	if err := a.put(ctx, r); err != nil {
		a.metrics.Log.WarnContext(ctx, "the run's event was not sent", "table", r.Table.String(), "run", r.ID, "error", err)
	}
}

var retries = backoff.Policy{First: 100 * time.Millisecond, Most: time.Second}

func (a *Announcer) put(ctx context.Context, r run.Run) error {
	detail, err := json.Marshal(Detail{Version: 1, Stack: a.metrics.Stack, Report: r.Report()})
	if err != nil {
		return err
	}
	entries := []types.PutEventsRequestEntry{{EventBusName: &a.bus, Source: aws.String(Source), DetailType: aws.String(RunFinished), Detail: aws.String(string(detail))}}
	// The call succeeds even when its entry fails, so the SDK does not retry that.
	for try := 1; ; try++ {
		out, err := a.events.PutEvents(ctx, &eventbridge.PutEventsInput{Entries: entries})
		if err != nil || out.FailedEntryCount == 0 {
			return err
		}
		if try == 3 {
			return fmt.Errorf("%s: %s", aws.ToString(out.Entries[0].ErrorCode), aws.ToString(out.Entries[0].ErrorMessage))
		}
		if err := retries.Wait(ctx, try); err != nil {
			return err
		}
	}
}
