package testbed

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// S3 is an S3 in this process's memory, which counts requests and can delay or intercept them.
type S3 struct {
	URL string
	// Backend reaches the objects without a request.
	Backend *s3mem.Backend

	server *httptest.Server
	store  http.Handler

	mu        sync.Mutex
	latency   time.Duration
	rules     string
	intercept func(http.ResponseWriter, *http.Request) bool
	counts    map[string]int
}

// NewS3 serves the buckets for the length of the test.
func NewS3(t testing.TB, buckets ...string) *S3 {
	t.Helper()
	s, err := StartS3(buckets...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// StartS3 serves the buckets on loopback until Close.
func StartS3(buckets ...string) (*S3, error) {
	s := &S3{Backend: s3mem.New(), counts: map[string]int{}}
	for _, bucket := range buckets {
		if err := s.Backend.CreateBucket(bucket); err != nil {
			return nil, err
		}
	}
	s.store = gofakes3.New(s.Backend).Server()
	s.server = httptest.NewServer(s)
	s.URL = s.server.URL
	return s, nil
}

// Close stops the server.
func (s *S3) Close() { s.server.Close() }

// Properties are the catalog properties that reach this S3.
func (s *S3) Properties() map[string]string { return s3Properties(s.URL) }

func s3Properties(endpoint string) map[string]string {
	return map[string]string{"s3.endpoint": endpoint, "s3.region": Region, "s3.access-key-id": AccessKey, "s3.secret-access-key": SecretKey}
}

// SetLatency delays each request from now on.
func (s *S3) SetLatency(latency time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latency = latency
}

// SetLifecycle gives every bucket these rules, in S3's XML. They are only reported, and never applied.
func (s *S3) SetLifecycle(rules string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = rules
}

// Intercept shows each request to a function first, which returns true if it has answered. Nil ends that.
func (s *S3) Intercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// TakeCounts returns the requests since the last call, by the name of their operation.
func (s *S3) TakeCounts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := maps.Clone(s.counts)
	clear(s.counts)
	return counts
}

func (s *S3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.counts[Operation(r)]++
	latency, intercept, rules := s.latency, s.intercept, s.rules
	s.mu.Unlock()
	time.Sleep(latency)
	switch {
	case intercept != nil && intercept(w, r):
	// gofakes3 knows no lifecycle rules, and would answer with a listing.
	case r.URL.Query().Has("lifecycle") && rules == "":
		RefuseS3(w, http.StatusNotFound, "NoSuchLifecycleConfiguration")
	case r.URL.Query().Has("lifecycle"):
		_, _ = fmt.Fprintf(w, "<LifecycleConfiguration>%s</LifecycleConfiguration>", rules)
	default:
		s.fitTail(r)
		s.store.ServeHTTP(w, r)
	}
}

// fitTail shortens a range that asks for more of an object's end than there is. S3 serves those, and gofakes3 does not.
func (s *S3) fitTail(r *http.Request) {
	var length int64
	if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=-%d", &length); err != nil {
		return
	}
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if object, err := s.Backend.HeadObject(bucket, key); err == nil && object.Size < length {
		r.Header.Set("Range", "bytes=0-")
	}
}

// Operation names a path-style request as S3's API does.
func Operation(r *http.Request) string {
	query := r.URL.Query()
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case query.Has("delete"):
		return "DeleteObjects"
	case query.Has("uploads"):
		return "CreateMultipartUpload"
	case query.Has("uploadId"):
		return map[string]string{"GET": "ListParts", "PUT": "UploadPart", "POST": "CompleteMultipartUpload", "DELETE": "AbortMultipartUpload"}[r.Method]
	case query.Has("versioning"):
		return "GetBucketVersioning"
	case query.Has("lifecycle"):
		return "GetBucketLifecycleConfiguration"
	case query.Has("versions"):
		return "ListObjectVersions"
	case r.Header.Get("X-Amz-Copy-Source") != "":
		return "CopyObject"
	case key == "":
		return map[string]string{"GET": "ListObjects", "HEAD": "HeadBucket", "PUT": "CreateBucket", "DELETE": "DeleteBucket"}[r.Method]
	}
	return map[string]string{"GET": "GetObject", "HEAD": "HeadObject", "PUT": "PutObject", "DELETE": "DeleteObject"}[r.Method]
}

// RefuseS3 answers a request with one of S3's errors.
func RefuseS3(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused by the test</Message></Error>", code)
}
