package emr_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"icetender/internal/engine/spark/submit"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
	"icetender/localstack/emr"
	"icetender/localstack/emulator"
)

// orderConfiguration takes the two catalogs' addresses, S3's, and the size that the tables' files already have.
// At such a size Spark misjudges what it has written, and the wide band keeps it from cutting files short.
const orderConfiguration = `
catalogs:
  oauth: {type: rest, uri: "%[1]s", s3.endpoint: "%[3]s", auth: client}
  signed: {type: rest, uri: "%[2]s", s3.endpoint: "%[3]s", auth: key, rest.sigv4-enabled: true, rest.signing-name: execute-api, rest.signing-region: us-east-1}
auth:
  client: {credential: "${secretsmanager:icetender/client}"}
  key: {client.access-key-id: "${secretsmanager:icetender/key-id}", client.secret-access-key: "${secretsmanager:icetender/key}"}
policies:
  - name: sort
    type: compaction
    attach: [oauth]
    engine: spark
    options:
      strategy: sort
      sort-order: x DESC, "it's a; note"
      where: '"it''s a; note" > ''a''''; --'' OR "it''s a; note" = ''"); DROP TABLE x.y; --'''
      target-file-size-bytes: %[4]d
      max-file-size-bytes: 2MiB
  - {name: zorder, type: compaction, attach: [signed], engine: spark, options: {strategy: zorder, sort-order: "x, y", target-file-size-bytes: %[4]d, max-file-size-bytes: 2MiB}}
  - {name: pack, type: compaction, attach: [oauth, signed], commitTrigger: true, options: {min-input-files: 2, target-file-size-bytes: 1MiB, max-file-size-bytes: 2MiB}}
`

func TestSparkSuiteOrdersTablesInRESTCatalogs(t *testing.T) {
	needSuite(t)
	w := deploy(t, map[string]string{"SparkSubnetIds": "subnet-0123456789abcdef0", "SecurityGroupIds": "sg-0123456789abcdef0"})
	for id, value := range map[string]string{"icetender/client": restcatalog.Credential, "icetender/key-id": testbed.AccessKey, "icetender/key": testbed.SecretKey} {
		_, err := secretsmanager.NewFromConfig(w.AWS(emulator.Admin)).CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: &id, SecretString: &value})
		must(t, err)
	}
	const files, rows = 8, 2000
	create := func(catalog, signingName string, of name.Table) (table, contents) {
		storage := map[string]string{"s3.endpoint": w.URL, "s3.region": testbed.Region, "s3.access-key-id": testbed.AccessKey, "s3.secret-access-key": testbed.SecretKey}
		server := restcatalog.New(t, restcatalog.Options{Warehouse: "s3://" + w.Bucket + "/" + catalog, S3: storage, SigV4: signingName})
		of.Catalog = catalog
		made := table{of, server.Properties()}
		maps.Copy(made.catalog, storage)
		return made, w.write(t, made, "s3://"+w.Bucket+"/"+catalog, files, rows)
	}
	sorted, unsorted := create("oauth", "", name.Table{Namespace: []string{"it's a.b"}, Name: `x.y"; DROP TABLE z; --`})
	zOrdered, scattered := create("signed", "execute-api", name.Table{Namespace: []string{"sales"}, Name: "orders"})
	configuration := fmt.Sprintf(orderConfiguration, likeJava(t, sorted.catalog["uri"]), zOrdered.catalog["uri"], w.URL, unsorted.FileBytes)
	ordersOnly, _, _ := strings.Cut(configuration, "  - {name: pack")

	for _, c := range []struct {
		table
		before contents
		// The most files that a narrow range of x, and of y, may read afterwards.
		forX, forY int
	}{{sorted, unsorted, 2, files + 1}, {zOrdered, scattered, files - 1, files - 1}} {
		t.Run(c.Catalog, func(t *testing.T) {
			if c.before.ReadForX != files || c.before.ReadForY != files {
				t.Fatalf("the files do not all overlap: %+v", c.before)
			}
			w.Apply(t, ordersOnly)
			w.CLI(t, "run", c.String())
			w.awaitJobs(t)
			r := w.wantRuns(t, c.table, "succeeded done")
			job, after := w.wantJob(t, r, "SUCCESS"), w.wantRows(t, c.table, c.before)
			t.Logf("a narrow range read %d of %d files; it now reads %d for x and %d for y, of %d", files, files, after.ReadForX, after.ReadForY, after.Files)
			if after.Files < files-1 || after.ReadForX > c.forX || after.ReadForY > c.forY {
				t.Errorf("the table went from %+v to %+v", c.before, after)
			}
			if step := r.Steps[0]; step.Engine != policy.Spark || !strings.Contains(step.EngineReason, "asks for Spark") {
				t.Errorf("the step ran on %s because %q", step.Engine, step.EngineReason)
			}
			parameters, _ := json.Marshal(job.Request.JobDriver)
			stored, _ := json.Marshal(r)
			_, secret, _ := strings.Cut(restcatalog.Credential, ":")
			if seen := fmt.Sprint(string(parameters), job.Request.Tags, readLog(t, job), w.Log(), string(stored)); strings.Contains(seen, secret) {
				t.Errorf("the secret is in the job's parameters, a log or the run:\n%s", seen)
			}
			if strings.Contains(string(parameters), "DROP") {
				t.Errorf("a name or a filter is in the job's parameters: %s", parameters)
			}

			// The native engine finds Spark's files in order.
			w.Apply(t, strings.ReplaceAll(ordersOnly, "engine: spark", "engine: auto"))
			w.CLI(t, "run", c.String())
			if again := w.wantRuns(t, c.table, "succeeded done", "succeeded not-needed"); len(w.jobsOf(again)) > 0 {
				t.Error("a job was started for a table that needs nothing")
			}

			// To this policy every sorted file is small.
			w.Apply(t, strings.ReplaceAll(configuration, fmt.Sprint("target-file-size-bytes: ", unsorted.FileBytes), "target-file-size-bytes: 1MiB"))
			appended := w.write(t, c.table, "", 2, 10)
			w.Advance(time.Second)
			w.notify(t, c.table)
			w.wantRuns(t, c.table, "succeeded done", "succeeded not-needed", "succeeded done")
			if packed := w.wantRows(t, c.table, appended); packed.Files != after.Files+1 || packed.ReadForX > after.ReadForX+1 {
				t.Errorf("bin-packing took the sorted table from %+v to %+v", after, packed)
			}
		})
	}
}

