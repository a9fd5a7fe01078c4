// Package queue names the FIFO queues that carry work, and the messages on them.
package queue

import (
	"context"
	"errors"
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
	// ID deduplicates.
	ID   string
	Body string
}

// Sender puts messages on queues.
type Sender interface {
	Send(ctx context.Context, queue Name, messages ...Message) error
}

// ErrMalformed marks a message that no retry will make readable. It belongs in the dead-letter queue.
var ErrMalformed = errors.New("malformed message")
