package event_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/standard-webhooks/standard-webhooks/libraries/go"

	"icetender/internal/control/event"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

const (
	current  = "whsec_Y3VycmVudC1rZXktZm9yLXRlc3RzLW9ubHk="
	previous = "an older secret, not base64"
	plain    = `{"namespace": ["sales"], "table": "orders"}`
)

type fixture struct {
	secrets []string
	fail    error
	mu      sync.Mutex
	commits []string
}

func (f *fixture) post(catalog, body string, header http.Header) *httptest.ResponseRecorder {
	mux := http.NewServeMux()
	mux.Handle(event.Route, &event.Receiver{
		Secrets: func(context.Context) ([]string, error) { return f.secrets, nil },
		Config: func(context.Context) (*policy.Config, error) {
			return &policy.Config{Catalogs: map[string]policy.Catalog{
				"lake": {Name: "lake", Kind: policy.Glue, Properties: map[string]string{"glue.region": "eu-west-1"}},
			}}, nil
		},
		Commit: func(_ context.Context, table name.Table) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.commits = append(f.commits, table.String())
			return f.fail
		},
	})
	request, response := httptest.NewRequest(http.MethodPost, "/v1/commits/"+catalog, strings.NewReader(body)), httptest.NewRecorder()
	request.Header = header
	mux.ServeHTTP(response, request)
	return response
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func signed(secret, body string, age time.Duration) http.Header {
	key, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		key, _ = standardwebhooks.NewWebhookRaw([]byte(secret))
	}
	at := time.Now().Add(-age)
	signature, _ := key.Sign("m1", at, []byte(body))
	return http.Header{"Webhook-Id": {"m1"}, "Webhook-Timestamp": {strconv.FormatInt(at.Unix(), 10)}, "Webhook-Signature": {"v1,b3RoZXI= " + signature}}
}

func TestEitherLiveSecretSignsOrBears(t *testing.T) {
	for _, header := range []http.Header{bearer(current), bearer(previous), signed(current, plain, 0), signed(previous, plain, time.Minute)} {
		f := &fixture{secrets: []string{current + "\n", previous}}
		response := f.post("lake", plain, header)
		if response.Code != 202 || !slices.Equal(f.commits, []string{"lake.sales.orders"}) {
			t.Errorf("%v: %d %s, commits %v", header, response.Code, response.Body, f.commits)
		}
	}
}

func TestRefusalsRecordNothing(t *testing.T) {
	glue := func(region string) string {
		return `{"source": "aws.glue", "detail-type": "Glue Data Catalog Table State Change", "region": "` + region +
			`", "detail": {"databaseName": "a", "tableName": "t", "typeOfChange": "UpdateTable"}}`
	}
	for what, c := range map[string]struct {
		catalog, body string
		header        http.Header
		status        int
	}{
		"no credential":          {"lake", plain, http.Header{}, 401},
		"a retired secret":       {"lake", plain, bearer(previous), 401},
		"an empty token":         {"lake", plain, bearer(""), 401},
		"another body":           {"lake", plain, signed(current, plain+" ", 0), 401},
		"an old timestamp":       {"lake", plain, signed(current, plain, time.Hour), 401},
		"a future timestamp":     {"lake", plain, signed(current, plain, -time.Hour), 401},
		"catalogs stay unlisted": {"pond", plain, http.Header{}, 401},
		"an unknown catalog":     {"pond", plain, bearer(current), 404},
		"malformed JSON":         {"lake", plain + "\n{", bearer(current), 400},
		"a body past the limit":  {"lake", plain + strings.Repeat(" ", 1<<20), bearer(current), 413},
		"a batch past the limit": {"lake", strings.Repeat(plain, 501), bearer(current), 413},
		"no table":               {"lake", `{"namespace": ["sales"]}`, bearer(current), 422},
		"another Region":         {"lake", glue("eu-west-1") + glue("us-east-1"), bearer(current), 422},
	} {
		f := &fixture{secrets: []string{current, ""}}
		response := f.post(c.catalog, c.body, c.header)
		if response.Code != c.status || len(f.commits) > 0 || !strings.HasPrefix(response.Body.String(), `{"error":`) {
			t.Errorf("%s: %d %s, commits %v; want %d", what, response.Code, response.Body, f.commits, c.status)
		}
	}
}

func TestABatchRecordsEachTableOnce(t *testing.T) {
	f := &fixture{secrets: []string{current}}
	read := `{"event_type": "AFTER_REFRESH_TABLE", "namespace": ["a"], "table_name": "read"}`
	response := f.post("lake", "["+plain+","+read+","+plain+`,{"namespace": ["a"], "table": "t"}]`, bearer(current))
	slices.Sort(f.commits)
	if response.Code != 202 || !slices.Equal(f.commits, []string{"lake.a.t", "lake.sales.orders"}) || !strings.Contains(response.Body.String(), "is not a commit") {
		t.Errorf("%d %s, commits %v", response.Code, response.Body, f.commits)
	}
}

func TestACommitThatWasNotRecordedIsNotAccepted(t *testing.T) {
	f := &fixture{secrets: []string{current}, fail: errors.New("the table icetender-state is throttled")}
	response := f.post("lake", plain, bearer(current))
	if response.Code != 503 || response.Header().Get("Retry-After") == "" || strings.Contains(response.Body.String(), "icetender-state") {
		t.Errorf("%d %v %s", response.Code, response.Header(), response.Body)
	}
}
