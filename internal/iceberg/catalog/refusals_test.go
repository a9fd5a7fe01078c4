package catalog_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/storagetest"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

// front stands between a site and the server that its property names. Answer reports whether it has answered a request
// itself, and amend may change the JSON of the server's answer.
func front(t *testing.T, s *site, property string, answer func(w http.ResponseWriter, r *http.Request, body []byte) bool, amend func(map[string]any)) {
	target, err := url.Parse(s.access.Catalog.Properties[property])
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		var fields map[string]any
		if amend == nil {
			return nil
		}
		decoder := json.NewDecoder(r.Body)
		decoder.UseNumber()
		err := decoder.Decode(&fields)
		amend(fields)
		text, _ := json.Marshal(fields)
		r.Body = io.NopCloser(bytes.NewReader(text))
		r.Header.Del("Content-Length")
		r.Header.Del("X-Amz-Crc32")
		return err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); answer == nil || !answer(w, r, body) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.access.Catalog.Properties = with(s.access.Catalog.Properties, property, server.URL)
}

func refuse(w http.ResponseWriter, status int, body string) bool {
	http.Error(w, body, status)
	return true
}

// listing is each table's name, and a ! with the name of each part that was left out.
func listing(t *testing.T, c *catalog.Catalog, namespace ...string) string {
	var found []string
	for listed, err := range c.Tables(t.Context(), namespace, "") {
		if part, is := errors.AsType[*name.Unlisted](err); is {
			found = append(found, "!"+name.Join(part.Parts))
		} else if err != nil {
			found = append(found, "ended")
		} else {
			found = append(found, listed.Table.String())
		}
	}
	return strings.Join(found, " ")
}

func TestARefusedNamespaceCostsOnlyItself(t *testing.T) {
	rest, _ := restSite(t, restcatalog.Options{})
	glue, _, _ := glueSite(t)
	var refusal atomic.Value
	for _, s := range []*site{&rest, &glue} {
		for _, database := range []string{"a", "m", "z"} {
			s.put(t, named(database, "t"), "/metadata.json", nil)
		}
	}
	glue.access.Catalog.Properties = with(glue.access.Catalog.Properties, "glue.max-retries", "1")
	front(t, &glue, "glue.endpoint", func(w http.ResponseWriter, _ *http.Request, body []byte) bool {
		return bytes.Contains(body, []byte(`"m"`)) && refuse(w, 400, fmt.Sprintf(`{"__type": %q}`, refusal.Load()))
	}, nil)
	front(t, &rest, "uri", func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if strings.Contains(r.URL.Path, "\x1f") {
			return refuse(w, 400, "one level only")
		}
		return (strings.Contains(r.URL.Path, "/m/") || r.URL.Query().Get("parent") == "m") && refuse(w, 403, "not yours")
	}, nil)
	const skipped = "lake.a.t !lake.m lake.z.t"
	for code, want := range map[string]string{"AccessDeniedException": skipped, "FederationSourceException": skipped, "GlueEncryptionException": skipped, "ThrottlingException": "lake.a.t ended"} {
		if refusal.Store(code); listing(t, glue.open(t)) != want {
			t.Errorf("with %s, Glue lists %s", code, listing(t, glue.open(t)))
		}
	}
	if all, nested := listing(t, rest.open(t)), listing(t, rest.open(t), "a", "t"); all != skipped || nested != "" {
		t.Errorf("REST lists %q, and %q below a table", all, nested)
	}
}

func TestAViewOrAFederatedTableWithIcebergsParametersIsLeftAlone(t *testing.T) {
	for key, value := range map[string]any{"IsMaterializedView": true, "ViewDefinition": map[string]any{}, "FederatedTable": map[string]any{"Identifier": "x"}} {
		s, _, _ := glueSite(t)
		s.create(t, named("db", "t"), nil)
		front(t, &s, "glue.endpoint", nil, func(answer map[string]any) {
			listed, _ := answer["TableList"].([]any)
			for _, table := range append(listed, answer["Table"]) {
				if fields, ok := table.(map[string]any); ok {
					fields[key] = value
				}
			}
		})
		_, err := s.open(t).Load(t.Context(), named("db", "t"))
		if wantFailure(t, err, outcome.CodeNotIceberg, "only its own service"); listing(t, s.open(t)) != "" {
			t.Errorf("a table with %s is listed", key)
		}
	}
}

func TestAServersOwnWordsAreKept(t *testing.T) {
	s, _ := restSite(t, restcatalog.Options{})
	front(t, &s, "uri", func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		return strings.Contains(r.URL.Path, "/tables") && refuse(w, 500, "<html><head><title>x</title></head><body><h1>The pool is empty</h1></body></html>")
	}, nil)
	_, err := s.open(t).Load(t.Context(), named("db", "t"))
	wantFailure(t, err, outcome.CodeCatalogUnreachable, "catalog lake answered with an error: 500 Internal Server Error: The pool is empty")
}

