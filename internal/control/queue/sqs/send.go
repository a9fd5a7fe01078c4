// Package sqs sends to the stack's FIFO queues, and consumes the batches that Lambda reads from them.
package sqs

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	api "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"icetender/internal/control/queue"
	"icetender/internal/model/units"
)

// These are SQS's limits on a batch, which a single message may fill, and how often a batch is tried.
const (
	batchEntries = 10
	batchBytes   = 1 << 20
	sendTries    = 4
)

// Queues is a queue.Sender.
type Queues struct {
	client      *api.Client
	urls        map[queue.Name]string
	deadLetters string
}

// New takes each queue's URL, and that of the dead-letter queue that they share.
func New(cfg aws.Config, urls map[queue.Name]string, deadLetters string) *Queues {
	return &Queues{client: api.NewFromConfig(cfg), urls: urls, deadLetters: deadLetters}
}

// Send implements queue.Sender. After an error some of the messages may have been sent, but
// never one without those before it in its group.
func (q *Queues) Send(ctx context.Context, queue queue.Name, messages ...queue.Message) error {
	url := q.urls[queue]
	if url == "" {
		return fmt.Errorf("sending to queue %s: its URL is not set", queue)
	}
	for _, m := range messages {
		if len(m.Body) > batchBytes {
			return fmt.Errorf("sending to queue %s: a message of %d bytes is past the limit of %d", queue, len(m.Body), batchBytes)
		}
	}
	for len(messages) > 0 {
		n := fitting(messages)
		if err := q.sendBatch(ctx, url, messages[:n]); err != nil {
			return fmt.Errorf("sending to queue %s: %w", queue, err)
		}
		messages = messages[n:]
	}
	return nil
}

// fitting is how many of the first messages go into one batch. A batch has at most one message of each group, because
// an entry can fail alone, and the next one of its group would then overtake it.
func fitting(messages []queue.Message) int {
	groups, size := map[string]bool{}, 0
	for i, m := range messages {
		if size += len(m.Body); i == batchEntries || size > batchBytes || groups[m.Group] {
			return i
		}
		groups[m.Group] = true
	}
	return len(messages)
}

func (q *Queues) sendBatch(ctx context.Context, url string, messages []queue.Message) error {
	entries := make([]types.SendMessageBatchRequestEntry, len(messages))
	for i, m := range messages {
		entries[i] = types.SendMessageBatchRequestEntry{
			Id: aws.String(strconv.Itoa(i)), MessageBody: &m.Body, MessageGroupId: &m.Group, MessageDeduplicationId: &m.ID,
		}
	}
	for try := 1; ; try++ {
		out, err := q.client.SendMessageBatch(ctx, &api.SendMessageBatchInput{QueueUrl: &url, Entries: entries})
		if err != nil || len(out.Failed) == 0 {
			return err
		}
		// The call succeeds even when its entries fail.
		failed := map[string]bool{}
		for _, f := range out.Failed {
			if f.SenderFault || try == sendTries {
				return fmt.Errorf("SQS did not accept %d of %s: %s: %s", len(out.Failed), units.Count(len(messages), "message"), aws.ToString(f.Code), aws.ToString(f.Message))
			}
			failed[aws.ToString(f.Id)] = true
		}
		var again []types.SendMessageBatchRequestEntry
		for _, entry := range entries {
			if failed[*entry.Id] {
				again = append(again, entry)
			}
		}
		entries = again
		select {
		case <-time.After(25 * time.Millisecond << try):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// SendStandard puts one message on a queue that is not FIFO.
func (q *Queues) SendStandard(ctx context.Context, url, body string) error {
	_, err := q.client.SendMessage(ctx, &api.SendMessageInput{QueueUrl: &url, MessageBody: &body})
	return err
}
