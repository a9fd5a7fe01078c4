// Package control holds the settings and helpers that the parts of the control plane share. The parts are the packages
// below it. The scheduler turns triggers into runs, a worker executes them, the supervisor closes them and looks after
// their Spark jobs, and ops has the operator's commands.
//
// Their operations can be repeated safely. None of them loops: `icetender serve` and the Lambda functions call them
// again and again.
package control

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

// Settings are an installation's limits.
type Settings struct {
	// Lease is how long a native job keeps its table locked after its last heartbeat.
	Lease time.Duration
	// Heartbeat is how often a job stores its progress and sees whether its lease needs renewing. With 0, only the
	// job's own writes and fence checks renew the lease. ManualHeartbeat takes its place when a person is waiting.
	Heartbeat, ManualHeartbeat time.Duration
	// NativeMaxBytes is the size past which engine auto hands a plan to Spark or, without Spark, does only part of it
	// in one run. 0 sets no limit.
	NativeMaxBytes int64
	// MaxSparkJobs and MaxSparkVCPUs cap what runs at once.
	MaxSparkJobs, MaxSparkVCPUs int
	// SparkTimeout is a job's time limit, and SparkCheck is how often the cluster is asked about it.
	SparkTimeout, SparkCheck time.Duration
	// WorkerMemoryGB prices native work. It is 0 on a machine that bills nothing.
	WorkerMemoryGB float64
	// ConfigTTL is how long a process may use the configuration that it last read.
	ConfigTTL time.Duration
	// Parallel is how many tables the scheduler and the supervisor handle at once.
	Parallel int
}

// DefaultSettings suit a store that charges for each request.
func DefaultSettings() Settings {
	return Settings{
		Lease: 2 * time.Minute, Heartbeat: 20 * time.Second, ManualHeartbeat: 3 * time.Second, ConfigTTL: 10 * time.Second, Parallel: 16,
		MaxSparkJobs: 4, MaxSparkVCPUs: 16, SparkTimeout: 4 * time.Hour, SparkCheck: 2 * time.Minute,
	}
}

// Each calls do for every item, up to limit at once. One item's failure does not stop the others.
func Each[T any](limit int, items []T, do func(i int, item T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		if limit == 1 || len(items) == 1 {
			errs[i] = do(i, item)
			continue
		}
		group.Go(func() error {
			errs[i] = do(i, item)
			return nil
		})
	}
	return errors.Join(append(errs, group.Wait())...)
}

// NearDeadline returns a function that reports whether it is time to stop taking on work. That is when only the margin
// is left before ctx's deadline, or a fifth of the whole time if that is less.
func NearDeadline(ctx context.Context, margin time.Duration) func() bool {
	deadline, ok := ctx.Deadline()
	if !ok {
		return func() bool { return false }
	}
	margin = min(margin, time.Until(deadline)/5)
	return func() bool { return time.Until(deadline) <= margin }
}
