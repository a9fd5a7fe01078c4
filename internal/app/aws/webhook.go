package aws

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"
)

// secretTTL is how soon a rotation takes effect. It also keeps unauthentic requests from costing a call each.
const secretTTL = time.Minute

// WebhookSecrets returns a function that gives the live secrets: the current version and the one before it.
func (s *Stack) WebhookSecrets() func(context.Context) ([]string, error) {
	client := secretsmanager.NewFromConfig(s.AWS)
	var mu sync.Mutex
	var live []string
	var read time.Time
	return func(ctx context.Context) ([]string, error) {
		mu.Lock()
		defer mu.Unlock()
		if s.WebhookSecret == "" || live != nil && time.Since(read) < secretTTL {
			return live, nil
		}
		var fresh []string
		for _, stage := range []string{"AWSCURRENT", "AWSPREVIOUS"} {
			out, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &s.WebhookSecret, VersionStage: &stage})
			if _, none := errors.AsType[*types.ResourceNotFoundException](err); none && fresh != nil {
				break
			} else if err != nil {
				return nil, fmt.Errorf("reading version %s of %s: %w", stage, s.WebhookSecret, err)
			}
			fresh = append(fresh, aws.ToString(out.SecretString))
		}
		live, read = fresh, time.Now()
		return live, nil
	}
}
