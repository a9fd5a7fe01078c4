// Package memory holds FIFO queues in one process. They need not be durable, because the marks in the ledgers bring
// back whatever a restart loses.
package memory

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"icetender/internal/backoff"
	"icetender/internal/control/queue"
)

// A message that fails is tried again, up to maxDeliveries times in all.
const maxDeliveries = 5

var retries = backoff.Policy{First: time.Second, Most: time.Minute}

// deduplication is how long an ID is remembered. It is the same as in SQS, because the scheduler and the supervisor
// rely on it.
const deduplication = 5 * time.Minute

// Queues is a queue.Sender whose messages go to Consume.
type Queues struct {
	log    *slog.Logger
	mu     sync.Mutex
	queues map[queue.Name]*fifo
}

type fifo struct {
	// groups holds each group's messages, oldest first. The first may be with a consumer.
	groups map[string][]queue.Message
	// ready are the groups that have messages and no consumer.
	ready []string
	// changed is signalled when ready grows.
	changed *sync.Cond
	// sent is when each recent ID was accepted. swept is when the old ones were last dropped.
	sent  map[string]time.Time
	swept time.Time
}

// New makes empty queues. Messages that are given up go to the log.
func New(log *slog.Logger) *Queues {
	return &Queues{log: log, queues: map[queue.Name]*fifo{}}
}

// fifo returns the named queue, and creates it if need be. The caller must hold mu.
func (qs *Queues) fifo(name queue.Name) *fifo {
	if qs.queues[name] == nil {
		qs.queues[name] = &fifo{groups: map[string][]queue.Message{}, changed: sync.NewCond(&qs.mu), sent: map[string]time.Time{}}
	}
	return qs.queues[name]
}

// Send adds messages, leaving out any whose ID the queue has had in the last five minutes.
func (qs *Queues) Send(_ context.Context, name queue.Name, messages ...queue.Message) error {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.fifo(name)
	if time.Since(q.swept) > deduplication {
		maps.DeleteFunc(q.sent, func(_ string, at time.Time) bool { return time.Since(at) > deduplication })
		q.swept = time.Now()
	}
	for _, message := range messages {
		if time.Since(q.sent[message.ID]) <= deduplication {
			continue
		}
		held := q.groups[message.Group]
		q.groups[message.Group], q.sent[message.ID] = append(held, message), time.Now()
		if len(held) == 0 {
			q.ready = append(q.ready, message.Group)
			q.changed.Signal()
		}
	}
	return nil
}

// Consume hands one queue's messages to handle, one at a time, until ctx ends. Several consumers
// may share a queue: a group is with one of them at a time, so its order is kept.
func (qs *Queues) Consume(ctx context.Context, name queue.Name, handle func(ctx context.Context, body string) error) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.fifo(name)
	defer context.AfterFunc(ctx, func() {
		qs.mu.Lock()
		defer qs.mu.Unlock()
		q.changed.Broadcast()
	})()
	for ctx.Err() == nil {
		if len(q.ready) == 0 {
			q.changed.Wait()
			continue
		}
		group := q.ready[0]
		q.ready = q.ready[1:]
		message := q.groups[group][0]
		qs.mu.Unlock()
		qs.deliver(ctx, name, message, handle)
		qs.mu.Lock()
		if q.groups[group] = q.groups[group][1:]; len(q.groups[group]) == 0 {
			delete(q.groups, group)
		} else {
			q.ready = append(q.ready, group)
			q.changed.Signal()
		}
	}
}

func (qs *Queues) deliver(ctx context.Context, name queue.Name, message queue.Message, handle func(context.Context, string) error) {
	for delivery := 1; ; delivery++ {
		err := handle(ctx, message.Body)
		if err == nil || ctx.Err() != nil {
			return
		}
		if delivery == maxDeliveries || errors.Is(err, queue.ErrMalformed) {
			qs.log.ErrorContext(ctx, "dead letter: a message could not be handled, and was dropped", "queue", name, "error", err, "body", message.Body)
			return
		}
		qs.log.WarnContext(ctx, "message failed and will be tried again", "queue", name, "id", message.ID, "error", err)
		if retries.Wait(ctx, delivery) != nil {
			return
		}
	}
}
