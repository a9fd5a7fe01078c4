package backoff_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"icetender/internal/backoff"
)

func TestDelaysDoubleUpToTheLimitAndVary(t *testing.T) {
	p := backoff.Policy{First: 100 * time.Millisecond, Most: time.Second}
	for try, most := range map[int]time.Duration{1: p.First, 2: 2 * p.First, 4: 8 * p.First, 5: p.Most, 1000: p.Most} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := p.Delay(try)
			if seen[delay] = true; delay < most/2 || delay > most {
				t.Fatalf("try %d waits %s, want %s to %s", try, delay, most/2, most)
			}
		}
		if len(seen) == 1 {
			t.Errorf("try %d always waits as long", try)
		}
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := (backoff.Policy{First: time.Hour, Most: time.Hour}).Wait(ctx, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
