package event

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"

	"github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// authenticate accepts a Standard Webhooks signature by any live secret, or that secret as a bearer token.
func authenticate(secrets []string, request Request) error {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	bearer := strings.EqualFold(scheme, "Bearer")
	if !bearer && request.Header.Get(standardwebhooks.HeaderWebhookSignature) == "" {
		return errors.New("sign the request as Standard Webhooks specifies, or send the secret as a bearer token")
	}
	refusal := errors.New("neither a signature nor a bearer token matches the secret")
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); secret == "" {
			continue
		}
		if bearer && equal(strings.TrimSpace(token), secret) {
			return nil
		}
		for _, key := range signingKeys(secret) {
			switch err := key.Verify(request.Body, request.Header); {
			case err == nil:
				return nil
			case errors.Is(err, standardwebhooks.ErrMessageTooOld), errors.Is(err, standardwebhooks.ErrMessageTooNew):
				refusal = errors.New("webhook-timestamp is more than five minutes from now")
			}
		}
	}
	return refusal
}

// signingKeys are the keys that a secret can stand for. Senders' libraries decode it as base64, with or
// without the whsec_ prefix; a secret without the prefix may also be used as it is written.
func signingKeys(secret string) (keys []*standardwebhooks.Webhook) {
	if key, err := standardwebhooks.NewWebhook(secret); err == nil {
		keys = append(keys, key)
	}
	if key, err := standardwebhooks.NewWebhookRaw([]byte(secret)); err == nil && !strings.HasPrefix(secret, "whsec_") {
		keys = append(keys, key)
	}
	return keys
}

// equal compares digests, so that its running time reveals nothing about the secret, not even its length.
func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
