package cli_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"icetender/internal/maintenance/runner"
)

func TestInitStartsFromPyIcebergWithoutItsSecrets(t *testing.T) {
	p := newProject(t)
	p.ok("init")
	p.mentions(p.ok("validate"), "is valid: 1 catalog, 4 policies")
	p.write(".pyiceberg.yaml", "catalog:\n  edge:\n    uri: http://127.0.0.1:1/catalog\n    credential: me:hunter22\n")
	said := p.ok("init", "--force")
	if p.mentions(p.read("icetender.yaml"), "edge:", "${env:"); strings.Contains(said+p.read("icetender.yaml"), "hunter22") {
		t.Error("the secret was copied")
	}
	p.mentions(p.ok("validate", "--json"), `"valid": true`)
	p.edit("type: compaction", "type: compactoin")
	p.mentions(p.expect(2, "validate", "--json").out.String(), `"valid": false`, "did you mean")
	p.mentions(p.ok("validate", "--schema"), `"$schema"`)
}

func TestImportWritesAValidConfiguration(t *testing.T) {
	p := newProject(t)
	importing := p.command("import", "-", "--catalog", "lake", "--output", "icetender.yaml")
	importing.cmd.Stdin = strings.NewReader(`{"DatabaseName": "sales", "TableName": "orders",
		"TableOptimizer": {"type": "compaction", "configuration": {"enabled": true}}}`)
	p.must(importing.cmd.Start())
	p.mentions(importing.exits(0).out.String(), "Wrote 1 policy")
	p.mentions(p.read("icetender.yaml"), "lake.sales.orders")
	p.ok("validate")
}

func TestApplyShowsTheDifferenceAndPublishesOnce(t *testing.T) {
	p := newProject(t, "orders")
	p.mentions(p.ok("apply"), "+ catalog demo", "+ policy compact", "Published version 1")
	p.mentions(p.ok("apply"), "No change")
	p.edit("retain-last: 1", "retain-last: 5")
	p.edit("name: sweep", "name: tidy")
	p.mentions(p.ok("apply", "--dry-run"), "~ policy expire ~ options.retain-last: 1 → 5", "- policy sweep", "+ policy tidy", "published nothing")
	p.mentions(p.ok("apply", "--json"), `"published": true`, `"version": 2`)
}

func TestInspectExplainAndDoctorDescribeATable(t *testing.T) {
	p := newProject(t, "orders")
	p.mentions(p.ok("inspect", "demo.sales"), "18 files in 3 partitions", "region=emea 6", "compaction compact recommended")
	inspected := decode[struct{ Tables []runner.Inspection }](p, p.ok("inspect", orders, "--json")).Tables
	if len(inspected) != 1 || inspected[0].Sample.DataFiles != 18 || len(inspected[0].Advice) != 4 {
		t.Errorf("inspect gave %+v", inspected)
	}
	p.mentions(p.expect(1, "inspect", "demo.sales.none").err.String(), "does not exist")
	p.mentions(p.ok("doctor"), "0 errors")
	if _, err := os.Stat(filepath.Join(p.dir, ".icetender")); err == nil {
		t.Error("looking made a state")
	}
	p.edit("policies:", "policies:\n  - {name: nightly, type: compaction, attach: [demo.sales], timeTrigger: '@daily', options: {min-input-files: 2}}")
	p.mentions(p.ok("explain", orders), "policy nightly, attached to the namespace demo.sales", "next due", "min-input-files 2 (policy)", "policy compact, on demo, is overridden by a policy nearer to the table")
}

func TestInspectAndARunSayHowMuchAFilterReads(t *testing.T) {
	p := newProject(t, "orders")
	p.edit("policies:", "policies:\n  - {name: order, type: compaction, attach: [demo.sales], options: {strategy: sort, sort-order: REGION}}")
	p.mentions(p.ok("inspect", orders), "SORT COLUMN", "region 33% of the table")
	p.mentions(p.ok("run", "--only", "compaction"), "READ BY A FILTER FOR ONE VALUE", orders+" region 33% → 33%")
	id := p.expect(0, "runs", "--json").runs()[0].ID
	p.mentions(p.ok("show", id), "a filter for one value of region reads 33% → 33% of the table")
}

func TestCompletionOffersNamesRunsAndTypes(t *testing.T) {
	p := newProject(t, "orders")
	id := p.expect(0, "run", "--dry-run", "--json").runs()[0].ID
	p.mentions(p.ok("completion", "bash"), "__start_icetender")
	p.mentions(p.ok("__complete", "explain", ""), orders)
	p.mentions(p.ok("__complete", "show", ""), id)
	p.mentions(p.ok("__complete", "run", "--only", ""), "snapshot-expiry")
	p.mentions(p.ok("__complete", "pause", "--policy", ""), "sweep")
}

func TestAMissingStackNeverFallsBackToTheLocalState(t *testing.T) {
	p := newProject(t)
	p.write("icetender.yaml", "catalogs: {lake: {type: glue}}\npolicies: [{name: compact, type: compaction, attach: [lake]}]\n")
	cloudFormation := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, "<ErrorResponse><Error><Code>ValidationError</Code><Message>Stack with id prod does not exist</Message></Error></ErrorResponse>")
	}))
	defer cloudFormation.Close()
	t.Setenv("AWS_ENDPOINT_URL", cloudFormation.URL)
	for _, line := range []string{
		"run", "inspect lake", "explain lake.a.b", "validate", "apply", "doctor", "runs", "show r-1", "cancel r-1",
		"release lake.a.b --force", "pause", "resume", "ui",
	} {
		p.mentions(p.expect(1, strings.Fields(line+" --stack prod")...).err.String(), "stack prod: there is no stack of that name")
	}
	if files := p.files("."); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}
