package state

import (
	"context"
	"errors"
	"sync"
	"time"

	"icetender/internal/model/policy"
)

// Applied is the configuration in force. Before the first is published it is empty, at version 0.
func (s *State) Applied(ctx context.Context) (Published, error) {
	published, err := s.Config(ctx)
	if errors.Is(err, ErrNoConfig) {
		return Published{Config: &policy.Config{}}, nil
	}
	return published, err
}

// ConfigCache spares a process from reading the configuration for every commit event.
type ConfigCache struct {
	state *State
	ttl   time.Duration

	mu        sync.Mutex
	published Published
	readAt    time.Time
}

// NewConfigCache keeps what it has read for ttl.
func NewConfigCache(state *State, ttl time.Duration) *ConfigCache {
	return &ConfigCache{state: state, ttl: ttl}
}

// Applied reads the configuration in force, whatever is cached.
func (c *ConfigCache) Applied(ctx context.Context) (Published, error) {
	published, err := c.state.Applied(ctx)
	if err != nil {
		return published, err
	}
	now, err := c.state.Now(ctx)
	if err == nil {
		c.remember(published, now)
	}
	return published, err
}

// Config is the configuration in force, as read within the cache's time to live.
func (c *ConfigCache) Config(ctx context.Context) (*policy.Config, error) {
	return c.Within(ctx, c.ttl)
}

// Within is the configuration in force, as read no longer ago than age.
func (c *ConfigCache) Within(ctx context.Context, age time.Duration) (*policy.Config, error) {
	c.mu.Lock()
	published, readAt := c.published, c.readAt
	c.mu.Unlock()
	if published.Version > 0 {
		if now, err := c.state.Now(ctx); err != nil || now.Sub(readAt).Abs() < age {
			return published.Config, err
		}
	}
	published, err := c.Applied(ctx)
	return published.Config, err
}

// Publish is State.Publish, with effect in this process at once.
func (c *ConfigCache) Publish(ctx context.Context, p Published) error {
	err := c.state.Publish(ctx, p)
	if err == nil {
		c.remember(p, p.AppliedAt)
	}
	return err
}

func (c *ConfigCache) remember(published Published, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.published, c.readAt = published, now
}
