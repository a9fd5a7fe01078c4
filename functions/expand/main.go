// Expand lists the tables of a cron or a poll that has fired, and enqueues their tasks.
package main

import (
	"icetender/internal/app/aws/host"
	"icetender/internal/iceberg/catalog"
)

func main() {
	host.Serve("expand", func(h *host.Host) any {
		h.Control.Lister = &catalog.Pool{}
		return h.Consume(h.Control.Expand)
	})
}
