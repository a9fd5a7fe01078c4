// Worker executes a task's steps, or hands them to Spark. The same executable runs inside that Spark job, so the job's
// checks and deletes are those of the release that submitted it.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"icetender/internal/app/aws/host"
	"icetender/internal/app/aws/telemetry"
	"icetender/internal/app/memlimit"
	"icetender/internal/control/worker"
	"icetender/internal/engine/spark"
	"icetender/internal/engine/spark/task"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/maintenance/runner"
)

func main() {
	if task.Started() {
		os.Exit(task.Main())
	}
	if spark.InJob() {
		// The runner shares the driver's memory with the JVM.
		memlimit.FollowHeap()
		os.Exit(spark.Main(job))
	}
	// Lambda bills for all of its memory, used or not, so the collector saves CPU by running seldom until memory is
	// nearly full.
	if size := int64(lambdacontext.MemoryLimitInMB) << 20; size > 0 {
		debug.SetGCPercent(300)
		debug.SetMemoryLimit(size * 3 / 4)
	}
	host.Serve("worker", func(h *host.Host) any { return h.Consume(newWorker(h, spark.NoDriver{}).Work) })
}

func job(ctx context.Context, job spark.Job) error {
	h, err := host.New(ctx, telemetry.NewLog(os.Stdout, "spark-job"))
	if err != nil {
		return err
	}
	return newWorker(h, job.Driver).SparkJob(ctx, job.Ticket, job.ID)
}

func newWorker(h *host.Host, driver spark.Driver) *worker.Worker {
	archive := drivers.NewArchive(h.Archive())
	return worker.New(h.State, h.Configs, h.Supervisor(archive.Remove), runner.New(&catalog.Pool{}, archive, driver), h.Limits, h.Log)
}
