package secret_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"icetender/internal/config/secret"
)

func holding(secrets map[string]string) *secret.Resolver {
	return &secret.Resolver{Fetch: func(_ context.Context, id string) (string, error) { return secrets[id], nil }}
}

func TestReferencesResolve(t *testing.T) {
	t.Setenv("CLIENT", "maintainer")
	t.Setenv("NESTED", "${env:CLIENT}")
	r := holding(map[string]string{"a/b": "hunter22\r\n", "db": `{"password": "p\"w", "port": 5432}`})
	for text, want := range map[string]string{
		"plain $HOME ${other}":                "plain $HOME ${other}",
		"${env:CLIENT}:${secretsmanager:a/b}": "maintainer:hunter22",
		"${env: CLIENT }":                     "maintainer",
		"${env:NESTED}":                       "${env:CLIENT}",
		"${secretsmanager:db#password}":       `p"w`,
		"${secretsmanager:db#port}":           "5432",
	} {
		if got, err := r.Resolve(t.Context(), text); err != nil || got != want {
			t.Errorf("%s gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestFailuresNameTheReferenceAndNoValue(t *testing.T) {
	t.Setenv("EMPTY", "")
	r := holding(map[string]string{"plain": "hunter22", "db": `{"password": "hunter22"}`})
	for text, want := range map[string]string{
		"${env:ICETENDER_NOT_SET}":    "is not set",
		"${env:EMPTY}":                "is empty",
		"${secretsmanager:plain#key}": "not a JSON object",
		"${secretsmanager:db#passwd}": `no key "passwd"`,
	} {
		_, err := r.ResolveAll(t.Context(), map[string]string{"token": text})
		if got := fmt.Sprint(err); !strings.Contains(got, "token refers to "+text) || !strings.Contains(got, want) || strings.Contains(got, "hunter") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestRotationIsNoticedAfterTheCacheExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secrets := map[string]string{"id": "first"}
		r := holding(secrets)
		for _, want := range []string{"first", "first", "second"} {
			if got, _ := r.Resolve(t.Context(), "${secretsmanager:id}"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			secrets["id"] = "second"
			time.Sleep(secret.TTL / 2)
		}
	})
}

func TestValuesAreMaskedAsServersEchoThem(t *testing.T) {
	const value = `client:s3cr3t/+ "x"`
	r := holding(map[string]string{"id": value})
	if _, err := r.Resolve(t.Context(), "${secretsmanager:id}"); err != nil {
		t.Fatal(err)
	}
	_, password, _ := strings.Cut(value, ":")
	for _, echo := range []string{value, password, url.QueryEscape(password), `s3cr3t/+ \"x\"`, base64.StdEncoding.EncodeToString([]byte(value))} {
		err := r.RedactError(fmt.Errorf("bad %s: %w", echo, fs.ErrPermission))
		if err.Error() != "bad [redacted]: permission denied" || !errors.Is(err, fs.ErrPermission) || errors.Unwrap(err) != nil {
			t.Errorf("%s became %v", echo, err)
		}
	}
}

func TestSecretsManagerIsAskedInTheRegionOfAnARN(t *testing.T) {
	const arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:edge"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ SecretID string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		if request.SecretID == arn && strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
			_, _ = fmt.Fprint(w, `{"SecretString": "hunter22"}`)
			return
		}
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprint(w, `{"__type": "ResourceNotFoundException", "message": "no such secret"}`)
	}))
	defer server.Close()
	for key, value := range map[string]string{"ENDPOINT_URL": server.URL, "REGION": "us-east-1", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"} {
		t.Setenv("AWS_"+key, value)
	}
	r := secret.NewResolver()
	if got, err := r.Resolve(t.Context(), "${secretsmanager:"+arn+"}"); got != "hunter22" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := r.Resolve(t.Context(), "${secretsmanager:other}"); fmt.Sprint(err) != "${secretsmanager:other}: ResourceNotFoundException: no such secret" {
		t.Errorf("got %v", err)
	}
}
