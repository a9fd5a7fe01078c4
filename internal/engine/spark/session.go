package spark

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"icetender/internal/config/secret"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

const (
	// An interrupt misses a Spark job that has not started yet, so it is repeated.
	interruptInterval = time.Second
	maxErrorLength    = 600
)

var errDriverGone = errors.New("the Spark driver has stopped")

type request struct {
	ID int `json:"id"`
	draft.Procedure
	// Path is the table's namespace levels and its name.
	Path    []string    `json:"path"`
	Catalog javaCatalog `json:"catalog"`
	// Stage is set in place of all that, if the name is run_tasks.
	Stage *Stage `json:"stage,omitempty"`
}

type reply struct {
	ID           int      `json:"id"`
	ManifestList string   `json:"manifestList"`
	Rows         int64    `json:"rows"`
	Width        int      `json:"width"`
	Reports      [][]byte `json:"reports"`
	Error        string   `json:"error"`
	Trace        string   `json:"trace"`
}

// Session is a Driver over the driver's pipe. It is safe for concurrent use.
type Session struct {
	secrets *secret.Resolver
	// awaited maps a request's id to the channel for its reply.
	awaited sync.Map
	gone    chan struct{}

	mu       sync.Mutex
	requests *json.Encoder
	lastID   int
}

// NewSession talks to a driver, and calls gone when that has stopped.
func NewSession(requests io.Writer, replies io.Reader, secrets *secret.Resolver, gone func(error)) *Session {
	s := &Session{secrets: secrets, requests: json.NewEncoder(requests), gone: make(chan struct{})}
	go func() {
		for decoder := json.NewDecoder(replies); ; {
			var r reply
			if decoder.Decode(&r) != nil {
				gone(errDriverGone)
				close(s.gone)
				return
			}
			if waiter, ok := s.awaited.LoadAndDelete(r.ID); ok {
				waiter.(chan reply) <- r
			}
		}
	}()
	return s
}

// Rewrite implements draft.Driver.
func (s *Session) Rewrite(ctx context.Context, access policy.Access, procedure draft.Procedure) (string, error) {
	r, err := s.call(ctx, access, procedure)
	return r.ManifestList, err
}

// Count implements draft.Driver.
func (s *Session) Count(ctx context.Context, access policy.Access, table name.Table, metadata string) (int64, error) {
	r, err := s.call(ctx, access, draft.Procedure{Name: "count_rows", Table: table, Draft: metadata})
	return r.Rows, err
}

// Width implements Driver.
func (s *Session) Width(ctx context.Context) (int, error) {
	r, err := s.ask(ctx, request{Procedure: draft.Procedure{Name: "width"}}, "starting Spark failed")
	return r.Width, err
}

// Run implements Driver.
func (s *Session) Run(ctx context.Context, stage Stage) ([][]byte, error) {
	r, err := s.ask(ctx, request{Procedure: draft.Procedure{Name: "run_tasks"}, Stage: &stage}, "Spark failed to "+stage.Title)
	return r.Reports, err
}

// call sends a procedure, with what Iceberg's Java library needs to open the table.
func (s *Session) call(ctx context.Context, access policy.Access, procedure draft.Procedure) (reply, error) {
	properties, err := catalog.Properties(ctx, access, s.secrets)
	if err != nil {
		return reply{}, err
	}
	java, err := translate(access.Catalog, properties, s.secrets)
	if err != nil {
		return reply{}, err
	}
	return s.ask(ctx, request{Procedure: procedure, Path: procedure.Table.Parts()[1:], Catalog: java}, "the procedure "+procedure.Name+" failed on Spark")
}

// ask interrupts all of Spark's work when ctx ends, and still waits for the reply: Spark must have stopped writing
// before the caller removes its files. An error of Spark's starts with the words in failed.
func (s *Session) ask(ctx context.Context, question request, failed string) (reply, error) {
	answer := make(chan reply, 1)
	s.mu.Lock()
	s.lastID++
	s.awaited.Store(s.lastID, answer)
	question.ID = s.lastID
	err := s.requests.Encode(question)
	s.mu.Unlock()
	if err != nil {
		return reply{}, fmt.Errorf("%w: %w", errDriverGone, err)
	}

	var again <-chan time.Time
	for done := ctx.Done(); ; done, again = nil, time.After(interruptInterval) {
		select {
		case r := <-answer:
			return r, s.failure(ctx, failed, r)
		case <-s.gone:
			return reply{}, errDriverGone
		case <-done:
		case <-again:
		}
		s.mu.Lock()
		_ = s.requests.Encode(map[string]bool{"interrupt": true}) // if the driver has died, s.gone says so
		s.mu.Unlock()
	}
}

func (s *Session) failure(ctx context.Context, failed string, r reply) error {
	if r.Error == "" {
		return nil
	}
	if ctx.Err() == nil {
		slog.WarnContext(ctx, failed, "trace", s.secrets.Redact(r.Trace))
	}
	line, _, _ := strings.Cut(s.secrets.Redact(r.Error), "\n")
	return cmp.Or(context.Cause(ctx), fmt.Errorf("%s: %.*s", failed, maxErrorLength, line))
}
