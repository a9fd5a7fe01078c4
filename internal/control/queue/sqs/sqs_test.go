package sqs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/go-cmp/cmp"

	"icetender/internal/control/queue"
	"icetender/internal/control/queue/sqs"
)

// service answers the real SDK client, and can fail single entries as no emulator does.
type service struct {
	// fails counts down how often a body is still to fail.
	fails       map[string]int
	senderFault bool
	calls       []string
}

func (s *service) Do(r *http.Request) (*http.Response, error) {
	var request struct {
		QueueURL, MessageBody, ReceiptHandle string
		VisibilityTimeout                    int
		Entries                              []struct{ ID, MessageBody string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	call, status := path.Base(request.QueueURL)+":", http.StatusOK
	var failed []map[string]any
	for _, entry := range request.Entries {
		call += fmt.Sprintf(" %.2s", entry.MessageBody)
		if s.fails[entry.MessageBody] > 0 {
			s.fails[entry.MessageBody]--
			failed = append(failed, map[string]any{"Id": entry.ID, "Code": "NotNow", "SenderFault": s.senderFault})
		}
	}
	if request.ReceiptHandle != "" {
		call += fmt.Sprintf(" %s again in %d s", request.ReceiptHandle, request.VisibilityTimeout)
	}
	if request.MessageBody != "" {
		if call += " " + request.MessageBody; s.fails[request.MessageBody] > 0 {
			status = http.StatusForbidden
		}
	}
	s.calls = append(s.calls, call)
	body, err := json.Marshal(map[string]any{"Failed": failed})
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func (s *service) queues() *sqs.Queues {
	cfg := aws.Config{Region: "us-east-1", Credentials: aws.AnonymousCredentials{}, HTTPClient: s}
	return sqs.New(cfg, map[queue.Name]string{queue.Cron: "https://sqs.invalid/1/cron.fifo"}, "https://sqs.invalid/1/dead.fifo")
}

// messages have their first letter as their group.
func messages(bodies ...string) (all []queue.Message) {
	for _, body := range bodies {
		all = append(all, queue.Message{Group: body[:1], ID: fmt.Sprintf("%.2s", body), Body: body})
	}
	return all
}

func TestSend(t *testing.T) {
	large := strings.Repeat("1", 600<<10)
	for what, c := range map[string]struct {
		service service
		bodies  []string
		calls   []string
		problem string
	}{
		"ten to a batch":          {bodies: strings.Split("abcdefghijkl", ""), calls: []string{"a b c d e f g h i j", "k l"}},
		"a MiB to a batch":        {bodies: []string{"a" + large, "b" + large, "c"}, calls: []string{"a1", "b1 c"}},
		"a message past the most": {bodies: []string{"a", "b" + large + large}, problem: "past the limit"},
		"a failed entry is sent again before its group goes on": {
			service: service{fails: map[string]int{"a1": 2}}, bodies: []string{"a1", "b1", "a2"}, calls: []string{"a1 b1", "a1", "a1", "a2"},
		},
		"an entry that keeps failing": {
			service: service{fails: map[string]int{"a1": 9}}, bodies: []string{"a1", "a2"}, calls: []string{"a1", "a1", "a1", "a1"}, problem: "NotNow",
		},
		"our own fault is not retried": {
			service: service{fails: map[string]int{"a1": 1}, senderFault: true}, bodies: []string{"a1"}, calls: []string{"a1"}, problem: "NotNow",
		},
	} {
		t.Run(what, func(t *testing.T) {
			err := c.service.queues().Send(t.Context(), queue.Cron, messages(c.bodies...)...)
			if (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("got error %v, want %q", err, c.problem)
			}
			for i := range c.calls {
				c.calls[i] = "cron.fifo: " + c.calls[i]
			}
			if diff := cmp.Diff(c.calls, c.service.calls); diff != "" {
				t.Error(diff)
			}
		})
	}
}

type outcome struct{ Handled, Reported, Calls []string }

func consume(ctx context.Context, t *testing.T, s *service, handle func(context.Context, string) error, bodies ...string) (got outcome) {
	var batch events.SQSEvent
	for _, m := range messages(bodies...) {
		batch.Records = append(batch.Records, events.SQSMessage{
			MessageId: m.ID, ReceiptHandle: m.ID, Body: m.Body, EventSourceARN: "arn:aws:sqs:us-east-1:1:cron.fifo",
			Attributes: map[string]string{"MessageGroupId": m.Group, "ApproximateReceiveCount": "3"},
		})
	}
	response, err := sqs.Consumer{Queues: s.queues(), Log: slog.New(slog.DiscardHandler), Handle: func(ctx context.Context, body string) error {
		got.Handled = append(got.Handled, body)
		return handle(ctx, body)
	}}.Consume(ctx, batch)
	if err != nil {
		t.Fatal(err)
	}
	for _, failure := range response.BatchItemFailures {
		got.Reported = append(got.Reported, failure.ItemIdentifier)
	}
	got.Calls = s.calls
	return got
}

func failing(body string, err error) func(context.Context, string) error {
	return func(_ context.Context, got string) error { return map[string]error{body: err}[got] }
}

func TestAFailureHoldsBackTheRestOfItsGroupAlone(t *testing.T) {
	got := consume(t.Context(), t, &service{}, failing("a2", errors.New("throttled")), "a1", "a2", "b1", "a3")
	want := outcome{[]string{"a1", "a2", "b1"}, []string{"a2", "a3"}, []string{"cron.fifo: a2 again in 20 s", "cron.fifo: a3 again in 20 s"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAMalformedMessageIsDeadLetteredNeverDropped(t *testing.T) {
	handle := failing("a1", fmt.Errorf("%w: not JSON", queue.ErrMalformed))
	want := outcome{Handled: []string{"a1", "a2"}, Calls: []string{"dead.fifo: a1"}}
	if diff := cmp.Diff(want, consume(t.Context(), t, &service{}, handle, "a1", "a2")); diff != "" {
		t.Error(diff)
	}
	want = outcome{[]string{"a1"}, []string{"a1"}, []string{"dead.fifo: a1", "cron.fifo: a1 again in 20 s"}}
	if diff := cmp.Diff(want, consume(t.Context(), t, &service{fails: map[string]int{"a1": 1}}, handle, "a1")); diff != "" {
		t.Errorf("when the dead-letter queue refuses it: %s", diff)
	}
}

func TestWhatTheDeadlineCutsOffIsReportedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		got := consume(ctx, t, &service{}, func(ctx context.Context, _ string) error { <-ctx.Done(); return nil }, "a1", "b1")
		want := outcome{[]string{"a1"}, []string{"b1"}, []string{"cron.fifo: b1 again in 20 s"}}
		if diff := cmp.Diff(want, got); diff != "" || ctx.Err() != nil {
			t.Errorf("deadline: %v\n%s", ctx.Err(), diff)
		}
	})
}
