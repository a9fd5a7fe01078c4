// Reconcile runs every minute. It recovers runs whose job has died, and queues tasks for the pending triggers that are
// ready.
package main

import (
	"context"

	"icetender/internal/app/aws/host"
	"icetender/internal/app/aws/telemetry"
)

func main() {
	host.Serve("reconcile", func(h *host.Host) any {
		schedule, runs := h.Scheduler(), h.Supervisor(host.LeavePlan)
		return func(ctx context.Context) error {
			found, err := schedule.Reconcile(ctx, runs)
			values := map[telemetry.Metric]float64{
				telemetry.ParkedTables: float64(found.Parked),
				telemetry.SpentBudgets: float64(len(found.OverBudget)),
			}
			if err == nil {
				values[telemetry.Reconciles] = 1
			}
			h.Metrics.Put(ctx, values, "overBudget", found.OverBudget)
			return err
		}
	})
}
