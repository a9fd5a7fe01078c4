package simulation

import (
	"context"
	"slices"
	"time"

	"icetender/internal/control/queue"
)

const maxReceives = 5

// queues deliver at least once and deduplicate for five minutes, as SQS does. They keep no order,
// which asks more of the control plane than SQS does.
type queues struct {
	*clock
	handlers map[queue.Name]func(context.Context, string) error
	sent     map[string]time.Time
	// stopped queues keep their messages in held.
	stopped  map[queue.Name]bool
	held     map[queue.Name][]string
	inFlight int
	dead     []error
}

func (q *queues) Send(ctx context.Context, queue queue.Name, messages ...queue.Message) error {
	for batch := range slices.Chunk(messages, 10) {
		if err := q.call(ctx, "send"); err != nil {
			return err
		}
		for _, m := range batch {
			if len(m.ID) > 128 || len(m.Group) > 128 {
				panic("SQS refuses ids over 128 characters: " + m.ID + " " + m.Group)
			}
			if id := string(queue) + m.ID; q.now.Sub(q.sent[id]) >= 5*time.Minute {
				q.sent[id] = q.now
				q.accept(queue, m.Body)
			}
		}
		if err := q.reply(); err != nil {
			return err
		}
	}
	return nil
}

func (q *queues) accept(queue queue.Name, body string) {
	switch {
	case q.stopped[queue]:
		q.held[queue] = append(q.held[queue], body)
	case q.chance(q.faults.lose):
	case q.chance(q.faults.double):
		q.deliver(queue, body, 1)
		fallthrough
	default:
		q.deliver(queue, body, 1)
	}
}

func (q *queues) deliver(queue queue.Name, body string, receive int) {
	wait := 50 * time.Millisecond
	if receive > 1 || q.chance(q.faults.delay) {
		wait = []time.Duration{10 * time.Second, 2 * time.Minute, 20 * time.Minute}[q.rng.IntN(3)]
	}
	q.inFlight++
	q.after(q.upTo(wait), func() {
		q.calls["invoke"]++
		q.spawn(func(ctx context.Context) error { return q.handlers[queue](ctx, body) }, func(err error) {
			if q.inFlight--; err != nil && receive < maxReceives {
				q.deliver(queue, body, receive+1)
			} else if err != nil {
				q.dead = append(q.dead, err)
			}
		})
	})
}

// open delivers what a stopped queue has kept, and whatever comes later.
func (q *queues) open(queue queue.Name) {
	q.stopped[queue] = false
	for _, body := range q.held[queue] {
		q.accept(queue, body)
	}
	q.held[queue] = nil
}
