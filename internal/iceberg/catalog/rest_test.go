package catalog_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"time"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

func TestRESTWithOAuth2(t *testing.T) {
	s, _ := restSite(t, restcatalog.Options{})
	conform(t, s)
}

func TestRESTWithSigV4(t *testing.T) {
	s, _ := restSite(t, restcatalog.Options{SigV4: "glue"})
	conform(t, s)
	for key, wrong := range map[string]string{"client.secret-access-key": "another", "rest.signing-name": "s3tables", "rest.sigv4-enabled": "false"} {
		_, err := catalog.Open(t.Context(), accessTo(policy.REST, with(s.access.Catalog.Properties, key, wrong)), secret.NewResolver())
		wantFailure(t, err, outcome.CodeAccessDenied, "signature")
	}
}

func TestRefusalsShowNoSecret(t *testing.T) {
	s, _ := restSite(t, restcatalog.Options{})
	t.Setenv("WRONG", "maintainer:hunter22")
	for _, auth := range []policy.Auth{{"credential": "${env:WRONG}"}, {"credential": "maintainer:hunter22"}, {"token": "hunter22"}} {
		s.access.Auth = auth
		_, err := catalog.Open(t.Context(), s.access, secret.NewResolver())
		wantFailure(t, err, outcome.CodeAccessDenied, secret.Mask)
		for ; err != nil; err = errors.Unwrap(err) {
			if strings.Contains(err.Error(), "hunter22") {
				t.Errorf("%v shows the secret", err)
			}
		}
	}
}

func TestThePoolKeepsACatalogUntilItsSecretChanges(t *testing.T) {
	s, _ := restSite(t, restcatalog.Options{})
	s.access.Auth = policy.Auth{"credential": "${env:CLIENT}"}
	var pool catalog.Pool
	defer pool.Close()
	t.Setenv("CLIENT", restcatalog.Credential)
	first, err := pool.Open(t.Context(), s.access)
	must(t, err)
	if second, _ := pool.Open(t.Context(), s.access); second != first {
		t.Error("the catalog was opened twice")
	}
	t.Setenv("CLIENT", "maintainer:rotated")
	_, err = pool.Open(t.Context(), s.access)
	wantFailure(t, err, outcome.CodeAccessDenied)
}

func TestARevokedTokenIsReplaced(t *testing.T) {
	s, server := restSite(t, restcatalog.Options{})
	n, c := named("db", "t"), s.open(t)
	s.create(t, n, nil)
	base := load(t, c, n)
	server.ForgetTokens()
	_, err := advance(t, c, base, 1)
	must(t, err)
}

func TestARESTCommitIsNeverSentTwice(t *testing.T) {
	s, server := restSite(t, restcatalog.Options{})
	n, c := named("db", "t"), s.open(t)
	s.create(t, n, nil)
	server.LoseReply.Store(true)
	if _, err := advance(t, c, load(t, c, n), 1); err == nil || errors.Is(err, catalog.ErrConflict) {
		t.Errorf("got %v, want an error that claims no outcome", err)
	}
	if load(t, c, n).Metadata.CurrentSnapshot() == nil {
		t.Error("the commit is gone")
	}
}

func TestEverySnapshotIsLoadedWhateverTheServerPrefers(t *testing.T) {
	s, _ := restSite(t, restcatalog.Options{Overrides: map[string]string{"snapshot-loading-mode": "refs"}})
	n, c := named("db", "t"), s.open(t)
	s.create(t, n, nil)
	for id := range int64(3) {
		_, err := advance(t, c, load(t, c, n), id+1)
		must(t, err)
	}
	if got := len(load(t, c, n).Metadata.Snapshots()); got != 3 {
		t.Errorf("loaded %d of 3 snapshots", got)
	}
}

func TestVendedCredentialsReachTheirTableAndAreRenewed(t *testing.T) {
	s3 := testbed.NewS3(t, "lake")
	s, server := restSite(t, restcatalog.Options{Warehouse: "s3://lake/wh", S3: with(s3.Properties(), "s3.access-key-id", "server"), Vend: time.Hour})
	s3.Intercept(server.Guard)
	s.access.Auth = policy.Auth{"s3.access-key-id": "ungranted", "s3.secret-access-key": "ungranted"}
	s.create(t, named("db", "t"), nil)
	loaded := load(t, s.open(t), named("db", "t"))
	_, err := loaded.Files.Read(t.Context(), loaded.Location)
	must(t, err)
	if err := loaded.Files.Write(t.Context(), "s3://lake/elsewhere", nil); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("outside the table: %v", err)
	}
	server.ExpireVended()
	must(t, loaded.Files.Write(t.Context(), loaded.Metadata.Location()+"/data/f", []byte("x")))
	if got := server.Vended.Load(); got != 2 {
		t.Errorf("credentials were vended %d times, want 2", got)
	}
}
