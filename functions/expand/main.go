// Expand lists the tables of a cron or a poll that has fired, and enqueues their tasks.
package main

import (
	"context"

	"icetender/internal/app/aws/host"
	"icetender/internal/iceberg/catalog"
)

func main() {
	host.Serve("expand", func(h *host.Host) any {
		schedule, catalogs := h.Scheduler(), &catalog.Pool{}
		return h.Consume(func(ctx context.Context, body string) error { return schedule.Expand(ctx, catalogs, body) })
	})
}
