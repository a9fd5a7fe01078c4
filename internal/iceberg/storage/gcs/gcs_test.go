package gcs_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/gcs"
	"icetender/internal/iceberg/storage/storagetest"
	"icetender/internal/model/units"
	"icetender/internal/testkit/testbed"
)

var must = storagetest.Must

func TestConformance(t *testing.T) {
	server, n := testbed.NewGCS(t), 0
	storagetest.Run(t, gcs.Driver, func(t *testing.T) storagetest.Site {
		n++
		bucket := strings.TrimPrefix(server.Bucket(t, fmt.Sprint("bucket", n), false), "gs")
		return storagetest.Site{Properties: server.Properties(), Spellings: []string{"gs" + bucket, "gcs" + bucket, "GS" + bucket}}
	})
}

func TestAVendedTokenIsRenewedWhenItIsRefusedAndThrottlingIsWaitedOut(t *testing.T) {
	server := testbed.NewGCS(t)
	path := server.Bucket(t, "lake", false) + "/t/f"
	target, _ := url.Parse(server.URL)
	var throttled atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer fresh":
			w.WriteHeader(http.StatusUnauthorized)
		case !throttled.Swap(true):
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	grant := func(token string) []storage.Grant {
		return []storage.Grant{{Prefix: "gcs://lake/t", Properties: map[string]string{"gcs.oauth2.token": token}}}
	}
	files := gcs.Driver.Open(map[string]string{"gcs.oauth2.token": "own"}).ForTable(storage.Vended{
		Defaults: map[string]string{"gcs.service.host": front.URL}, Grants: grant("lapsed"),
		Renew: func(context.Context) ([]storage.Grant, error) { return grant("fresh"), nil },
	})
	must(t, files.Write(t.Context(), path, []byte("rows")))
	if data, err := files.Read(t.Context(), path); string(data) != "rows" {
		t.Errorf("read %q, %v", data, err)
	}
	if _, err := files.Read(t.Context(), "gs://lake/other/f"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a path outside the grant gives %v", err)
	}
}

func TestAVersionIsTrustedOnlyIfNoRuleCanDeleteItEarly(t *testing.T) {
	for condition, kept := range map[string]bool{
		`"daysSinceNoncurrentTime": 7`: true, `"daysSinceNoncurrentTime": 6`: false, `"age": 365`: false, `"numNewerVersions": 1`: false,
		`"age": 1, "isLive": true`: true, `"age": 1, "matchesPrefix": ["logs/"]`: true, `"age": 1, "matchesPrefix": ["logs/", "t"]`: false,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"versioning": {"enabled": true}, "lifecycle": {"rule": [{"action": {"type": "Delete"}, "condition": {%s}}]}}`, condition)
		}))
		retention, err := gcs.Driver.Open(testbed.GCS{URL: server.URL}.Properties()).Retention(t.Context(), "gs://lake/t")
		if server.Close(); err != nil || retention.KeepsVersion("gs://lake/t/f", 7*units.Day) != kept {
			t.Errorf("with %s, the retention is %+v, %v", condition, retention, err)
		}
	}
}
