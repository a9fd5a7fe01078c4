package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/maintenance"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
)

// Control is the control plane. An entrance sets the parts that its passes use, and leaves the rest nil.
type Control struct {
	State *state.State
	// Sender is nil in a process that works its own runs and has no queues.
	Sender queue.Sender
	Lister Lister
	Runner Runner
	// Cluster is nil where there is no Spark.
	Cluster Cluster
	// Archive, if set, loses the deletion plans of the runs that are purged.
	Archive  maintenance.Archive
	Settings Settings
	Log      *slog.Logger
	// Finished, if set, is told of each run that this process closes.
	Finished func(ctx context.Context, r run.Run)
	// Progress, if set, is told at once of each report of this process's jobs.
	Progress func(table name.Table, p run.Progress)

	cache struct {
		sync.Mutex
		published state.Published
		at        time.Time
	}
}

// Settings are an installation's limits. The zero value of each stands for its default.
type Settings struct {
	// Lease is how long a native job keeps its slots after its last heartbeat. The default is 2 minutes.
	Lease time.Duration
	// Heartbeat is how often a job stores new progress, and sees whether its lease needs renewing.
	// The default is 3 seconds. A negative one leaves renewing to the job's own writes and fence checks.
	Heartbeat time.Duration
	// NativeMaxBytes is auto's threshold, and the size of a slice where there is no Spark. The default is no limit.
	NativeMaxBytes int64
	// MaxSparkJobs and MaxSparkVCPUs cap what runs at once. The defaults are 4 and 16.
	MaxSparkJobs, MaxSparkVCPUs int
	// SparkTimeout is a job's. The default is 4 hours.
	SparkTimeout time.Duration
	// WorkerMemoryGB prices native work. The default, 0, is for a machine that bills nothing.
	WorkerMemoryGB float64
	// ConfigTTL is how long commit may use the configuration that it last read. The default is 10 seconds.
	ConfigTTL time.Duration
	// Parallel is how many tables a pass handles at once. The default is 16.
	Parallel int
}

func (s Settings) lease() time.Duration        { return cmp.Or(s.Lease, 2*time.Minute) }
func (s Settings) sparkTimeout() time.Duration { return cmp.Or(s.SparkTimeout, 4*time.Hour) }
func (s Settings) maxVCPUs() int               { return cmp.Or(s.MaxSparkVCPUs, 16) }

func (c *Control) log() *slog.Logger {
	if c.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return c.Log
}

// each calls do for every item, several at once. One's failure does not stop the others.
func each[T any](c *Control, items []T, do func(i int, item T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	limit := cmp.Or(c.Settings.Parallel, 16)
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

// nearDeadline returns a test for whether a pass should wind up: when a fifth of its time, or at most
// the margin, is left.
func nearDeadline(ctx context.Context, margin time.Duration) func() bool {
	deadline, ok := ctx.Deadline()
	if !ok {
		return func() bool { return false }
	}
	margin = min(margin, time.Until(deadline)/5)
	return func() bool { return time.Until(deadline) <= margin }
}

func message(group, id string, value any) (queue.Message, error) {
	body, err := state.Encode(value)
	return queue.Message{Group: group, ID: id, Body: string(body)}, err
}

// decode reads a queued message, which valid must accept.
func decode[T any](body string, valid func(T) bool) (value T, err error) {
	if err := state.Decode([]byte(body), &value); err != nil {
		return value, fmt.Errorf("%w: %w", queue.ErrMalformed, err)
	}
	if !valid(value) {
		return value, fmt.Errorf("%w: it is not the kind that this queue carries", queue.ErrMalformed)
	}
	return value, nil
}
