package emulator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"icetender/localstack/cfn"
)

// EventBridge is the caller that delivers a rule's events to a queue.
const EventBridge = "eventbridge"

// asyncTries is Lambda's first try and its two retries.
const asyncTries = 3

type rule struct {
	arn          string
	EventPattern map[string]any
	Targets      []struct{ Arn string }
}

func (s *Stack) createRule(_ context.Context, r resource) (map[string]string, error) {
	if name, named := r.properties["Name"].(string); named {
		r.name = name
	}
	created := rule{arn: s.arn("events", "rule/"+r.name)}
	err := cfn.Decode(r.properties, &created)
	s.rules = append(s.rules, created)
	return map[string]string{"": r.name, "Arn": created.arn}, err
}

// Emit puts a whole EventBridge event on the default bus. Delivery goes on after it returns.
func (s *Stack) Emit(event []byte) {
	var fields map[string]any
	if s.options.NoFunctions || json.Unmarshal(event, &fields) != nil || s.options.Lose != nil && s.options.Lose(event) {
		return
	}
	for _, r := range s.rules {
		if !matches(r.EventPattern, fields) {
			continue
		}
		for _, target := range r.Targets {
			id := s.logical(target.Arn)
			if !slices.Contains(s.sources[target.Arn], r.arn) {
				s.logf("%s has no permission to deliver to %s", r.arn, id)
				continue
			}
			done := s.track()
			s.spawn(func() {
				defer done()
				if f := s.functions[id]; f != nil {
					s.invokeAsync(f, event)
				} else {
					s.enqueue(EventBridge, id, event)
				}
			})
		}
	}
}

// matches knows the patterns that list exact values.
func matches(pattern, value any) bool {
	switch p := pattern.(type) {
	case []any:
		text, ok := value.(string)
		return ok && slices.Contains(p, any(text))
	case map[string]any:
		fields, _ := value.(map[string]any)
		for key, part := range p {
			if !matches(part, fields[key]) {
				return false
			}
		}
		return true
	}
	return false
}

func (s *Stack) invokeAsync(f *function, event []byte) {
	var err error
	for range asyncTries {
		if _, err = s.Invoke(s.ctx, f.id, json.RawMessage(event)); err == nil || s.ctx.Err() != nil {
			return
		}
	}
	s.logf("an event was given up: %v", err)
	if queue := s.logical(f.DeadLetterQueue.TargetArn); queue != "" {
		s.enqueue(f.role, queue, event)
	}
}

func (s *Stack) enqueue(caller, queue string, event []byte) {
	_, err := sqs.NewFromConfig(s.AWS(caller)).SendMessage(s.ctx, &sqs.SendMessageInput{QueueUrl: aws.String(s.Physical(queue)), MessageBody: aws.String(string(event))})
	if err != nil {
		s.logf("sending an event to %s: %v", queue, err)
	}
}

// createQueuePolicy knows the statements that let one source send to one queue.
func (s *Stack) createQueuePolicy(ctx context.Context, r resource) (map[string]string, error) {
	var policy struct {
		Statement []struct {
			Resource  string
			Condition struct{ ArnLike map[string]string }
		}
	}
	if err := cfn.Decode(r.properties["PolicyDocument"], &policy); err != nil {
		return nil, err
	}
	for _, allowed := range policy.Statement {
		s.sources[allowed.Resource] = append(s.sources[allowed.Resource], allowed.Condition.ArnLike["aws:SourceArn"])
	}
	return s.onlyName(ctx, r)
}

func (s *Stack) envelope(region, source, kind string, detail any) []byte {
	event, _ := json.Marshal(map[string]any{
		"version": "0", "id": rand.Text(), "account": s.Account, "region": region, "time": time.Now().UTC().Format(time.RFC3339),
		"source": source, "detail-type": kind, "resources": []string{}, "detail": detail,
	})
	return event
}

// Fire runs a scheduled function now, and waits for it.
func (s *Stack) Fire(ctx context.Context, id string) error {
	if f := s.functions[id]; f == nil || f.every == 0 {
		return fmt.Errorf("the template has no schedule for %s", id)
	}
	_, err := s.Invoke(ctx, id, json.RawMessage(s.envelope(Region, "aws.events", "Scheduled Event", struct{}{})))
	return err
}

func (s *Stack) repeat(id string, every time.Duration) {
	for ticks := time.Tick(every); ; {
		select {
		case <-ticks:
			if err := s.Fire(s.ctx, id); err != nil && s.ctx.Err() == nil {
				s.logf("%v", err)
			}
		case <-s.ctx.Done():
			return
		}
	}
}
