package aws

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/smithy-go"
)

// Open finds a stack by its CloudFormation name, in the caller's Region, or by its ARN.
func Open(ctx context.Context, name string) (*Stack, error) {
	s, err := open(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("stack %s: %w", name, err)
	}
	return s, nil
}

func open(ctx context.Context, name string) (*Stack, error) {
	var options []func(*config.LoadOptions) error
	if id, err := arn.Parse(name); err == nil {
		options = append(options, config.WithRegion(id.Region))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("no Region is set: set AWS_REGION or AWS_PROFILE, or give the stack's ARN")
	}
	out, err := cloudformation.NewFromConfig(cfg).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	refusal, refused := errors.AsType[smithy.APIError](err)
	switch {
	case refused && strings.Contains(refusal.ErrorMessage(), "does not exist"), err == nil && len(out.Stacks) == 0:
		return nil, fmt.Errorf("there is no stack of that name in %s: check the Region and the account, or run `sam deploy` first", cfg.Region)
	case refused:
		return nil, fmt.Errorf("reading its outputs: %s: %s", refusal.ErrorCode(), refusal.ErrorMessage())
	case err != nil:
		return nil, fmt.Errorf("reading its outputs: %w", err)
	}
	outputs := map[string]string{}
	for _, output := range out.Stacks[0].Outputs {
		outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
	}
	settings, err := read(func(_, output string) string { return outputs[output] })
	if err != nil {
		return nil, err
	}
	return connect(cfg, settings), nil
}