func TestACommitWaitsAsAskedAndCarriesItsTablesToken(t *testing.T) {
	s, server := restSite(t, restcatalog.Options{})
	s.create(t, named("db", "t"), nil)
	var tokens []string
	front(t, &s, "uri", func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.Method != http.MethodPost {
			return false
		}
		tokens = append(tokens, r.Header.Get("Authorization"))
		w.Header().Set("Retry-After", "1")
		return len(tokens) == 1 && refuse(w, 429, "slow down")
	}, func(answer map[string]any) { answer["config"] = map[string]string{"token": "for-this-table"} })
	c, began := s.open(t), time.Now()
	if _, err := advance(t, c, load(t, c, named("db", "t")), 1); !errors.Is(err, catalog.ErrBusy) || time.Since(began) < time.Second {
		t.Errorf("got %v after %s", err, time.Since(began))
	}
	// The server does not know that token, so the session's own follows it.
	_, err := advance(t, c, load(t, c, named("db", "t")), 1)
	if must(t, err); len(tokens) != 3 || tokens[1] != "Bearer for-this-table" || server.Commits.Load() != 1 {
		t.Errorf("the commits carried %q", tokens)
	}
}

func TestTheServersSettingsForStorageWinExceptForItsAddress(t *testing.T) {
	bucket := testbed.NewS3(t, "lake")
	s, _ := restSite(t, restcatalog.Options{Overrides: map[string]string{"s3.sse.type": "kms", "s3.region": "eu-west-1", "s3.endpoint": "http://127.0.0.1:1"}})
	s.access.Auth = with(bucket.Properties(), "s3.sse.type", "s3")
	s.create(t, named("db", "t"), nil)
	var sent http.Header
	bucket.Intercept(func(_ http.ResponseWriter, r *http.Request) bool { sent = r.Header; return false })
	must(t, load(t, s.open(t), named("db", "t")).Files.Write(t.Context(), "s3://lake/f", nil))
	if sent.Get("X-Amz-Server-Side-Encryption") != "aws:kms" || !strings.Contains(sent.Get("Authorization"), "/eu-west-1/") {
		t.Errorf("the request had %v", sent)
	}
}

// MinIO checks each signature against the request that it receives.
func TestACatalogSignsEveryKindOfRequestToS3(t *testing.T) {
	minio := testbed.NewMinIO(t)
	root, keys := minio.Bucket(t, "lake", false), minio.Properties()
	s, _ := restSite(t, restcatalog.Options{})
	s.create(t, named("db", "t"), nil)
	var deleting atomic.Value
	front(t, &s, "uri", func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		var q struct {
			Region, Method, URI, Body string
			Headers                   http.Header
		}
		if r.URL.Path != "/sign/t" || json.Unmarshal(body, &q) != nil {
			return false
		} else if strings.Contains(q.URI, "elsewhere") || r.Header.Get("Authorization") == "" {
			return refuse(w, 403, "not this table's")
		} else if q.Body != "" {
			deleting.Store(q.Body)
		}
		request, _ := http.NewRequest(q.Method, q.URI, nil)
		request.Header = q.Headers
		request.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		err := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }).SignHTTP(r.Context(),
			aws.Credentials{AccessKeyID: keys["s3.access-key-id"], SecretAccessKey: keys["s3.secret-access-key"]}, request, "UNSIGNED-PAYLOAD", "s3", q.Region, time.Now())
		return err == nil && json.NewEncoder(w).Encode(map[string]any{"uri": request.URL.String(), "headers": request.Header}) == nil
	}, func(answer map[string]any) {
		answer["config"] = map[string]string{"s3.remote-signing-enabled": "true", "s3.signer.endpoint": "sign/t", "s3.endpoint": minio.URL, "s3.region": testbed.Region}
	})
	files, ctx, small, large := load(t, s.open(t), named("db", "t")).Files, t.Context(), root+"/t/a b+é%2F", root+"/t/large"
	must(t, files.Write(ctx, small, []byte("rows")))
	must(t, files.Write(ctx, large, storagetest.Noise(33<<20)))
	must(t, storage.Copy(ctx, files, storage.Object{Path: small, Size: 4}, root+"/t/copy"))
	must(t, files.Delete(ctx, []string{small, large}))
	data, err := files.Read(ctx, root+"/t/copy")
	if listed := storagetest.Listed(t, files, root+"/t"); string(data) != "rows" || !slices.Equal(listed, []string{root + "/t/copy"}) || !strings.Contains(fmt.Sprint(deleting.Load()), "t/large") {
		t.Errorf("read %q, %v; listed %v; the catalog saw the batch %v", data, err, listed, deleting.Load())
	}
	if err := files.Write(ctx, root+"/elsewhere", nil); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a request that the catalog refuses gives %v", err)
	}
}

func TestCheckingACommitChangesNothing(t *testing.T) {
	rest, _ := restSite(t, restcatalog.Options{})
	glue, _, _ := glueSite(t)
	for kind, s := range map[string]*site{policy.REST: &rest, policy.Glue: &glue} {
		s.create(t, named("db", "t"), nil)
		before := load(t, s.open(t), named("db", "t"))
		if err := s.open(t).CheckCommit(t.Context(), before); err != nil || load(t, s.open(t), before.Name).Location != before.Location {
			t.Errorf("%s: %v", kind, err)
		}
		front(t, s, map[string]string{policy.REST: "uri", policy.Glue: "glue.endpoint"}[kind], func(w http.ResponseWriter, _ *http.Request, body []byte) bool {
			return (bytes.Contains(body, []byte("requirements")) || bytes.Contains(body, []byte("TableInput"))) && refuse(w, 403, `{"__type": "AccessDeniedException"}`)
		}, nil)
		wantFailure(t, s.open(t).CheckCommit(t.Context(), before), outcome.CodeAccessDenied)
	}
}
