// Package aws connects to a deployed stack: its store, its queues and its settings.
package aws

import (
	"context"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"icetender/internal/control/queue/sqs"
	"icetender/internal/control/store/dynamo"
)

// Stack is a deployed stack, reached with this process's AWS credentials.
type Stack struct {
	Settings
	AWS    aws.Config
	Store  *dynamo.Store
	Sender *sqs.Queues
}

// FromEnv connects a Lambda function, or a Spark job given Settings.JobEnv, to its own stack.
func FromEnv(ctx context.Context) (*Stack, error) {
	settings, err := read(func(variable, _ string) string { return os.Getenv(variable) })
	if err != nil {
		return nil, fmt.Errorf("reading the stack from the environment: %w", err)
	}
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	return connect(cfg, settings), nil
}

func connect(cfg aws.Config, s Settings) *Stack {
	return &Stack{Settings: s, AWS: cfg, Store: dynamo.New(cfg, s.Table), Sender: sqs.New(cfg, s.Queues, s.DeadLetters)}
}
