package spark

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// growing is a cluster that gains 100 cores each minute.
type growing struct {
	NoDriver
	since time.Time
}

func (g growing) Width(context.Context) (int, error) {
	return 100 * int(time.Since(g.since).Minutes()), nil
}

func TestSparkIsGivenTwiceTheTasksThatItHasCoresFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, tasks := newGate(growing{since: time.Now()}), 0
		for _, want := range []int{leastTasks, 200, 400} {
			ctx, stop := context.WithTimeout(t.Context(), 55*time.Second)
			for _, err := g.enter(ctx, bundleGroups); err == nil; _, err = g.enter(ctx, bundleGroups) {
				tasks++
			}
			if stop(); tasks != want {
				t.Errorf("Spark has %d tasks, want %d", tasks, want)
			}
		}
	})
}
