package dynamo_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"icetender/internal/control/store"
	"icetender/internal/control/store/dynamo"
	"icetender/internal/control/store/storetest"
	"icetender/localstack/emulator"
	"icetender/localstack/stacktest"
)

// A fault answers one request in DynamoDB's place. apply passes the request on, and gives the real answer.
type fault func(w http.ResponseWriter, apply func() []byte)

// fixture is the template's table, reached with a function's role through a client that can misbehave.
type fixture struct {
	*dynamo.Store
	stack *stacktest.Stack
	// rival reaches the same table with no faults.
	rival *dynamo.Store

	mu     sync.Mutex
	faults map[string][]fault
	calls  int
}

func newFixture(t *testing.T, backend http.Handler) *fixture {
	f := &fixture{stack: stacktest.Start(t, emulator.Options{Backend: backend, NoFunctions: true}), faults: map[string][]fault{}}
	cfg := f.stack.AWS("ReconcileRole")
	f.rival = dynamo.New(cfg, f.stack.Physical("StateTable"))
	cfg.HTTPClient = f
	cfg.Retryer = func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) }
	f.Store = dynamo.New(cfg, f.stack.Physical("StateTable"))
	return f
}

func (f *fixture) inject(operation string, faults ...fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults[operation] = faults
}

func (f *fixture) Do(r *http.Request) (*http.Response, error) {
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	f.mu.Lock()
	f.calls++
	faults := f.faults[operation]
	f.faults[operation] = faults[min(1, len(faults)):]
	f.mu.Unlock()
	if len(faults) == 0 {
		return http.DefaultClient.Do(r)
	}
	answer := httptest.NewRecorder()
	faults[0](answer, func() []byte {
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			return nil
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return body
	})
	return answer.Result(), nil
}

func answer(status int, body string) fault {
	return func(w http.ResponseWriter, _ func() []byte) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

var serverError = answer(500, `{"__type": "InternalServerError"}`)

// lost applies a request, runs what happens meanwhile, and answers with a server error.
func lost(meanwhile func()) fault {
	return func(w http.ResponseWriter, apply func() []byte) {
		apply()
		meanwhile()
		serverError(w, nil)
	}
}

func (f *fixture) write(t *testing.T, sort, body string) store.Write {
	t.Helper()
	item, err := f.rival.Get(t.Context(), store.Key{Partition: t.Name(), Sort: sort})
	if err != nil {
		t.Fatal(err)
	}
	item.Body = []byte(body)
	return store.Write{Item: item}
}

func (f *fixture) overwrite(t *testing.T, sort string) {
	t.Helper()
	if err := f.rival.Swap(t.Context(), f.write(t, sort, "the rival's")); err != nil {
		t.Error(err)
	}
}

func TestDynamoDB(t *testing.T) {
	backend := stacktest.Backend(t)
	t.Run("Conformance", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store { return newFixture(t, backend) })
	})
	f := newFixture(t, backend)
	t.Run("ARetriedWriteRecognisesItself", f.retriedWrites)
	t.Run("ALostAnswerIsNeverCalledAConflict", f.unknownOutcome)
	t.Run("ContentionIsRetried", f.contention)
	t.Run("ALaggingIndexOnlyNominates", f.laggingIndex)
	t.Run("UnreadKeysAreReadAgain", f.unreadKeys)
	t.Run("TimeIsDynamoDBs", f.clock)
}

func (f *fixture) retriedWrites(t *testing.T) {
	f.inject("PutItem", lost(func() {}))
	if err := f.Swap(t.Context(), f.write(t, "a", "1")); err != nil {
		t.Errorf("a put: %v", err)
	}
	f.inject("TransactWriteItems", lost(func() { f.overwrite(t, "a") }))
	if err := f.Swap(t.Context(), f.write(t, "a", "2"), f.write(t, "b", "2")); err != nil {
		t.Errorf("a transaction, one of whose items has changed again: %v", err)
	}
	writes := []store.Write{f.write(t, "a", "3"), f.write(t, "b", "3")}
	f.overwrite(t, "a")
	f.inject("TransactWriteItems", serverError)
	if err := f.Swap(t.Context(), writes...); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a transaction that never applied: got %v, want a conflict", err)
	}
}

