package emulator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"icetender/localstack/iam"
)

// front is the endpoint that everything calls. It adds what the backend lacks.
type front struct {
	stack  *Stack
	guard  guard
	queues queues
	// tables makes DynamoDB's calls atomic: moto checks a condition and writes in two steps.
	tables sync.Mutex
	// offset is DynamoDB's clock less this machine's.
	offset atomic.Int64
	// stopped, unless nil, takes the place of this machine's clock.
	stopped atomic.Pointer[time.Time]

	mu        sync.Mutex
	announced []Announcement
}

// Announcement is an entry of PutEvents.
type Announcement struct{ Source, DetailType, Detail string }

func newFront(s *Stack) *front {
	f := &front{stack: s, guard: guard{policies: map[string]iam.Policy{}, allowed: map[string]map[string]int{}}}
	for caller, policy := range s.options.Callers {
		f.guard.define(caller, policy)
	}
	return f
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	call := iam.Identify(r, body, f.stack.Account)
	if denial := f.guard.check(call); denial != "" {
		f.stack.logf("denied: %s", denial)
		refuse(w, call.Service, http.StatusForbidden, "AccessDenied", denial)
		return
	}
	if watch := f.stack.options.Watch; watch != nil {
		watch(call)
	}
	switch call.Service {
	case "cloudformation":
		f.describeStack(w, call)
	case "dynamodb":
		f.tables.Lock()
		answer := f.ask(call, body)
		f.tables.Unlock()
		answer.Header().Set("Date", cmp.Or(f.stopped.Load(), new(time.Now())).Add(time.Duration(f.offset.Load())).UTC().Format(http.TimeFormat))
		relay(w, answer)
	case "sqs":
		f.queues.serve(w, call, f.ask)
	case "glue", "events":
		answer := f.ask(call, body)
		if answer.Code == http.StatusOK {
			f.observe(call)
		}
		relay(w, answer)
	default:
		f.forward(r.Context(), w, call, body)
	}
}

func (f *front) forward(ctx context.Context, w http.ResponseWriter, call iam.Call, body []byte) {
	backend := f.stack.options.Backend
	if own, ok := f.stack.options.Services[call.Service]; ok {
		backend = own
	}
	r := call.Request.Clone(ctx)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.Header.Del("Expect")
	if call.Service != "s3" {
		r.Header.Del("Accept-Encoding")
	}
	backend.ServeHTTP(w, r)
}

// ask sees a call through even if its caller leaves, so that a lock covers all of it.
func (f *front) ask(call iam.Call, body []byte) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	f.forward(context.WithoutCancel(call.Request.Context()), answer, call, body)
	return answer
}

// observe raises Glue's event for an update, and notes what was announced.
func (f *front) observe(call iam.Call) {
	var request struct {
		DatabaseName string
		TableInput   struct{ Name string }
		Entries      []Announcement
	}
	if json.Unmarshal(call.Body, &request) != nil {
		return
	}
	switch call.Operation {
	case "UpdateTable":
		f.stack.Emit(f.stack.envelope(call.Region, "aws.glue", "Glue Data Catalog Table State Change", map[string]any{
			"databaseName": request.DatabaseName, "tableName": request.TableInput.Name, "typeOfChange": "UpdateTable", "changedPartitions": []string{},
		}))
	case "PutEvents":
		f.mu.Lock()
		defer f.mu.Unlock()
		f.announced = append(f.announced, request.Entries...)
	}
}

// Announced is all that has been put on an event bus.
func (s *Stack) Announced() []Announcement {
	s.front.mu.Lock()
	defer s.front.mu.Unlock()
	return slices.Clone(s.front.announced)
}

func (f *front) describeStack(w http.ResponseWriter, call iam.Call) {
	form, _ := url.ParseQuery(string(call.Body))
	if form.Get("Action") != "DescribeStacks" {
		refuse(w, call.Service, http.StatusBadRequest, "InvalidAction", "the emulator answers only DescribeStacks")
		return
	}
	if name := form.Get("StackName"); name != f.stack.Name || call.Region != Region {
		refuse(w, call.Service, http.StatusBadRequest, "ValidationError", "Stack with id "+name+" does not exist")
		return
	}
	type output struct{ OutputKey, OutputValue string }
	var answer struct {
		Name    string   `xml:"DescribeStacksResult>Stacks>member>StackName"`
		Status  string   `xml:"DescribeStacksResult>Stacks>member>StackStatus"`
		Outputs []output `xml:"DescribeStacksResult>Stacks>member>Outputs>member"`
	}
	answer.Name, answer.Status = f.stack.Name, "CREATE_COMPLETE"
	for _, key := range slices.Sorted(maps.Keys(f.stack.Outputs)) {
		answer.Outputs = append(answer.Outputs, output{key, f.stack.Outputs[key]})
	}
	writeXML(w, http.StatusOK, "DescribeStacksResponse", answer)
}

func relay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

func writeXML(w http.ResponseWriter, status int, element string, value any) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).EncodeElement(value, xml.StartElement{Name: xml.Name{Local: element}})
}
