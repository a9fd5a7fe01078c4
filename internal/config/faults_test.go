package config_test

import (
	"fmt"
	"strings"
	"testing"

	"icetender/internal/config"
)

// wantLine checks that text is one line, which holds each of the parts that … separates in want.
func wantLine(t *testing.T, text, want string) {
	t.Helper()
	for part := range strings.SplitSeq(want, "…") {
		if !strings.Contains(text, part) || strings.Contains(text, "\n") {
			t.Errorf(" got %s\nwant %s", text, want)
			return
		}
	}
}

func TestAFaultHasItsLineKeyExpectationAndNearestSpelling(t *testing.T) {
	for _, c := range [][3]string{
		{"commitTrigger", "comitTrigger", `icetender.yaml:16: policies[compact-on-commit].comitTrigger: unknown key; expected one of name, type,…did you mean "commitTrigger"?`},
		{"timeZone", "time_zone", `:23: …did you mean "timeZone"?`},
		{"policies:", "polices:", `:11: polices: …did you mean "policies"?`},
		{"attach: [lake]", "atach: [lake]", `:21: …did you mean "attach"?`},
		{"    attach: [lake]\n", "", `:19: policies[expire-nightly]: attach is missing`},
		{"type: compaction", "type: compact", `:13: …expected one of compaction, manifest-rewrite,…did you mean "compaction"?`},
		{"retain-last", "retain_last", `:24: policies[expire-nightly].options.retain_last: …did you mean "retain-last"?`},
		{"older-than: 7d", "older-than: 7", `:24: …older-than: expected a duration with its unit`},
		{"older-than: 7d", "older-than: ", `:24: …older-than: expected a value`},
		{"timeZone: Europe", "timeZone:Europe", `:23: `},
		{"older-than: 7d", "strategy: sort", `:24: …this is an option of compaction`},
		{"older-than: 7d", "dryRun: true", `:24: …this is a key of the policy`},
		{"timeZone: Europe/Berlin", "older-than: 9d", `:23: …put it under options`},
		{"timeZone: Europe/Berlin", "timeTrigger: '@daily'", `:23: …duplicate key, already set on line 22`},
		{"timeZone: Europe/Berlin", "dryRun:", `:23: …dryRun: expected a value`},
		{"timeZone: Europe/Berlin", "group: night", `:23: …top-level groups section`},
		{"timeZone: Europe/Berlin", "batchSize: 26", `:23: …from 1 to 25`},
		{"Europe/Berlin", "Berlin", `:23: …expected an IANA time zone`},
		{"commitTrigger: true", "batchSize: 2", `:16: …batchSize is for snapshot-expiry`},
		{"type: snapshot-expiry", "type: snapshot-expiry\n    engine: sprak", `:21: …did you mean "spark"?`},
		{"policies:\n", "policies:\n  - {name: o, type: orphan-cleanup, attach: dev, commitTrigger: true}\n", `:12: …orphan-cleanup cannot run on commit`},
		{"{target-", "{write.target-", `:17: …the option that overrides it is "target-file-size-bytes"`},
		{"target-file-size-bytes: 256MiB", "where: day = 2026-03-02", `:17: …a date needs quotes`},
		{"256MiB", "256M", `:17: …write 256MiB or 256MB`},
		{"executor.memory", "executor.memroy", `:18: …did you mean "spark.executor.memory"?`},
		{"spark.executor.memory: 8g", "spark.emr-serverless.executor.disk: 10g", `:18: …expected 20g to 200g`},
		{"spark.executor.memory: 8g", "spark.emr-serverless.executor.disk: 500g", `:18: …if its type is shuffle_optimized`},
		{"spark.executor.memory: 8g", "spark.jars: a.jar", `:18: …only Spark's sizing and tuning settings`},
		{"expire-nightly", "compact-on-commit", `:19: …duplicate name: the policy on line 12`},
		{"[lake.sales.scratch]", "[lak.sales.scratch]", `:15: …did you mean "lake"?`},
		{"[lake.sales.scratch]", "lake.sales.a, lake.sales.b", `:15: …write several patterns as [a, b]`},
		{"[lake.sales.scratch]", "[lake.sales.scratch\u200b]", `:15: …invisible character`},
		{"[lake]", "[lake.*]", `:21: …match only a table's name`},
		{"[lake]", "[]", `:21: …at least one`},
		{"auth: maintainer", "auth: maintaner", `:5: catalogs.edge.auth: …did you mean "maintainer"?`},
		{"glue.region", "glue.regoin", `:4: …did you mean "glue.region"?`},
		{"https://catalog", "catalog", `:5: catalogs.edge.uri: expected an address that starts with https://`},
		{"${secretsmanager:icetender/edge}", "${EDGE}", `:9: …${env:NAME} or ${secretsmanager:ID}`},
		{"version: 1", "```yaml\nversion: 1", `:1: …a Markdown fence`},
		{"version: 1", "version: 2", `:1: version: expected 1`},
		{`"0 2 * * *"`, `"0 2 * *"`, `:22: …expected a five-field cron`},
		{`"0 2 * * *"`, `*/5 * * * *`, `:22: …needs quotes`},
		{`"0 2 * * *"`, `@daily`, `:22: …needs quotes`},
		{`"0 2 * * *"`, `“0 2 * * *”`, `:22: …typographic quotes`},
		{"    timeZone", "\ttimeZone", `:23: this line has a tab or a no-break space`},
		{"    timeZone", "\u00a0\u00a0\u00a0\u00a0timeZone", `:23: this line has a tab or a no-break space`},
		{"expire-nightly", "n\xe4chtlich", `:19: …save the file as UTF-8`},
		{"\npolicies:", "\n---\npolicies:", `a second YAML document`},
	} {
		_, _, err := parse(edit(t, example(t), c[0], c[1]))
		wantLine(t, fmt.Sprint(err), c[2])
	}
	for _, text := range []string{"", "# nothing\n", "just words", "- a\n"} {
		_, _, err := parse(text)
		wantLine(t, fmt.Sprint(err), "expected the keys catalogs and policies")
	}
}

