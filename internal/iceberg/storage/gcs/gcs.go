// Package gcs is the storage driver for Google Cloud Storage.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	api "google.golang.org/api/storage/v1"

	"icetender/internal/backoff"
	"icetender/internal/iceberg/storage"
)

const (
	keyEndpoint = "gcs.service.host"
	keyToken    = "gcs.oauth2.token"
)

// Driver is configured by the gcs.* properties.
var Driver = storage.Driver{
	Schemes: []string{"gs", "gcs"},
	Open: func(properties map[string]string) storage.Store {
		return newStore(&shared{transport: storage.NewTransport(), defaults: sync.OnceValues(defaultCredentials)}, properties)
	},
	NewIdentifier: func() storage.Identifier { return identity },
}

// object is a path as it was written, with its bucket and name.
type object struct{ path, bucket, name string }

func parse(path string) (object, error) {
	_, rest := storage.CutScheme(path)
	bucket, name, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
	if bucket == "" {
		return object{}, fmt.Errorf("%s names no bucket", path)
	}
	return object{path, bucket, name}, nil
}

// identity is gs://bucket/name. The name is untouched, because a//b and a/b are different objects.
func identity(path string) string {
	at, err := parse(path)
	if err != nil || strings.HasPrefix(path, "gs://") {
		return path
	}
	return "gs://" + at.bucket + "/" + at.name
}

// shared is common to all tables of a catalog.
type shared struct {
	transport http.RoundTripper
	defaults  func() (oauth2.TokenSource, error)
}

func defaultCredentials() (oauth2.TokenSource, error) {
	source, err := google.DefaultTokenSource(context.Background(), api.DevstorageReadWriteScope)
	if err != nil {
		return nil, fmt.Errorf("%w: no Google credentials were found; set GOOGLE_APPLICATION_CREDENTIALS or %s", fs.ErrPermission, keyToken)
	}
	return source, nil
}

type store struct {
	*shared
	properties map[string]string
	grants     *storage.Grants
	service    func() (*api.Service, error)
}

func newStore(common *shared, properties map[string]string) *store {
	s := &store{shared: common, properties: properties}
	s.service = sync.OnceValues(func() (*api.Service, error) {
		options := []option.ClientOption{option.WithHTTPClient(&http.Client{Transport: s})}
		if host := strings.TrimRight(properties[keyEndpoint], "/"); host != "" {
			if !strings.Contains(host, "://") {
				host = "https://" + host
			}
			options = append(options, option.WithEndpoint(host+"/storage/v1/"))
		}
		return api.NewService(context.Background(), options...)
	})
	return s
}

func (s *store) ForTable(vended storage.Vended) storage.Store {
	own := newStore(s.shared, vended.Over(s.properties, keyEndpoint))
	own.grants = vended.GrantsWith(keyToken, identity)
	return own
}

func (*store) Region(string) string { return "" }

func (s *store) Check(path string) error {
	at, err := parse(path)
	if err == nil && at.name == "" {
		return fmt.Errorf("%s names a bucket, not a file", path)
	}
	return err
}

// about is the key under which a request's context has the path that it is about.
type about struct{}

// RoundTrip looks up the token for each request, so that a long upload outlives the one that it began with.
func (s *store) RoundTrip(request *http.Request) (*http.Response, error) {
	path, _ := request.Context().Value(about{}).(string)
	grant, err := s.grants.Covering(request.Context(), path)
	token := s.properties[keyToken]
	if grant != nil {
		token = grant.Properties[keyToken]
	} else if err == nil && token == "" && !strings.EqualFold(s.properties["gcs.no-auth"], "true") {
		token, err = s.defaultToken()
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	if request = request.Clone(request.Context()); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if project := s.properties["gcs.user-project"]; project != "" {
		request.Header.Set("X-Goog-User-Project", project)
	}
	response, err := s.transport.RoundTrip(request)
	if err == nil && grant != nil && response.StatusCode == http.StatusUnauthorized {
		s.grants.Lapse(grant)
	}
	return response, err
}

func (s *store) defaultToken() (string, error) {
	source, err := s.defaults()
	if err != nil {
		return "", err
	}
	token, err := source.Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

const attempts = 6

var retries = backoff.Policy{First: 200 * time.Millisecond, Most: 8 * time.Second}

// call makes a request about a path, and repeats it after a failure that may pass, which the generated client does
// only for the parts of an upload.
func (s *store) call(ctx context.Context, verb, path string, tries int, request func(context.Context, *api.Service, object) error) error {
	at, err := parse(path)
	if err != nil {
		return err
	}
	service, err := s.service()
	for try := 1; err == nil; try++ {
		if err = request(context.WithValue(ctx, about{}, path), service, at); err == nil {
			return nil
		}
		_, broken := errors.AsType[*net.OpError](err)
		status := statusOf(err)
		passing := broken || errors.Is(err, storage.ErrBrokeOff) || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
			status >= 500 && status != http.StatusNotImplemented || status == http.StatusUnauthorized && s.grants != nil && try == 1
		if passing && try < tries {
			err = retries.Wait(ctx, try)
		}
	}
	return &fs.PathError{Op: verb, Path: path, Err: explain(err)}
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// explain turns the client's error into a short one, and one of fs's where that fits.
func explain(err error) error {
	refusal, refused := errors.AsType[*googleapi.Error](err)
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	} else if !refused {
		return err
	}
	words := fmt.Errorf("%d: %.300s", refusal.Code, cmp.Or(refusal.Message, refusal.Body, http.StatusText(refusal.Code)))
	switch refusal.Code {
	case http.StatusNotFound:
		// A wrong bucket or endpoint must not make every file look lost.
		if strings.Contains(words.Error(), "bucket does not exist") {
			return words
		}
		return fs.ErrNotExist
	case http.StatusPreconditionFailed:
		return fs.ErrExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w (%w)", fs.ErrPermission, words)
	case http.StatusTooManyRequests:
		return fmt.Errorf("%w (%w)", storage.ErrThrottled, words)
	}
	return words
}
