package sqs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	api "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"icetender/internal/control/queue"
)

const (
	// firstRetry doubles with each receive, up to lastRetry. Without these delays, a failed message would block its
	// table for the queue's whole visibility timeout.
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute
	// reserve is kept back from the invocation's deadline, to report what was and was not done.
	reserve = 3 * time.Second
)

// Consumer is the Lambda handler of a function that reads the queues.
type Consumer struct {
	Queues *Queues
	Handle func(ctx context.Context, body string) error
	Log    *slog.Logger
}

// Consume handles a batch in order. After a failure it leaves the rest of that message's group
// alone and reports them all, so that the group is delivered again in order. Other groups go on.
func (c Consumer) Consume(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	work := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		work, cancel = context.WithDeadline(ctx, deadline.Add(-reserve))
		defer cancel()
	}
	response := events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{}}
	blocked := map[string]bool{}
	for _, m := range batch.Records {
		group := m.Attributes["MessageGroupId"]
		if !blocked[group] && work.Err() == nil {
			err := c.Handle(work, m.Body)
			if errors.Is(err, queue.ErrMalformed) {
				err = c.deadLetter(ctx, m, err)
			}
			if err == nil {
				continue
			}
			c.Log.ErrorContext(ctx, "message failed", "messageId", m.MessageId, "receives", m.Attributes["ApproximateReceiveCount"], "error", err)
		}
		blocked[group] = true
		response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.MessageId})
		if err := c.retrySoon(ctx, m); err != nil {
			c.Log.WarnContext(ctx, "the message could not be made visible sooner, so its retry waits for the queue's visibility timeout", "messageId", m.MessageId, "error", err)
		}
	}
	return response, nil
}

// deadLetter moves a malformed message to the dead-letter queue at once. Retrying it would delay its group, and use up
// the receive counts of the valid messages behind it.
func (c Consumer) deadLetter(ctx context.Context, m events.SQSMessage, cause error) error {
	attribute := func(s string) types.MessageAttributeValue {
		return types.MessageAttributeValue{DataType: aws.String("String"), StringValue: aws.String(fmt.Sprintf("%.500q", s))}
	}
	_, err := c.Queues.client.SendMessage(ctx, &api.SendMessageInput{
		QueueUrl: &c.Queues.deadLetters, MessageBody: &m.Body,
		MessageGroupId: aws.String(m.Attributes["MessageGroupId"]), MessageDeduplicationId: &m.MessageId,
		MessageAttributes: map[string]types.MessageAttributeValue{"Source": attribute(m.EventSourceARN), "Error": attribute(cause.Error())},
	})
	if err != nil {
		return fmt.Errorf("%w; dead-lettering it: %w", cause, err)
	}
	c.Log.ErrorContext(ctx, "message dead-lettered", "messageId", m.MessageId, "error", cause)
	return nil
}

func (c Consumer) retrySoon(ctx context.Context, m events.SQSMessage) error {
	receives, _ := strconv.Atoi(m.Attributes["ApproximateReceiveCount"])
	delay := min(firstRetry<<min(max(receives-1, 0), 10), lastRetry)
	name := m.EventSourceARN[strings.LastIndexByte(m.EventSourceARN, ':')+1:]
	for _, url := range c.Queues.urls {
		if strings.HasSuffix(url, "/"+name) {
			_, err := c.Queues.client.ChangeMessageVisibility(ctx, &api.ChangeMessageVisibilityInput{
				QueueUrl: &url, ReceiptHandle: &m.ReceiptHandle, VisibilityTimeout: int32(delay.Seconds()),
			})
			return err
		}
	}
	return fmt.Errorf("%s is not one of the stack's queues", m.EventSourceARN)
}
