package emulator

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"icetender/localstack/cfn"
)

// environmentLimit is Lambda's, for a function's names and values together.
const environmentLimit = 4096

// function is a Lambda function: its properties, and its idle instances.
type function struct {
	CodeURI, Role       string
	MemorySize, Timeout int
	Environment         struct{ Variables map[string]any }
	DeadLetterQueue     struct{ TargetArn string }
	Events              map[string]struct {
		Type       string
		Properties struct {
			sqsSource
			Schedule string
		}
	}

	id, name, role string
	env            []string
	every          time.Duration
	invocations    atomic.Int64

	mu   sync.Mutex
	idle []*instance
}

func (s *Stack) createFunction(_ context.Context, r resource) (map[string]string, error) {
	f := &function{id: r.id, name: r.name}
	if err := cfn.Decode(r.properties, f); err != nil {
		return nil, err
	}
	f.role = s.logical(f.Role)
	if f.role == "" {
		return nil, fmt.Errorf("its role %q is not in the template", f.Role)
	}
	size := 0
	for key, value := range f.Environment.Variables {
		variable := fmt.Sprintf("%s=%v", key, value)
		f.env, size = append(f.env, variable), size+len(variable)
	}
	if size > environmentLimit {
		return nil, fmt.Errorf("its environment of %d bytes is past Lambda's limit of %d", size, environmentLimit)
	}
	f.env = slices.Concat(f.env, s.Env(f.role), s.options.Env, []string{
		"AWS_LAMBDA_FUNCTION_NAME=" + f.name, fmt.Sprint("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=", f.MemorySize), "TMPDIR=" + os.TempDir(),
	})
	for _, event := range f.Events {
		var err error
		switch event.Type {
		case "SQS":
			err = s.addMapping(f, event.Properties.sqsSource)
		case "Schedule":
			var minutes time.Duration
			_, err = fmt.Sscanf(event.Properties.Schedule, "rate(%d minute", &minutes)
			f.every = minutes * time.Minute
		default:
			err = fmt.Errorf("the emulator does not know events of type %s", event.Type)
		}
		if err != nil {
			return nil, err
		}
	}
	s.functions[r.id] = f
	return map[string]string{"": r.name, "Arn": s.arn("lambda", "function:"+r.name)}, nil
}

func (s *Stack) createPermission(ctx context.Context, r resource) (map[string]string, error) {
	arn := fmt.Sprint(r.properties["FunctionName"])
	s.sources[arn] = append(s.sources[arn], fmt.Sprint(r.properties["SourceArn"]))
	return s.onlyName(ctx, r)
}

// binaries is where the host builds go. They stay, so that Go links only those that have changed.
func (s *Stack) binaries() string { return filepath.Join(s.options.Root, "bin", "functions") }

// built holds the checkouts whose functions this process has built.
var built sync.Map

func (s *Stack) build(ctx context.Context) error {
	if _, done := built.Load(s.options.Root); done {
		return nil
	}
	cmd := exec.CommandContext(ctx, "make", "--silent", "--directory", filepath.Join(s.options.Root, "functions"), "host")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the functions: %w\n%s", err, out)
	}
	built.Store(s.options.Root, true)
	return nil
}

// Invoke calls a function and waits for its answer. The event is a json.RawMessage, or is marshalled.
func (s *Stack) Invoke(ctx context.Context, id string, event any) ([]byte, error) {
	f := s.functions[id]
	if f == nil {
		return nil, fmt.Errorf("the stack has no function %s", id)
	}
	payload, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	defer s.track()()
	f.invocations.Add(1)
	in := f.takeIdle()
	if in == nil {
		if in, err = s.launch(f); err != nil {
			return nil, fmt.Errorf("starting %s: %w", id, err)
		}
	}
	answer, err := in.invoke(ctx, payload, time.Duration(f.Timeout)*time.Second)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.idle = append(f.idle, in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return answer, nil
}

// Invocations counts those of all the functions.
func (s *Stack) Invocations() (n int) {
	for _, f := range s.functions {
		n += int(f.invocations.Load())
	}
	return n
}

func (f *function) takeIdle() *instance {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.idle) > 0 {
		in := f.idle[len(f.idle)-1]
		if f.idle = f.idle[:len(f.idle)-1]; in.alive.Err() == nil {
			return in
		}
	}
	return nil
}

func (f *function) retireIdle() {
	for in := f.takeIdle(); in != nil; in = f.takeIdle() {
		in.kill()
	}
}
