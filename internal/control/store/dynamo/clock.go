package dynamo

import (
	"sync"
	"time"
)

// trusted is how long after an answer the clock is carried forward without asking again.
const trusted = time.Minute

// clock follows DynamoDB's Date headers. Between answers it adds this machine's monotonic time,
// so the machine's date plays no part. It is at most about a second behind, and does not run ahead.
type clock struct {
	mu sync.Mutex
	// remote was DynamoDB's time at the local moment local.
	remote, local time.Time
}

// observe takes the Date of an answer to a request that was in flight from sent to received.
func (c *clock) observe(date, sent, received time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if received.Before(c.local) {
		return
	}
	// The Date header is rounded down to the second and was set while the request was in flight, which gives a lower
	// and an upper bound on the time. One more second allows for servers that cache the header.
	estimate := c.remote.Add(received.Sub(c.local))
	latest := date.Add(2*time.Second + received.Sub(sent))
	if c.local.IsZero() || estimate.Before(date) || estimate.After(latest) {
		estimate = date
	}
	c.remote, c.local = estimate.UTC(), received
}

func (c *clock) read(local time.Time) (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed := max(local.Sub(c.local), 0)
	// The monotonic clock stands still while a laptop sleeps; the wall clock shows that it did.
	slept := local.Round(0).Sub(c.local.Round(0)) > trusted
	return c.remote.Add(elapsed), !c.local.IsZero() && elapsed <= trusted && !slept
}