func (f *fixture) unknownOutcome(t *testing.T) {
	f.inject("PutItem", lost(func() { f.overwrite(t, "a") }))
	if err := f.Swap(t.Context(), f.write(t, "a", "1")); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("an applied put, since overwritten: got %v", err)
	}
	f.inject("DeleteItem", lost(func() {}))
	if err := f.Swap(t.Context(), store.Write{Item: f.write(t, "a", "").Item, Delete: true}); errors.Is(err, store.ErrConflict) {
		t.Errorf("an applied delete: got %v", err)
	}
	stale := f.write(t, "b", "1")
	f.overwrite(t, "b")
	f.inject("PutItem", answer(400, `{"__type": "ThrottlingException"}`))
	if err := f.Swap(t.Context(), stale); !errors.Is(err, store.ErrConflict) {
		t.Errorf("throttling leaves no doubt: got %v, want a conflict", err)
	}
}

func (f *fixture) contention(t *testing.T) {
	busy := answer(400, `{"__type": "TransactionConflictException"}`)
	f.inject("PutItem", busy, busy)
	if err := f.Swap(t.Context(), f.write(t, "a", "1")); err != nil {
		t.Errorf("a put that met a transaction: %v", err)
	}
	f.inject("TransactWriteItems", answer(400, `{"__type": "TransactionCanceledException", "CancellationReasons": [{"Code": "None"}, {"Code": "TransactionConflict"}]}`))
	if err := f.Swap(t.Context(), f.write(t, "a", "2"), f.write(t, "b", "2")); err != nil {
		t.Errorf("a transaction that met another: %v", err)
	}
	if item, err := f.Get(t.Context(), f.write(t, "b", "").Key); err != nil || string(item.Body) != "2" {
		t.Errorf("read %q, %v", item.Body, err)
	}
}

func (f *fixture) indexed(t *testing.T, sorts ...string) {
	for _, sort := range sorts {
		w := f.write(t, sort, sort)
		w.Index, w.Rank = t.Name(), sort
		if err := f.rival.Swap(t.Context(), w); err != nil {
			t.Fatal(err)
		}
	}
}

func (f *fixture) laggingIndex(t *testing.T) {
	f.indexed(t, "a", "b", "c", "d")
	f.inject("BatchGetItem", func(w http.ResponseWriter, apply func() []byte) {
		left, gone := f.write(t, "a", ""), f.write(t, "b", "")
		left.Index, gone.Delete = "", true
		if err := f.rival.Swap(t.Context(), left, gone); err != nil {
			t.Error(err)
		}
		_, _ = w.Write(apply())
	})
	items, err := f.Lookup(t.Context(), store.Range{In: t.Name(), Limit: 2})
	if err != nil || len(items) != 2 || items[0].Sort != "c" || items[1].Sort != "d" {
		t.Errorf("got %v, %v; want a full page of c and d", items, err)
	}
}

func (f *fixture) unreadKeys(t *testing.T) {
	f.indexed(t, "a")
	f.inject("BatchGetItem", answer(200, `{"UnprocessedKeys": {"`+f.stack.Physical("StateTable")+`": {"Keys": [{"pk": {"S": "`+t.Name()+`"}, "sk": {"S": "#a"}}]}}}`))
	items, err := f.Lookup(t.Context(), store.Range{In: t.Name()})
	if err != nil || len(items) != 1 || !bytes.Equal(items[0].Body, []byte("a")) {
		t.Errorf("got %v, %v", items, err)
	}
}

func (f *fixture) clock(t *testing.T) {
	var offset time.Duration
	for _, by := range []time.Duration{time.Hour, -2 * time.Hour} {
		f.stack.Advance(by)
		offset += by
		before := time.Now()
		if _, err := f.Get(t.Context(), store.Key{Partition: "p"}); err != nil {
			t.Fatal(err)
		}
		calls := f.calls
		warm, err := f.Now(t.Context())
		if err != nil || f.calls != calls {
			t.Errorf("Now after another call made %d requests, error %v", f.calls-calls, err)
		}
		cold, err := dynamo.New(f.stack.AWS("TickRole"), f.stack.Physical("StateTable")).Now(t.Context())
		for _, now := range []time.Time{warm, cold} {
			if err != nil || now.Before(before.Add(offset-time.Second)) || now.After(time.Now().Add(offset)) {
				t.Errorf("with DynamoDB %v away, Now is %v away, error %v", offset, time.Until(now), err)
			}
		}
	}
}
