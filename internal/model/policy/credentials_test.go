package policy_test

import (
	"encoding/json"
	"strings"
	"testing"

	"icetender/internal/model/policy"
)

func TestCredentialShapedKeys(t *testing.T) {
	for keys, want := range map[string]bool{
		"token credential PASSWORD s3.secret-access-key s3.access-key-id spark.hadoop.fs.s3a.access.key AWS_SESSION_TOKEN " +
			"header.Authorization header.X-Api-Key clientSecret adls.account-key s3.sse.key": true,
		"uri scope oauth2-server-uri token-refresh-enabled s3.sse.type ssl.client.key sort-order header.X-Iceberg-Access-Delegation": false,
	} {
		for key := range strings.FieldsSeq(keys) {
			if policy.CredentialShaped(key) != want {
				t.Errorf("%s: want %v", key, want)
			}
		}
	}
}

func TestPasswordsInAddresses(t *testing.T) {
	for value, want := range map[string]bool{
		"postgresql://me:hunter2@db/c": true, "postgresql+psycopg2://me:123@db/c": true, "postgresql://me:a/b@db/c": true,
		"postgresql://db/c?password=x": true, "host=db password=x": true, "https://c.example/?access_token=x": true,
		"postgresql://me@db:5432/c": false, "https://c.example:8181/a@b": false, "sqlite:///c.db": false,
	} {
		if policy.HoldsPassword(value) != want {
			t.Errorf("%s: want %v", value, want)
		}
	}
}

func TestLiteralSecretsLeaveTheConfiguration(t *testing.T) {
	auth := policy.Auth{
		"credential": "id:hunter2", "header.X-Team": "hunter2", "scope": "all", "token": "Bearer ${env:T}",
		"uri": "postgresql://me:hunter2@${env:HOST}/c", "a.uri": "postgresql://me:hunter2@db/c?sslmode=${env:MODE}",
		"b.uri": "host=${env:HOST} password=hunter2", "c.uri": "postgresql://${env:USER}:hunter2@db/c",
		"d.uri": "postgresql://me:${env:P}@db/c", "e.uri": "postgresql://db/c?password=${env:P}&sslmode=require", "f.uri": "password=${env:P} host=db",
	}
	clean, env := (&policy.Config{Auth: map[string]policy.Auth{"p": auth}}).WithoutLiterals()
	if stored, _ := json.Marshal(clean); strings.Contains(string(stored), "hunter2") {
		t.Errorf("a secret would be stored: %s", stored)
	}
	for key, original := range auth {
		value := clean.Auth["p"][key]
		if !strings.Contains(original, "hunter2") && value != original {
			t.Errorf("%s held no secret, and became %s", key, value)
		}
		for variable, text := range env {
			value = strings.ReplaceAll(value, "${env:"+variable+"}", text)
		}
		if value != original {
			t.Errorf("%s resolves to %q, want %q", key, value, original)
		}
	}
}

func TestAStackRefusesWhatItMustNotStoreOrCannotResolve(t *testing.T) {
	for _, c := range [][3]string{
		{"credential", "id:${secretsmanager:a/b}", ""}, {"uri", "postgresql://me:${secretsmanager:db}@db/c", ""},
		{"token", "hunter2", "does not store secrets"}, {"uri", "postgresql://me:hunter2@db/c", "does not store secrets"},
		{"token", "${env:T}", "environment variables"}, {"glue.profile-name", "dev", "no AWS profiles"},
		{"uri", "sqlite:///c.db", "SQLite"}, {"ssl.cabundle", "/ca.pem", "files on this machine"},
	} {
		err := (&policy.Config{Auth: map[string]policy.Auth{"p": {c[0]: c[1]}}}).CheckForStack()
		if (err == nil) != (c[2] == "") || err != nil && (!strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%v: %v", c, err)
		}
	}
}
