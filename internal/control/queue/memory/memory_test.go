package memory_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/control/queue/memory"
)

// play sends each body in the group of its first letter, lets three consumers run for a virtual
// hour, and returns the deliveries in the order in which they ended, and the log.
func play(t *testing.T, bodies string, handle func(body string) error) (delivered, logged string) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		queues := memory.New(slog.New(slog.NewTextHandler(&log, nil)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for body := range strings.FieldsSeq(bodies) {
			if err := queues.Send(ctx, queue.Cron, queue.Message{Group: body[:1], ID: body, Body: body}); err != nil {
				t.Fatal(err)
			}
		}
		var consumers sync.WaitGroup
		var mu sync.Mutex
		for _, queue := range []queue.Name{queue.Cron, queue.Cron, queue.Commit} {
			consumers.Go(func() {
				queues.Consume(ctx, queue, func(_ context.Context, body string) error {
					err := handle(body)
					mu.Lock()
					defer mu.Unlock()
					delivered += body + " "
					return err
				})
			})
		}
		consumers.Wait()
		logged = log.String()
	})
	return delivered, logged
}

func TestASlowMessageHoldsBackOnlyItsGroup(t *testing.T) {
	got, _ := play(t, "a1 a2 a2 b1 b2", func(body string) error {
		if body == "a1" {
			time.Sleep(time.Minute)
		}
		return nil
	})
	if want := "b1 b2 a1 a2 "; got != want {
		t.Errorf("delivered %q, want %q", got, want)
	}
}

func TestFailuresAreRetriedInOrderAndThenLogged(t *testing.T) {
	got, log := play(t, "a1 a2 a3", func(body string) error {
		return map[string]error{"a1": errors.New("busy"), "a2": queue.ErrMalformed}[body]
	})
	if want := "a1 a1 a1 a1 a1 a2 a3 "; got != want {
		t.Errorf("delivered %q, want %q", got, want)
	}
	if strings.Count(log, "dead letter") != 2 || !strings.Contains(log, "body=a2") {
		t.Errorf("log:\n%s", log)
	}
}
