package secret

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/smithy-go"
)

var (
	errUnset = errors.New("that environment variable is not set")
	errEmpty = errors.New("its value is empty")
)

func fromSecretsManager(ctx context.Context, id string) (string, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return "", err
	}
	if parsed, err := arn.Parse(id); err == nil {
		cfg.Region = parsed.Region
	}
	if cfg.Region == "" {
		return "", errors.New("no AWS Region is set: set AWS_REGION, or name the secret by its ARN")
	}
	out, err := secretsmanager.NewFromConfig(cfg).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return "", fmt.Errorf("%s: %s", refusal.ErrorCode(), refusal.ErrorMessage())
	} else if err != nil {
		return "", err
	}
	if out.SecretString == nil {
		return string(out.SecretBinary), nil
	}
	return *out.SecretString, nil
}

// fieldOf reads one key of a secret that is a JSON object, as the console saves them.
func fieldOf(secret, field string) (string, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(secret), &fields) != nil {
		// The decoder's error would quote the secret.
		return "", errors.New("the secret is not a JSON object, so it has no keys")
	}
	raw, ok := fields[field]
	if !ok {
		return "", fmt.Errorf("the secret has no key %q", field)
	}
	text := string(raw)
	_ = json.Unmarshal(raw, &text) // a number stays as it is written
	return text, nil
}
