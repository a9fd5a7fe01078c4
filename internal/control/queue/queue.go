// Package queue names the FIFO queues that carry work, and the messages on them.
package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"icetender/internal/control/state"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
)

// Name names one FIFO queue.
type Name string

// The queues. Cron and commit stay apart, so that a nightly flood never delays a commit.
const (
	Expand     Name = "expand"
	Cron       Name = "cron"
	Commit     Name = "commit"
	CronWork   Name = "cron-work"
	CommitWork Name = "commit-work"
)

// Message is one queue entry. Group and ID are at most 128 ASCII characters.
type Message struct {
	Group string
	// ID identifies the message. The queue drops a message whose ID it has seen in the last five minutes.
	ID   string
	Body string
}

// Sender puts messages on queues.
type Sender interface {
	Send(ctx context.Context, queue Name, messages ...Message) error
}

// ErrMalformed means that no retry will make a message readable. It belongs in the dead-letter queue.
var ErrMalformed = errors.New("malformed message")

// NewMessage encodes a value with its format version.
func NewMessage(group, id string, value any) (Message, error) {
	body, err := state.Encode(value)
	return Message{Group: group, ID: id, Body: string(body)}, err
}

// Decode reads a queued message, which valid must accept.
func Decode[T any](body string, valid func(T) bool) (value T, err error) {
	if err := state.Decode([]byte(body), &value); err != nil {
		return value, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if !valid(value) {
		return value, fmt.Errorf("%w: it is not the kind that this queue carries", ErrMalformed)
	}
	return value, nil
}

// Work is the message of a work queue.
type Work struct {
	run.Ticket
	// Table, unless nil, is that of the ticket's run, which saves a search for it.
	Table *name.Table `json:"table,omitempty"`
}

// SendWork asks a worker to take the runs of r's task further. dedupSuffix makes the message's id unique, so that
// the queue does not drop a resend as a duplicate.
func SendWork(ctx context.Context, sender Sender, r run.Run, dedupSuffix string) error {
	to := CronWork
	if r.Task.Trigger == run.OnCommit {
		to = CommitWork
	}
	ticket := r.Ticket()
	m, err := NewMessage("task:"+r.Task.ID, ticket.Run+":"+strconv.Itoa(r.Attempt)+":"+dedupSuffix, Work{ticket, &r.Task.Tables[0]})
	if err != nil {
		return err
	}
	return sender.Send(ctx, to, m)
}

// DecodeWork reads a message that SendWork sent.
func DecodeWork(body string) (Work, error) {
	return Decode(body, func(w Work) bool { _, ok := run.HomeOf(w.Run); return ok })
}

// RunOf is the run that a work message is about. It is not found if it has been purged.
func RunOf(ctx context.Context, st *state.State, body string) (r run.Run, found bool, err error) {
	work, err := DecodeWork(body)
	if err != nil {
		return r, false, err
	}
	if work.Table != nil {
		if l, err := st.Ledger(ctx, *work.Table); err != nil {
			return r, false, err
		} else if l.Open != nil && l.Open.Run.ID == work.Run {
			return l.Open.Run, true, nil
		}
	}
	if r, err = st.Run(ctx, work.Run); errors.Is(err, state.ErrNoRun) {
		return r, false, nil
	}
	return r, err == nil, err
}