func TestEveryFaultIsReportedInTheFilesOrder(t *testing.T) {
	_, _, err := parse(edit(t, example(t), "7d", "7", "scope: ", "scopes: ", "poll: 1m", "poll: x"))
	var lines []int
	for _, fault := range err.(config.Faults) { //nolint:errorlint // Parse returns it unwrapped.
		lines = append(lines, fault.Line)
	}
	if fmt.Sprint(lines) != "[5 9 24]" {
		t.Errorf("got %v", err)
	}
}

func TestCredentialsOutsideAuthAreRefusedAndNeverRepeated(t *testing.T) {
	for _, c := range [][3]string{
		{"warehouse: main", "token: hunter2", "only in a profile"},
		{"warehouse: main", "s3: {secret-access-key: hunter2}", "only in a profile"},
		{"warehouse: main", "header.Authorization: hunter2", "only in a profile"},
		{"https://catalog", "https://me:hunter2@catalog", "only in a profile"},
		{"retain-last: 10", "s3.secret-access-key: hunter2", "only in a profile"},
		{"spark.executor.memory: 8g", "spark.sql.catalog.edge.credential: hunter2", "only in a profile"},
		{"commitTrigger: true", "password: hunter2", "only in a profile"},
		{`{credential: "${secretsmanager:icetender/edge}", scope: "PRINCIPAL_ROLE:ALL"}`, "\n    token:hunter2", "a space after the colon"},
		{`scope: "PRINCIPAL_ROLE:ALL"`, "token hunter2", "expected a value"},
		{`scope: "PRINCIPAL_ROLE:ALL"`, `token: "hunter2`, "not valid YAML"},
		{`scope: "PRINCIPAL_ROLE:ALL"`, "token: *hunter2", "needs quotes"},
		{`scope: "PRINCIPAL_ROLE:ALL"`, "token: !hunter2 x", "needs quotes"},
	} {
		_, _, err := parse(edit(t, example(t), c[0], c[1]))
		if wantLine(t, fmt.Sprint(err), c[2]); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the secret is repeated: %v", err)
		}
	}
}

func TestAPolicysProfileCannotRedirectItsCatalog(t *testing.T) {
	with := func(profile string) string {
		return edit(t, example(t), "\n\npolicies:", "\n  other: "+profile+"\npolicies:", "commitTrigger: true", "auth: other")
	}
	if c := mustParse(t, with(`{token: "${env:T}"}`)); c.Policies[0].Auth != "other" {
		t.Errorf("got %+v", c.Policies[0])
	}
	for _, key := range []string{"uri", "warehouse", "s3.endpoint", "glue.id", "glue.region", "client.region"} {
		_, _, err := parse(with("{" + key + ": elsewhere}"))
		wantLine(t, fmt.Sprint(err), ":16: …would change the "+key)
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range [][3]string{
		{"[lake.sales.scratch]", "[lake.sale.scratch]", `:15: …"lake.sale.scratch" matches nothing that the policy is attached to`},
		{"warehouse: main", "hdfs.host: x", ":5: …does not use this property"},
		{"0 2 * * *", "cron(0 2 * * ? 2020)", ":22: …never fires"},
	} {
		_, warnings, _ := parse(edit(t, example(t), c[0], c[1]))
		wantLine(t, strings.Join(warnings, "\n"), c[2])
	}
}

func TestFilesPastALimitAreRefused(t *testing.T) {
	numbered := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i, i+1)
		}
		return text.String()
	}
	for _, c := range [][2]string{
		{strings.Repeat("#", config.MaxSize+1), "past the limit of 1 MiB"},
		{strings.Repeat("[", 20_000), "past the limit of 16 levels"},
		{strings.Repeat("- ", 20_000), "past the limit of 16 levels"},
		{"a: [" + strings.Repeat("x,", config.MaxEntries) + "]", "past the limit of 50000 entries"},
		{numbered(config.MaxKeys+1, "k%d: %d\n"), "past the limit of 1000 keys"},
		{"{" + numbered(config.MaxKeys+1, "k%d: %d,") + "}", "past the limit of 1000 keys"},
		{strings.Repeat("k", config.MaxKeyLength+1) + ": 1", "past the limit of 256 bytes"},
		{"a0: &a0 x\n" + numbered(40, "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d, *a%[1]d]\n"), "with its aliases written out"},
		{"catalogs: {c: {type: glue}}\npolicies:\n" + numbered(config.MaxPolicies+1, "- {name: p%d, priority: %d}\n"), "past the limit of 1000"},
	} {
		_, _, err := parse(c[0])
		wantLine(t, fmt.Sprint(err), c[1])
	}
}
