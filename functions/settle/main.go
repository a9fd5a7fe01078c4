// Settle takes EMR Serverless's state events, and closes the runs of a job that has ended.
package main

import (
	"context"

	"github.com/aws/aws-lambda-go/events"

	"icetender/internal/app/aws/host"
	"icetender/internal/engine/spark/emr"
)

func main() {
	host.Serve("settle", func(h *host.Host) any {
		runs := h.Supervisor(host.LeavePlan)
		return func(ctx context.Context, event events.EventBridgeEvent) error {
			jobID, jobName, ended, err := emr.ParseEvent(event.Detail)
			if err != nil || !ended {
				return err
			}
			return runs.Settle(ctx, jobID, jobName)
		}
	})
}
