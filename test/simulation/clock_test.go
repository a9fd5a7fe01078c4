package simulation

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"sort"
	"time"
)

var (
	errDead      = errors.New("the process has crashed")
	errThrottled = errors.New("throttled")
	errNoReply   = errors.New("the reply was lost")
)

// faults are the chances of each mishap, for each call or message.
type faults struct{ crash, throttle, stall, noReply, double, delay, lose float64 }

// clock runs processes one call at a time in virtual time, so a seed decides every interleaving.
type clock struct {
	now    time.Time
	rng    *rand.Rand
	faults faults
	events []event
	// calls counts each kind of call that a process has made.
	calls map[string]int
}

type event struct {
	at time.Time
	do func()
}

// process is one invocation of a function, or one job.
type process struct {
	pause func(time.Duration) bool
	dead  bool
	// skew is the error in its reading of the store's clock.
	skew time.Duration
}

type processKey struct{}

func (c *clock) chance(p float64) bool { return p > 0 && c.rng.Float64() < p }

func (c *clock) upTo(d time.Duration) time.Duration {
	return time.Duration(c.rng.Int64N(d.Milliseconds())+1) * time.Millisecond
}

func (c *clock) after(d time.Duration, do func()) {
	at := c.now.Add(d)
	i := sort.Search(len(c.events), func(i int) bool { return c.events[i].at.After(at) })
	c.events = slices.Insert(c.events, i, event{at, do})
}

// advance lets time pass.
func (c *clock) advance(d time.Duration) {
	end := c.now.Add(d)
	for len(c.events) > 0 && !c.events[0].at.After(end) {
		next := c.events[0]
		c.events, c.now = c.events[1:], next.at
		next.do()
	}
	c.now = end
}

// spawn starts a process. Done, if set, gets its error, which after a crash is errDead.
func (c *clock) spawn(body func(context.Context) error, done func(error)) *process {
	p := &process{}
	if c.faults.crash > 0 {
		p.skew = c.upTo(4*time.Second) - 2*time.Second
	}
	resume, _ := iter.Pull(func(pause func(time.Duration) bool) {
		p.pause = pause
		err := body(context.WithValue(context.Background(), processKey{}, p))
		if p.dead {
			err = errDead
		}
		if done != nil {
			done(err)
		}
	})
	var step func()
	step = func() {
		if d, running := resume(); running {
			c.after(d, step)
		}
	}
	c.after(0, step)
	return p
}

// sleep lets the others run. The test's own goroutine is no process, and never waits.
func (c *clock) sleep(ctx context.Context, d time.Duration) {
	if p, ok := ctx.Value(processKey{}).(*process); ok && !p.dead {
		p.pause(d)
	}
}

// call stands before every request. After an error the request has no effect.
func (c *clock) call(ctx context.Context, kind string) error {
	c.calls[kind]++
	p, ok := ctx.Value(processKey{}).(*process)
	if !ok {
		return ctx.Err()
	}
	latency := 20 * time.Millisecond
	if c.chance(c.faults.stall) {
		latency = 8 * time.Minute
	}
	c.sleep(ctx, c.upTo(latency))
	if p.dead = p.dead || c.chance(c.faults.crash); p.dead {
		return errDead
	}
	if c.chance(c.faults.throttle) {
		return errThrottled
	}
	return ctx.Err()
}

// reply stands after every request that had an effect.
func (c *clock) reply() error {
	if c.chance(c.faults.noReply) {
		return errNoReply
	}
	return nil
}
