package spark

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"icetender/internal/config/secret"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// driver is the far end of a session's pipe.
type driver struct {
	*Session
	requests *json.Decoder
	replies  *io.PipeWriter
	gone     chan error
}

func newDriver(t *testing.T) driver {
	requestsIn, requestsOut := io.Pipe()
	repliesIn, repliesOut := io.Pipe()
	t.Cleanup(func() { _, _ = requestsIn.Close(), repliesOut.Close() })
	gone := make(chan error, 1)
	return driver{NewSession(requestsOut, repliesIn, secret.NewResolver(), func(err error) { gone <- err }), json.NewDecoder(requestsIn), repliesOut, gone}
}

type answer struct {
	list string
	err  error
}

// start sends a rewrite, and returns what the driver has read of it.
func (d driver) start(ctx context.Context, t *testing.T) (sent request, ended chan answer) {
	t.Setenv("CATALOG_SECRET", "id:hunter2-hunter2")
	access := policy.Access{Catalog: policy.Catalog{Kind: policy.REST}, Auth: policy.Auth{"credential": "${env:CATALOG_SECRET}"}}
	ended = make(chan answer, 1)
	go func() {
		list, err := d.Rewrite(ctx, access, draft.Procedure{Table: name.Table{Catalog: "c", Namespace: []string{"a.b"}, Name: "t"}})
		ended <- answer{list, err}
	}()
	if err := d.requests.Decode(&sent); err != nil {
		t.Fatal(err)
	}
	return sent, ended
}

func (d driver) answer(r reply) { _ = json.NewEncoder(d.replies).Encode(r) }

func TestRepliesFindTheirRewritesAndHideSecrets(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	d := newDriver(t)
	first, firstEnded := d.start(t.Context(), t)
	second, secondEnded := d.start(t.Context(), t)
	if first.Catalog.Properties["credential"] != "id:hunter2-hunter2" || strings.Join(first.Path, "/") != "a.b/t" {
		t.Errorf("the driver got %+v", first)
	}
	d.answer(reply{ID: second.ID, Error: "bad secret hunter2-hunter2\n\tat Main", Trace: "sent hunter2-hunter2"})
	d.answer(reply{ID: first.ID, ManifestList: "list.avro"})
	if got := <-firstEnded; got != (answer{list: "list.avro"}) {
		t.Errorf("the first ended with %v", got)
	}
	if got := <-secondEnded; got.err == nil || !strings.HasSuffix(got.err.Error(), "bad secret "+secret.Mask) {
		t.Errorf("the second ended with %v", got)
	}
	if !strings.Contains(log.String(), "sent "+secret.Mask) {
		t.Errorf("the log is %s", &log)
	}
}

func TestStoppedRunInterruptsTheDriver(t *testing.T) {
	d := newDriver(t)
	ctx, stop := context.WithCancelCause(t.Context())
	sent, ended := d.start(ctx, t)
	takenOver := errors.New("taken over")
	stop(takenOver)
	var next struct{ Interrupt bool }
	if err := d.requests.Decode(&next); err != nil || !next.Interrupt {
		t.Fatalf("the driver got %+v, %v", next, err)
	}
	go func() {
		for d.requests.Decode(&next) == nil {
		}
	}()
	d.answer(reply{ID: sent.ID, Error: "Job cancelled"})
	if got := <-ended; !errors.Is(got.err, takenOver) {
		t.Errorf("it ended with %v", got)
	}
}

func TestDeadDriverEndsTheJob(t *testing.T) {
	d := newDriver(t)
	_, ended := d.start(t.Context(), t)
	_ = d.replies.Close()
	if got, cause := <-ended, <-d.gone; !errors.Is(got.err, errDriverGone) || cause == nil {
		t.Errorf("it ended with %v, and the job with %v", got, cause)
	}
}

func TestPropertiesAreRespelledForJava(t *testing.T) {
	type properties = map[string]string
	for _, c := range []struct {
		name, kind, dataRole string
		given, want          properties
	}{
		{"no class is loaded on a user's word", policy.Glue, "",
			properties{"catalog-impl": "x.Y", "io-impl": "x.Y", "client.factory": "x.Y", "glue.region": "eu-west-1"},
			properties{"catalog-impl": "org.apache.iceberg.aws.glue.GlueCatalog", "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
				"client.factory": "", "client.region": "eu-west-1"}},
		{"the stack's data role", policy.Glue, "arn:data", properties{"glue.region": "eu-west-1"},
			properties{"client.assume-role.arn": "arn:data", "client.assume-role.region": "eu-west-1"}},
		{"keys win over the data role", policy.Glue, "arn:data", properties{"client.access-key-id": "id", "client.secret-access-key": "key"},
			properties{"client.assume-role.arn": "", "s3.secret-access-key": "key"}},
		{"another store", policy.REST, "", properties{"s3.endpoint": "store.example.com", "token": "t"},
			properties{"s3.endpoint": "https://store.example.com", "s3.path-style-access": "true", "rest.auth.type": "oauth2"}},
		{"SigV4", policy.REST, "", properties{"rest.sigv4-enabled": "True", "rest.signing-name": "glue", "rest.signing-region": "eu-west-1"},
			properties{"rest.auth.type": "sigv4", "rest.signing-name": "glue", "rest.signing-region": "eu-west-1"}},
		{"no role may set an ACL", policy.Glue, "", properties{"s3.acl": "private"}, properties{"s3.acl": ""}},
		{"MySQL", policy.SQL, "", properties{"uri": "mysql+pymysql://ann@db/lake"}, properties{"uri": "jdbc:mysql://db/lake", "jdbc.user": "ann"}},
		{"SQLite", policy.SQL, "", properties{"uri": "sqlite:////data/catalog.db"}, properties{"uri": "jdbc:sqlite:/data/catalog.db"}},
		{"PostgreSQL", policy.SQL, "", properties{"uri": "postgresql+psycopg2://ann:p%40ss@db:5432/lake?sslmode=require"},
			properties{"uri": "jdbc:postgresql://db:5432/lake?sslmode=require", "jdbc.user": "ann", "jdbc.password": "p@ss"}},
	} {
		t.Setenv(s3.DataRoleEnv, c.dataRole)
		java, err := translate(policy.Catalog{Kind: c.kind}, c.given, secret.NewResolver())
		for key, want := range c.want {
			if got := java.Properties[key]; got != want || err != nil {
				t.Errorf("%s: %s is %q (%v), want %q", c.name, key, got, err, want)
			}
		}
	}
	if _, err := translate(policy.Catalog{Kind: policy.Glue}, properties{"s3.role-arn": "a", "glue.role-arn": "b"}, secret.NewResolver()); err == nil {
		t.Error("two roles were accepted")
	}
}

func TestEveryKindOfCatalogIsTranslatedForJava(t *testing.T) {
	if got, want := slices.Sorted(maps.Keys(translators)), slices.Sorted(slices.Values(policy.KindNames())); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
