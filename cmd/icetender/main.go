// Command icetender maintains Apache Iceberg tables.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"icetender/internal/app/cli"
	"icetender/internal/app/memlimit"
	"icetender/internal/engine/spark/task"
)

func main() {
	if task.Started() {
		os.Exit(task.Main())
	}
	memlimit.FollowHeap()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// The first signal asks for a clean stop. After it, a second one kills.
	context.AfterFunc(ctx, stop)
	// A closed pipe, as in `icetender run | head`, must not kill a run in the middle.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
