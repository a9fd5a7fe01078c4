package acceptance

import (
	"maps"
	"slices"
	"testing"
	"time"

	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

var everyKind = []string{"plain", "format_one", "partitioned", "every_type", "evolved_schema", "evolved_spec", "odd_values", "imported", "refs"}

// described is a table as testdata/tables.py reads it.
type described struct {
	// Reads are digests of the rows on each ref, and under some filters.
	Reads map[string]string
	// Files maps each live data file to what is wrong with it.
	Files                map[string][]string
	Manifests, Snapshots int
	Stray                bool
}

// maintain has PyIceberg write the tables, runs all four types, and has PyIceberg judge the result.
func maintain(t *testing.T, properties map[string]string, tables ...string) {
	describe := func(verb string) map[string]described {
		return python[map[string]described](t, "tables.py", append([]string{verb, asJSON(properties)}, tables...)...)
	}
	before := describe("write")
	// S3 gives a file's time in whole seconds, and the stray files have to be in the past.
	written := time.Now()
	testbed.Eventually(t, "the next second", func() bool { return time.Since(written) > time.Second })

	p := newProject(t, properties, "0s", "0s")
	p.expect(t, 0, "verify", "lake", "--deep")
	runs, code := p.run(t)
	if code != 0 || len(runs) != len(tables) {
		t.Fatalf("exit code %d: %s", code, asJSON(runs))
	}
	for table, after := range describe("read") {
		was := before[table]
		if !maps.Equal(after.Reads, was.Reads) {
			t.Errorf("%s reads\n%v, and read\n%v", table, after.Reads, was.Reads)
		}
		if len(after.Files) >= len(was.Files) || after.Manifests >= was.Manifests || after.Snapshots >= was.Snapshots {
			t.Errorf("%s: files %d to %d, manifests %d to %d, snapshots %d to %d", table,
				len(was.Files), len(after.Files), was.Manifests, after.Manifests, was.Snapshots, after.Snapshots)
		}
		if !was.Stray || after.Stray {
			t.Errorf("%s: the stray file was there: %t, and is: %t", table, was.Stray, after.Stray)
		}
		for path, faults := range after.Files {
			if _, old := was.Files[path]; !old && len(faults) > 0 {
				t.Errorf("%s: %s has the wrong %q", table, path, faults)
			}
		}
	}

	p.expect(t, 0, "verify", "lake", "--deep")
	runs, _ = p.run(t, "--only", "compaction,manifest-rewrite")
	for _, r := range runs {
		if slices.ContainsFunc(r.Steps, func(s run.StepReport) bool { return s.Outcome != outcome.NotNeeded }) {
			t.Errorf("a second run found work: %s", asJSON(r))
		}
	}
}

func typed(kind string, properties map[string]string) map[string]string {
	properties["type"] = kind
	return properties
}

func TestOnDiskWithTheSQLCatalog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	maintain(t, typed("sql", map[string]string{"uri": "sqlite:///" + dir + "/catalog.db", "warehouse": "file://" + dir}), everyKind...)
}

func TestOnS3WithGlue(t *testing.T) {
	t.Parallel()
	aws := testbed.Moto(t)
	aws.CreateBucket(t, "lake")
	aws.CreateBucket(t, "elsewhere")
	properties := typed("glue", aws.Properties())
	properties["warehouse"] = "s3://lake/warehouse"
	maintain(t, properties, append(everyKind, "other_bucket")...)
}

func TestWithARESTCatalogThatDemandsOAuth2(t *testing.T) {
	t.Parallel()
	maintain(t, typed("rest", restcatalog.New(t, restcatalog.Options{}).Properties()), everyKind...)
}

func TestWithSigV4(t *testing.T) {
	t.Parallel()
	maintain(t, typed("rest", restcatalog.New(t, restcatalog.Options{SigV4: "glue"}).Properties()), "partitioned")
}

func TestWithVendedCredentialsAlone(t *testing.T) {
	t.Parallel()
	s3 := testbed.NewS3(t, "lake")
	own := s3.Properties()
	own["s3.access-key-id"] = "the-servers-own"
	server := restcatalog.New(t, restcatalog.Options{Warehouse: "s3://lake/warehouse", S3: own, Vend: time.Hour})
	s3.Intercept(server.Guard)
	properties := typed("rest", server.Properties())
	properties["s3.endpoint"], properties["s3.region"] = s3.URL, testbed.Region
	maintain(t, properties, "partitioned")
}
