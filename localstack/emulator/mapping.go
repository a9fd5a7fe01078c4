package emulator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// sqsSource is the properties of a function's SQS event.
type sqsSource struct {
	Queue     string
	BatchSize int32
	// MaximumBatchingWindowInSeconds is not waited out: a batch has what is on the queue at the time.
	MaximumBatchingWindowInSeconds int
	FunctionResponseTypes          []string
	ScalingConfig                  struct{ MaximumConcurrency int }
}

// perCall is the most messages that one call to SQS receives or deletes.
const perCall = 10

// mapping feeds a function from a queue. Like Lambda's, it calls SQS with the function's role.
type mapping struct {
	sqsSource
	stack    *Stack
	function *function
	queue    string
	client   *sqs.Client
	held     atomic.Bool
	// receiving lets Hold wait out a receive that has begun.
	receiving sync.Mutex
}

func (s *Stack) addMapping(f *function, source sqsSource) error {
	m := &mapping{sqsSource: source, stack: s, function: f, queue: s.logical(source.Queue), client: sqs.NewFromConfig(s.AWS(f.role))}
	visibility, _ := strconv.Atoi(cmp.Or(s.Physical(m.queue+".VisibilityTimeout"), "30"))
	if visibility < f.Timeout {
		return fmt.Errorf("its timeout of %d s is past the visibility timeout of %s, %d s", f.Timeout, m.queue, visibility)
	}
	if window := source.MaximumBatchingWindowInSeconds; source.BatchSize > perCall && window == 0 || window > 0 && strings.HasSuffix(source.Queue, ".fifo") {
		return fmt.Errorf("a batch of over %d messages from %s needs a batching window, and only a standard queue can have one", perCall, m.queue)
	}
	s.mappings = append(s.mappings, m)
	return nil
}

func (m *mapping) source() *queue {
	return m.stack.front.queues.named(m.stack.Physical(m.queue + ".QueueName"))
}

func (m *mapping) poll() {
	s, queue := m.stack, m.source()
	slots := make(chan struct{}, cmp.Or(m.ScalingConfig.MaximumConcurrency, 5))
	for s.ctx.Err() == nil {
		slots <- struct{}{}
		if messages := m.receive(); len(messages) > 0 {
			done := s.track()
			s.spawn(func() {
				defer func() { <-slots; queue.wake(); done() }()
				if err := m.deliver(messages); err != nil && s.ctx.Err() == nil {
					s.logf("%s: a batch from %s failed: %v", m.function.id, m.queue, err)
				}
			})
			continue
		}
		<-slots
		select {
		case <-queue.changed:
		case <-time.After(2 * time.Second): // A message may have become visible again.
		case <-s.ctx.Done():
		}
	}
}

func (m *mapping) receive() (batch []types.Message) {
	m.receiving.Lock()
	defer m.receiving.Unlock()
	for room := cmp.Or(m.BatchSize, perCall); room > 0 && !m.held.Load(); room -= perCall {
		out, err := m.client.ReceiveMessage(m.stack.ctx, &sqs.ReceiveMessageInput{
			QueueUrl: aws.String(m.stack.Physical(m.queue)), MaxNumberOfMessages: min(room, perCall),
			MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
		})
		if err != nil {
			if m.stack.ctx.Err() == nil {
				m.stack.logf("%s: reading %s: %v", m.function.id, m.queue, err)
			}
			break
		}
		if batch = append(batch, out.Messages...); len(out.Messages) < perCall {
			break
		}
	}
	return batch
}

// deliver invokes the function, and deletes the messages that it did not report as failed.
func (m *mapping) deliver(messages []types.Message) error {
	var batch events.SQSEvent
	handled := map[string]*string{}
	for _, message := range messages {
		handled[*message.MessageId] = message.ReceiptHandle
		batch.Records = append(batch.Records, events.SQSMessage{
			MessageId: *message.MessageId, ReceiptHandle: *message.ReceiptHandle, Body: *message.Body, Attributes: message.Attributes,
			EventSource: "aws:sqs", EventSourceARN: m.Queue, AWSRegion: Region,
		})
	}
	answer, err := m.stack.Invoke(m.stack.ctx, m.function.id, batch)
	if err != nil {
		return err
	}
	// Without the response type, Lambda ignores the list and deletes the whole batch.
	if slices.Contains(m.FunctionResponseTypes, "ReportBatchItemFailures") {
		var response events.SQSEventResponse
		if err := json.Unmarshal(answer, &response); err != nil {
			return err
		}
		for _, failure := range response.BatchItemFailures {
			if handled[failure.ItemIdentifier] == nil {
				return fmt.Errorf("the function reported %q, which is not in the batch", failure.ItemIdentifier)
			}
			delete(handled, failure.ItemIdentifier)
		}
	}
	for _, receipt := range handled {
		if _, err := m.client.DeleteMessage(m.stack.ctx, &sqs.DeleteMessageInput{QueueUrl: aws.String(m.stack.Physical(m.queue)), ReceiptHandle: receipt}); err != nil {
			return err
		}
	}
	return nil
}

// Hold stops delivery from a queue until release is called.
func (s *Stack) Hold(queue string) (release func()) {
	m := s.mappings[slices.IndexFunc(s.mappings, func(m *mapping) bool { return m.queue == queue })]
	m.receiving.Lock()
	defer m.receiving.Unlock()
	m.held.Store(true)
	return func() {
		m.held.Store(false)
		m.source().wake()
	}
}

// Depth counts a queue's messages, those in flight too.
func (s *Stack) Depth(ctx context.Context, queue string) (depth int, err error) {
	out, err := sqs.NewFromConfig(s.AWS(Admin)).GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: aws.String(s.Physical(queue)),
		AttributeNames: []types.QueueAttributeName{
			types.QueueAttributeNameApproximateNumberOfMessages, types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
		},
	})
	if err != nil {
		return 0, err
	}
	for _, count := range out.Attributes {
		n, _ := strconv.Atoi(count)
		depth += n
	}
	return depth, nil
}
