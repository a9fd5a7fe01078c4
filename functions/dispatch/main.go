// Dispatch reads the cron and commit queues, locks each task's tables, and passes its runs to a worker.
package main

import "icetender/internal/app/aws/host"

func main() {
	host.Serve("dispatch", func(h *host.Host) any { return h.Consume(h.Scheduler().Dispatch) })
}
