// Package emulator runs template.yaml on one machine. It creates the stack's resources on moto or
// LocalStack, runs host builds of the functions through the Lambda runtime API, wires them as the
// template says, and refuses any AWS call that the caller's role in the template does not allow.
package emulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"icetender/localstack/cfn"
	"icetender/localstack/iam"
)

// Region is the stack's.
const Region = "us-east-1"

// Admin is a caller whose calls are not checked, like any other that is not one of the stack's roles.
const Admin = "test"

// Options say what to start.
type Options struct {
	// Root is the checkout, with template.yaml in it.
	Root string
	// Backend serves every AWS service but those in Services, which are keyed by signing name.
	Backend  http.Handler
	Services map[string]http.Handler
	// Name is the stack's: "icetender" if empty.
	Name       string
	Parameters map[string]string
	// Callers are checked like roles. A caller's name is its access key.
	Callers map[string]iam.Policy
	// Listen and ListenWebhook are addresses to serve on: a free loopback port if empty.
	Listen, ListenWebhook string
	// Schedules fires the template's schedules on time. Tests leave it off, and call Fire.
	Schedules bool
	// Lose, if set, picks the events that EventBridge fails to deliver.
	Lose func(event []byte) bool
	// Watch, if set, sees each call that is allowed.
	Watch func(iam.Call)
	// Env is added to the functions' environment.
	Env []string
	// Log receives the functions' output, a line at a time.
	Log io.Writer
	// NoFunctions creates the resources, and builds and runs nothing.
	NoFunctions bool
}

// Stack is a running stack. Resources are named by their logical ids in the template.
type Stack struct {
	Name, Account string
	// URL is the endpoint of every AWS service.
	URL     string
	Outputs map[string]string

	options   Options
	scope     *cfn.Scope
	front     *front
	webhook   *http.ServeMux
	functions map[string]*function
	mappings  []*mapping
	rules     []rule
	// sources has, by the ARN of a function or a queue, those that may deliver to it.
	sources map[string][]string

	ctx  context.Context
	stop context.CancelFunc
	// closing keeps work from being added to background once Close waits for it.
	closing    sync.RWMutex
	background sync.WaitGroup
	servers    []*http.Server
	// busy counts the deliveries in flight, and begun all there have been.
	busy, begun atomic.Int64
	logging     sync.Mutex
}

// Start creates the stack. Close it when done.
func Start(ctx context.Context, options Options) (_ *Stack, err error) {
	s := &Stack{
		Name: cmp.Or(options.Name, "icetender"), Outputs: map[string]string{},
		options: options, webhook: http.NewServeMux(), functions: map[string]*function{}, sources: map[string][]string{},
	}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.front = newFront(s)
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	template, err := cfn.Load(filepath.Join(options.Root, "template.yaml"))
	if err != nil {
		return nil, err
	}
	if s.URL, err = s.serve(options.Listen, s.front); err != nil {
		return nil, err
	}
	if err := s.create(ctx, template); err != nil {
		return nil, fmt.Errorf("creating the stack: %w", err)
	}
	if options.NoFunctions {
		return s, nil
	}
	if err := s.build(ctx); err != nil {
		return nil, err
	}
	for _, m := range s.mappings {
		s.background.Go(m.poll)
	}
	for id, f := range s.functions {
		if options.Schedules && f.every > 0 {
			s.background.Go(func() { s.repeat(id, f.every) })
		}
	}
	return s, nil
}

// Close stops the functions and the servers. What is on the backend stays there.
func (s *Stack) Close() {
	s.closing.Lock()
	s.stop()
	s.closing.Unlock()
	s.background.Wait()
	for _, server := range s.servers {
		_ = server.Close()
	}
}

// spawn runs work in the background, unless the stack is closing.
func (s *Stack) spawn(work func()) bool {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.background.Go(work)
	return true
}

// track counts a delivery as in flight until done is called.
func (s *Stack) track() (done func()) {
	s.busy.Add(1)
	s.begun.Add(1)
	return func() { s.busy.Add(-1) }
}

func (s *Stack) serve(address string, handler http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), nil
}

// Physical is what Ref gives for a resource, or GetAtt for "Resource.Attribute".
func (s *Stack) Physical(id string) string {
	value, _ := s.scope.Values[id].(string)
	return value
}

// Env points a process at the stack as a caller: Admin, a role's logical id, or one of Options.Callers.
func (s *Stack) Env(caller string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_REGION=" + Region, "AWS_DEFAULT_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + caller, "AWS_SECRET_ACCESS_KEY=test", "AWS_SESSION_TOKEN=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true",
	}
}

// AWS is Env for this process's own clients.
func (s *Stack) AWS(caller string) aws.Config {
	return aws.Config{Region: Region, BaseEndpoint: &s.URL, Credentials: credentials.NewStaticCredentialsProvider(caller, "test", "")}
}

// Advance moves DynamoDB's clock, and so icetender's, away from this machine's. Idle functions
// start afresh, as they would after a quiet spell.
func (s *Stack) Advance(by time.Duration) {
	s.front.offset.Add(int64(by))
	for _, f := range s.functions {
		f.retireIdle()
	}
}

// StopClock holds DynamoDB's clock still, apart from Advance, until resume is called.
func (s *Stack) StopClock() (resume func()) {
	s.front.stopped.Store(new(time.Now()))
	return func() { s.front.stopped.Store(nil) }
}

// Drain returns once no function is running and the queues that are not held are empty.
func (s *Stack) Drain(ctx context.Context) error {
	for {
		begun, idle := s.begun.Load(), s.busy.Load() == 0
		for _, m := range s.mappings {
			if idle && !m.held.Load() {
				depth, err := s.Depth(ctx, m.queue)
				if err != nil {
					return err
				}
				idle = depth == 0
			}
		}
		if idle && s.begun.Load() == begun {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return errors.Join(errors.New("the stack did not go quiet"), ctx.Err())
		}
	}
}

func (s *Stack) logf(format string, args ...any) {
	if s.options.Log != nil {
		s.logging.Lock()
		defer s.logging.Unlock()
		_, _ = fmt.Fprintf(s.options.Log, format+"\n", args...)
	}
}
