// Package stacktest gives a test an emulated stack: on moto, or on AWS_ENDPOINT_URL if that is set.
package stacktest

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"icetender/internal/testkit/testbed"
	"icetender/localstack/emulator"
	"icetender/localstack/iam"
)

// Operator is the caller that the CLI runs as. It has the rights of infra/iam/operator.json.
const Operator = "operator"

// Stack is a running stack with one data bucket.
type Stack struct {
	*emulator.Stack
	// Bucket is the stack's DataBuckets.
	Bucket string
	log    *log
}

// Backend is the AWS that tests run on.
func Backend(t testing.TB) http.Handler {
	t.Helper()
	endpoint := os.Getenv("AWS_ENDPOINT_URL")
	if endpoint == "" {
		return testbed.Moto(t)
	}
	address, err := url.Parse(endpoint)
	if err != nil {
		t.Fatalf("AWS_ENDPOINT_URL: %v", err)
	}
	return testbed.NewGlueFront(httputil.NewSingleHostReverseProxy(address))
}

// Start fills in Root, Log, Callers, DataBuckets and, if it is nil, Backend. The test fails at its end if
// a call was denied, and then, as after any failure, prints the functions' log.
func Start(t testing.TB, options emulator.Options) *Stack {
	t.Helper()
	s := &Stack{Bucket: "lake-" + strings.ToLower(rand.Text()[:8]), log: &log{}}
	if options.Backend == nil {
		options.Backend = Backend(t)
	}
	parameters := map[string]string{"DataBuckets": s.Bucket}
	maps.Copy(parameters, options.Parameters)
	options.Root, options.Log, options.Parameters = testbed.Root(t), s.log, parameters

	var err error
	if options.Callers, err = iam.LoadDir(filepath.Join(options.Root, "infra", "iam")); err != nil {
		t.Fatal(err)
	}
	if s.Stack, err = emulator.Start(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Close()
		for _, denial := range slices.Compact(s.TakeDenials()) {
			t.Errorf("the template does not allow a call: %s", denial)
		}
		if t.Failed() {
			text := s.Log()
			t.Logf("the end of the functions' log:\n%s", text[max(0, len(text)-12000):])
		}
	})
	if err := s.CreateBucket(t.Context(), s.Bucket); err != nil {
		t.Fatal(err)
	}
	return s
}

// Log is all that the functions have printed.
func (s *Stack) Log() string {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.text.String()
}

// Environ is a child process's whole environment, as a caller and with no profile of the user's.
func (s *Stack) Environ(caller string) []string {
	return slices.DeleteFunc(testbed.Env(s.Env(caller)...), func(v string) bool { return strings.HasPrefix(v, "AWS_PROFILE=") })
}

// Command is the real CLI with --stack, run as a caller.
func (s *Stack) Command(t testing.TB, caller string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testbed.Binary(t), append(args, "--stack", s.Name)...)
	cmd.Env, cmd.Dir = s.Environ(caller), t.TempDir()
	return cmd
}

// CLI runs a command as the Operator, expects exit code 0, and returns its stdout.
func (s *Stack) CLI(t testing.TB, args ...string) []byte {
	t.Helper()
	cmd := s.Command(t, Operator, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("icetender %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return out
}

// Apply publishes a configuration.
func (s *Stack) Apply(t testing.TB, yaml string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "icetender.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	s.CLI(t, "apply", "--config", path)
}

// Secret is the webhook's, as the stack made it.
func (s *Stack) Secret() string { return s.Physical("WebhookSecret.SecretString") }

// Post calls the webhook. With a nil header it sends the secret as a bearer token.
func (s *Stack) Post(t testing.TB, catalog, body string, header http.Header) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.Outputs["WebhookUrl"]+url.PathEscape(catalog), strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	if request.Header = header; header == nil {
		request.Header = http.Header{"Authorization": {"Bearer " + s.Secret()}, "Content-Type": {"application/json"}}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// Quiet fires the scheduled functions given, such as "Tick", and waits until the stack has done all it can.
func (s *Stack) Quiet(t testing.TB, scheduled ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	for _, function := range scheduled {
		if err := s.Fire(ctx, function); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Drain(ctx); err != nil {
		t.Fatal(err)
	}
}

type log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}
