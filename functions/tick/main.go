// Tick runs every minute. It fires each cron and poll that is due, and asks the expand function to list its tables.
package main

import (
	"context"

	"icetender/internal/app/aws/host"
	"icetender/internal/app/aws/telemetry"
)

func main() {
	host.Serve("tick", func(h *host.Host) any {
		return func(ctx context.Context) error {
			troubled, err := h.Scheduler().Tick(ctx)
			if err != nil {
				return err
			}
			h.Metrics.Put(ctx, map[telemetry.Metric]float64{telemetry.Ticks: 1, telemetry.ListingFailures: float64(troubled)})
			return nil
		}
	})
}
