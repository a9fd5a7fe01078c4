package spark

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Spark is given twice the tasks that it can run, so that no core waits for the runner and a cluster that can grow sees
// cause to. Giving it all at once would leave nothing to hold back when the job's time is nearly up.
const (
	leastTasks = 8
	mostTasks  = 2048
	// widthLasts is how often the driver is asked for the cluster's width while work waits.
	widthLasts = 2 * time.Second
)

// gate bounds the work that is with Spark, and widens as executors join. A task takes bundleGroups places.
type gate struct {
	driver Driver
	places *semaphore.Weighted

	mu    sync.Mutex
	tasks int
	asked time.Time
}

func newGate(driver Driver) *gate {
	g := &gate{driver: driver, places: semaphore.NewWeighted(mostTasks * bundleGroups), tasks: leastTasks}
	g.places.TryAcquire((mostTasks - leastTasks) * bundleGroups)
	return g
}

func (g *gate) enter(ctx context.Context, places int64) (leave func(), err error) {
	for !g.places.TryAcquire(places) {
		g.widen(ctx)
		wait, stop := context.WithTimeout(ctx, widthLasts)
		err := g.places.Acquire(wait, places)
		if stop(); err == nil {
			break
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return func() { g.places.Release(places) }, nil
}

// widen ignores a driver that fails, since the tasks that are under way will report that.
func (g *gate) widen(ctx context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.asked) < widthLasts {
		return
	}
	width, _ := g.driver.Width(ctx)
	more := max(0, min(2*width, mostTasks)-g.tasks)
	g.tasks, g.asked = g.tasks+more, time.Now()
	g.places.Release(int64(more) * bundleGroups)
}
