// Package restcatalog is an Iceberg REST catalog on loopback, for tests. Iceberg's Go, Python and Java clients can use it.
package restcatalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/testkit/testbed"
)

// Credential is the one OAuth2 client that a server knows.
const Credential = "maintainer:open-sesame-4711"

// PageSize is the most names that a server lists at a time.
const PageSize = 3

const prefix = "main"

// Options set up a server. By default it demands OAuth2 and keeps its tables in a temporary folder.
type Options struct {
	// Warehouse is a path or an s3:// prefix.
	Warehouse string
	// S3 is the server's own S3 properties.
	S3 map[string]string
	// SigV4, if set, is the service name that requests must be signed for, in place of OAuth2.
	SigV4 string
	// Vend, if set, is how long the credentials that come with each table last. See Guard.
	Vend time.Duration
	// Overrides are sent to clients as their configuration.
	Overrides map[string]string
}

// Server is a running catalog.
type Server struct {
	URL string
	// BeforeCommit, if set, runs once, as the next commit arrives.
	BeforeCommit atomic.Pointer[func()]
	// Intercept, if set, sees each request that has been let in. Any status but 0 is its answer.
	Intercept atomic.Pointer[func(*http.Request) int]
	// LoseReply has the next commit applied, and answered with a server error.
	LoseReply atomic.Bool
	// Commits counts the commits applied, and Vended the credentials issued.
	Commits, Vended atomic.Int64

	options Options
	files   storage.FS
	tokens  sync.Map
	keys    sync.Map // access key id to grant

	mu         sync.Mutex
	namespaces map[string]map[string]stored
}

// New serves for the length of the test.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	if options.Warehouse == "" {
		options.Warehouse = "file://" + t.TempDir()
	}
	s := &Server{options: options, files: drivers.New(options.S3), namespaces: map[string]map[string]stored{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/oauth/tokens", s.issueToken)
	mux.Handle("GET /v1/config", s.serve(s.config))
	for route, handle := range s.routes() {
		mux.Handle(strings.Replace(route, "{prefix}", prefix, 1), s.serve(handle))
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Properties are what a client needs, credentials included.
func (s *Server) Properties() map[string]string {
	if s.options.SigV4 == "" {
		return map[string]string{"uri": s.URL, "credential": Credential, "oauth2-server-uri": s.URL + "/v1/oauth/tokens"}
	}
	return map[string]string{
		"uri": s.URL, "rest.sigv4-enabled": "true", "rest.signing-name": s.options.SigV4, "rest.signing-region": testbed.Region,
		"client.access-key-id": testbed.AccessKey, "client.secret-access-key": testbed.SecretKey,
	}
}

// handler gives the answer's body, or nil for none.
type handler func(*http.Request) (any, error)

func (s *Server) routes() map[string]handler {
	const namespaces, tables = "/v1/{prefix}/namespaces", "/v1/{prefix}/namespaces/{namespace}/tables"
	return map[string]handler{
		"GET " + namespaces:                            s.listNamespaces,
		"POST " + namespaces:                           s.createNamespace,
		"GET " + namespaces + "/{namespace}":           s.loadNamespace,
		"POST " + namespaces + "/{namespace}/register": s.registerTable,
		"GET " + tables:                                s.listTables,
		"POST " + tables:                               s.createTable,
		"GET " + tables + "/{table}":                   s.loadTable,
		"POST " + tables + "/{table}":                  s.commitTable,
	}
}

func (s *Server) config(*http.Request) (any, error) {
	overrides := map[string]string{"prefix": prefix}
	maps.Copy(overrides, s.options.Overrides)
	return map[string]any{"defaults": map[string]string{}, "overrides": overrides, "endpoints": slices.Sorted(maps.Keys(s.routes()))}, nil
}

type refusal struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (r refusal) Error() string { return r.Message }

func refuse(code int, kind, format string, args ...any) error {
	return refusal{code, kind, fmt.Sprintf(format, args...)}
}

func (s *Server) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body any
		err := s.authenticate(r)
		if intercept := s.Intercept.Load(); err == nil && intercept != nil {
			if status := (*intercept)(r); status != 0 {
				err = refuse(status, "Intercepted", "the test refuses %s", r.URL.Path)
			}
		}
		if err == nil {
			if r.Method == http.MethodPost && r.PathValue("table") != "" {
				if before := s.BeforeCommit.Swap(nil); before != nil {
					(*before)()
				}
			}
			s.mu.Lock()
			body, err = handle(r)
			s.mu.Unlock()
		}
		switch refused, known := errors.AsType[refusal](err); {
		case known:
			answer(w, refused.Code, map[string]any{"error": refused})
		case err != nil:
			answer(w, http.StatusBadRequest, map[string]any{"error": refusal{http.StatusBadRequest, "BadRequestException", err.Error()}})
		case body == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			answer(w, http.StatusOK, body)
		}
	}
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// page cuts a listing short whether or not the client asked for pages, as some servers do.
func page(r *http.Request, field string, all []any) any {
	query := r.URL.Query()
	start, _ := strconv.Atoi(query.Get("pageToken"))
	all = append([]any{}, all[min(start, len(all)):]...)
	if len(all) > PageSize {
		return map[string]any{field: all[:PageSize], "next-page-token": strconv.Itoa(start + PageSize)}
	}
	return map[string]any{field: all}
}
