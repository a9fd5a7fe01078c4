package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/model/policy"
)

// Apply publishes cfg as the version after base, which is the one that the caller compared it with, or
// the zero value when there is none. Queued tasks keep the snapshot that they were built with.
func (c *Control) Apply(ctx context.Context, cfg *policy.Config, base state.Published) (state.Published, error) {
	now, err := c.State.Now(ctx)
	if err != nil {
		return base, err
	}
	next := state.Published{Version: base.Version + 1, AppliedAt: now, Config: cfg, Scheduled: map[string]time.Time{}, Changed: map[string]time.Time{}}
	for _, p := range cfg.Policies {
		var old policy.Policy
		if base.Config != nil {
			old, _ = base.Config.Policy(p.Name)
		}
		if p.TimeTrigger != "" {
			next.Scheduled[p.Name] = now
			if old.Enabled && old.TimeTrigger == p.TimeTrigger && old.TimeZone == p.TimeZone {
				next.Scheduled[p.Name] = base.Scheduled[p.Name]
			}
		}
		if old.Name != "" && old.Fingerprint() != p.Fingerprint() {
			next.Changed[p.Name] = now
		} else if at, ok := base.Changed[p.Name]; ok {
			next.Changed[p.Name] = at
		}
	}
	if err := c.State.Publish(ctx, next); err != nil {
		return base, err
	}
	c.remember(next, now)
	return next, nil
}

// Applied is the configuration in force. Before the first Apply it is empty, at version 0.
func (c *Control) Applied(ctx context.Context) (state.Published, error) {
	published, err := c.State.Config(ctx)
	if errors.Is(err, state.ErrNoConfig) {
		published, err = state.Published{Config: &policy.Config{}}, nil
	}
	if err != nil {
		return published, err
	}
	now, err := c.State.Now(ctx)
	if err == nil {
		c.remember(published, now)
	}
	return published, err
}

// Config is the configuration in force, as read within ConfigTTL.
func (c *Control) Config(ctx context.Context) (*policy.Config, error) {
	return c.configWithin(ctx, cmp.Or(c.Settings.ConfigTTL, 10*time.Second))
}

func (c *Control) configWithin(ctx context.Context, age time.Duration) (*policy.Config, error) {
	c.cache.Lock()
	published, at := c.cache.published, c.cache.at
	c.cache.Unlock()
	if published.Version > 0 {
		if now, err := c.State.Now(ctx); err != nil || now.Sub(at).Abs() < age {
			return published.Config, err
		}
	}
	published, err := c.Applied(ctx)
	return published.Config, err
}

func (c *Control) remember(published state.Published, now time.Time) {
	c.cache.Lock()
	defer c.cache.Unlock()
	c.cache.published, c.cache.at = published, now
}
