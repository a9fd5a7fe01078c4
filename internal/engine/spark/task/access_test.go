package task

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestATaskHasTheCatalogSignItsRequests(t *testing.T) {
	bucket, made := testbed.NewS3(t, "lake"), tabletest.InMemory(t).Create("t", tabletest.Options{}).Load()
	bucket.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Header.Get("Authorization") != "by the catalog"
		if refused {
			testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		}
		return refused
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		// One answer serves for the configuration, the table and a signature.
		_ = json.NewEncoder(w).Encode(map[string]any{
			"metadata": json.RawMessage(made.Document.Text()), "config": map[string]string{"s3.remote-signing-enabled": "true"},
			"headers": map[string][]string{"Authorization": {"by the catalog"}},
		})
	}))
	defer server.Close()
	access := policy.Access{Catalog: policy.Catalog{Name: "lake", Kind: policy.REST, Properties: map[string]string{
		"uri": server.URL, "token": "hunter2", "s3.endpoint": bucket.URL, "s3.region": testbed.Region,
	}}}
	opened := must(catalog.Open(t.Context(), access, secret.NewResolver()))
	defer opened.Close()
	base := must(table.NewCatalog(opened).Load(t.Context(), made.Name))

	var received Access
	must(0, json.Unmarshal(must(json.Marshal(must(NewAccess(t.Context(), base, access, secret.NewResolver())))), &received))
	if err := received.files(t.Context()).Write(t.Context(), "s3://lake/f", []byte("x")); err != nil {
		t.Error(err)
	}
}

func TestATaskGetsTheRunnersRoleAndNotItsKeys(t *testing.T) {
	t.Setenv(s3.DataRoleEnv, "arn:aws:iam::123456789012:role/data")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{})
	access := must(NewAccess(t.Context(), tb.Load(), tb.Access, secret.NewResolver()))
	if text := string(must(json.Marshal(access))); !strings.Contains(text, "role/data") || strings.Contains(text, "hunter2") || access.Catalog != nil {
		t.Errorf("a task gets %s", text)
	}
}
