package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"icetender/internal/config"
	"icetender/internal/model/policy"
)

func TestTheStarterDeletesNothing(t *testing.T) {
	c, warnings, err := parse(string(config.Starter()))
	if err != nil || len(warnings) > 0 || len(c.Policies) != 4 {
		t.Fatalf("%v %v", err, warnings)
	}
	for _, p := range c.Policies {
		if deletes := p.Type == "snapshot-expiry" || p.Type == "orphan-cleanup"; p.DryRun != deletes {
			t.Errorf("%s has dryRun: %v", p.Name, p.DryRun)
		}
	}
}

func pyiceberg(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), ".pyiceberg.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAStarterFromPyIcebergCopiesNoSecret(t *testing.T) {
	path := pyiceberg(t, `
max-workers: 4
catalog:
  default:
    uri: https://c.example/api
    py-io-impl: pyiceberg.io.pyarrow.PyArrowFileIO
    header.X-Iceberg-Access-Delegation: vended-credentials
    header.X-Team: hunter2
    adls.account-key: hunter2
    hf.token: hunter2
    auth:
      type: oauth2
      oauth2: {client_id: me, client_secret: hunter2, token_url: "https://id.example/token"}
  my.db:
    type: sql
    uri: postgresql+psycopg2://me:hunter2@db/c
    s3: {endpoint: "http://s3.example:9000", secret-access-key: hunter2}
  aws: {type: glue, glue.id: 012345678901}
  hms: {uri: "thrift://hive:9083"}
  old: {type: dynamodb}
`)
	t.Setenv("PYICEBERG_HOME", filepath.Dir(path))
	text, notes, err := config.StarterFrom(config.FindPyIceberg())
	said := strings.Join(notes, "; ")
	if err != nil || strings.Contains(string(text)+said, "hunter2") {
		t.Fatalf("%v\n%s\n%s", err, text, said)
	}
	type properties = map[string]string
	got := mustParse(t, string(text))
	want := &policy.Config{
		Policies: got.Policies,
		Catalogs: map[string]policy.Catalog{
			"default": {Name: "default", Kind: "rest", Auth: "default", Properties: properties{
				"uri": "https://c.example/api", "oauth2-server-uri": "https://id.example/token", "header.X-Iceberg-Access-Delegation": "vended-credentials"}},
			"my-db": {Name: "my-db", Kind: "sql", Auth: "my-db", Properties: properties{
				"name": "my.db", "uri": "postgresql+psycopg2://me@db/c", "s3.endpoint": "http://s3.example:9000"}},
			"aws": {Name: "aws", Kind: "glue", Properties: properties{"glue.id": "012345678901"}},
			"hms": {Name: "hms", Kind: "hive", Properties: properties{"uri": "thrift://hive:9083"}},
		},
		Auth: map[string]policy.Auth{
			"default": {
				"credential": "${env:ICETENDER_DEFAULT_CREDENTIAL}", "header.X-Team": "${env:ICETENDER_DEFAULT_HEADER_X_TEAM}",
				"adls.account-key": "${env:ICETENDER_DEFAULT_ADLS_ACCOUNT_KEY}",
			},
			"my-db": {"password": "${env:ICETENDER_MY_DB_PASSWORD}", "s3.secret-access-key": "${env:ICETENDER_MY_DB_S3_SECRET_ACCESS_KEY}"},
		},
	}
	if d := diff(want, got); d != "" || fmt.Sprint(got.Policies[0].Attach) != "[default my-db aws hms]" {
		t.Errorf("%s\n%s", d, text)
	}
	wantLine(t, said, "catalog old is left out…hf.token is left out…set ICETENDER_MY_DB_PASSWORD")
}

func TestAPyIcebergFileWithNoUsableCatalogIsRefused(t *testing.T) {
	_, _, err := config.StarterFrom(pyiceberg(t, "max-workers: 4\n"))
	wantLine(t, fmt.Sprint(err), "found no Glue, REST, Hive or SQL catalog")
}

func TestSlugsAreNamesThatACatalogMayHave(t *testing.T) {
	for text, want := range map[string]string{"my.db (old)": "my-db-old", "Mo\u0308fu": "Mo\u0308fu", "\u0308a \u2764\ufe0f b": "a-b", "!": "unnamed", "taken": "taken-2"} {
		if got := config.Slug(text, []string{"taken"}); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
		mustParse(t, "catalogs: {"+config.Quote(want)+": {type: glue}}")
	}
}
