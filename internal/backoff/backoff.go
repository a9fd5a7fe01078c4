// Package backoff spaces out the tries of a call that failed. The loops stay with their callers, because what may be
// tried again differs from one to the next.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is a pause that doubles with each try, from First up to Most.
type Policy struct{ First, Most time.Duration }

// Delay is the pause after a try, counted from 1. It is drawn from the upper half of the doubled time, so that
// callers who failed together do not come back together.
func (p Policy) Delay(try int) time.Duration {
	ceiling := p.First
	for ; try > 1 && ceiling < p.Most; try-- {
		ceiling *= 2
	}
	ceiling = min(ceiling, p.Most)
	return ceiling - rand.N(ceiling/2+1)
}

// Wait sleeps for Delay, or until ctx ends, which is then its error.
func (p Policy) Wait(ctx context.Context, try int) error {
	select {
	case <-time.After(p.Delay(try)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