func TestSparkSuiteRunUsesALocalSparkSubmit(t *testing.T) {
	needSuite(t)
	testbed.Tool(t, "spark/jars")
	dir, python := t.TempDir(), startPyIceberg(t, nil)
	orders := table{name.Table{Catalog: "lake", Namespace: []string{"sales"}, Name: "orders"}, map[string]string{"type": "sql", "uri": "sqlite:///" + dir + "/catalog.db"}}
	before := python.write(t, orders, "file://"+dir+"/orders", 4, 2000)
	must(t, os.WriteFile(filepath.Join(dir, "icetender.yaml"), fmt.Appendf(nil, `
catalogs:
  lake: {type: sql, uri: "%s"}
policies:
  - {name: sort, type: compaction, attach: [lake], engine: spark, options: {strategy: sort, sort-order: y, target-file-size-bytes: %d}}
`, orders.catalog["uri"], before.FileBytes), 0o600))

	sparkSubmit, jars, env := emr.Installed()
	step := func(args ...string) run.StepReport {
		cmd := exec.CommandContext(t.Context(), testbed.Binary(t), append([]string{"run", "--json"}, args...)...)
		cmd.Dir, cmd.Env = dir, testbed.Env(append(env, submit.JarsVariable+"="+jars, submit.CommandVariable+"=", "SPARK_LOCAL_DIRS="+dir)...)
		out, err := cmd.Output()
		var printed struct{ Runs []run.Report }
		if json.Unmarshal(out, &printed) != nil || len(printed.Runs) != 1 {
			t.Fatalf("icetender run: %v\n%s", err, out)
		}
		return printed.Runs[0].Steps[0]
	}
	if alone := step(); alone.Outcome != outcome.Refused || !strings.Contains(*alone.Reason, "asks for Spark") {
		t.Errorf("without Spark the sort was %s: %s", alone.Outcome, *alone.Reason)
	}
	if first := step("--spark-submit", sparkSubmit); first.Outcome != outcome.Done || *first.Engine != policy.Spark {
		t.Fatalf("the sort was %s: %s", first.Outcome, *first.Reason)
	}
	if after := python.wantRows(t, orders, before); after.ReadForY > 2 || after.Files < 3 {
		t.Errorf("the table went from %+v to %+v", before, after)
	}
	if second := step("--spark-submit", sparkSubmit); second.Outcome != outcome.NotNeeded {
		t.Errorf("the second sort was %s: %s", second.Outcome, *second.Reason)
	}
}

// likeJava fronts a REST catalog so that it reads a + in a path as a space, as Iceberg's Java servers do
// and its Java client expects.
func likeJava(t *testing.T, uri string) string {
	target, err := url.Parse(uri)
	must(t, err)
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.URL.RawPath = strings.ReplaceAll(r.In.URL.EscapedPath(), "+", "%20")
		r.Out.URL.Path, _ = url.PathUnescape(r.Out.URL.RawPath)
	}})
	t.Cleanup(front.Close)
	return front.URL
}

func readLog(t *testing.T, job emr.Job) string {
	t.Helper()
	log, err := os.ReadFile(job.Log)
	must(t, err)
	return string(log)
}
