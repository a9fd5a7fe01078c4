package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"

	"icetender/internal/control/ops/doctor"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/model/policy"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

// clinic is a REST catalog "lake" whose tables are in namespace db, on S3.
type clinic struct {
	*testing.T
	s3      *testbed.S3
	server  *restcatalog.Server
	config  *policy.Config
	options doctor.Options
}

func newClinic(t *testing.T, attach ...string) *clinic {
	c := &clinic{T: t, s3: testbed.NewS3(t, "lake", "data"), server: restcatalog.New(t, restcatalog.Options{})}
	c.s3.SetLifecycle(abortsUploads)
	c.config = &policy.Config{
		Catalogs: map[string]policy.Catalog{"lake": {Name: "lake", Kind: policy.REST, Properties: c.server.Properties(), Auth: "files"}},
		Auth:     map[string]policy.Auth{"files": c.s3.Properties()},
		Policies: []policy.Policy{{Name: "compact", Type: "compaction", Attach: attach, Enabled: true, Engine: policy.Auto}},
	}
	return c
}

func (c *clinic) table(name, location string, properties iceberg.Properties) table.Metadata {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	metadata, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, properties)
	if err != nil {
		c.Fatal(err)
	}
	c.server.Put([]string{"db"}, name, location+"/metadata/0.metadata.json", metadata)
	return metadata
}

// want checks the findings that are not OK, each as "severity check tables".
func (c *clinic) want(troubles ...string) []doctor.Finding {
	c.Helper()
	findings := doctor.Check(c.Context(), c.config, c.options)
	var got []string
	for _, f := range findings {
		if (f.Advice == "") != (f.Severity == doctor.OK) || f.Message == "" || f.Catalog != "lake" && f.Check != "quota" {
			c.Errorf("incomplete finding %+v", f)
		}
		if f.Severity != doctor.OK {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Check, " ", f.Tables))
		}
	}
	if diff := cmp.Diff(troubles, got); diff != "" {
		c.Errorf("%s\n%+v", diff, findings)
	}
	if doctor.Failed(findings) != strings.Contains(fmt.Sprint(troubles), "error") {
		c.Error("Failed disagrees with the findings")
	}
	return findings
}

func TestAHealthyCatalogIsProbedOncePerKindOfFolderAndLeftAsItWas(t *testing.T) {
	c := newClinic(t, "lake")
	c.table("a", "s3://lake/a", iceberg.Properties{table.WriteDataPathKey: "s3://data/a"})
	c.table("a2", "s3://lake/a2", nil)
	c.want()
	if diff := cmp.Diff(map[string]int{"PutObject": 3, "GetObject": 3, "ListObjects": 5, "DeleteObjects": 3, "GetBucketVersioning": 2, "GetBucketLifecycleConfiguration": 2}, c.s3.TakeCounts()); diff != "" {
		t.Error(diff)
	}
	for _, bucket := range []string{"s3://lake", "s3://data"} {
		for object, err := range drivers.New(c.s3.Properties()).List(t.Context(), bucket) {
			t.Errorf("left %s, %v", object.Path, err)
		}
	}
}

func TestEachMissingPermissionIsNamed(t *testing.T) {
	for _, denied := range []struct{ operation, check, action string }{
		{"GetObject", "read", "s3:GetObject"}, {"PutObject", "write", "s3:PutObject"},
		{"ListObjects", "list", "s3:ListBucket"}, {"DeleteObjects", "delete", "s3:DeleteObject"},
	} {
		c := newClinic(t, "lake.db")
		c.table("a", "s3://lake/a", nil)
		c.s3.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if testbed.Operation(r) != denied.operation {
				return false
			}
			testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
			return true
		})
		findings := c.want("error " + denied.check + " [lake.db.a]")
		if !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return strings.Contains(f.Advice, denied.action) }) {
			t.Errorf("no advice names %s", denied.action)
		}
	}
}

func TestAPolicysOwnAuthProfileIsTried(t *testing.T) {
	c := newClinic(t, "lake")
	c.table("a", "s3://lake/a", nil)
	c.config.Auth["other"] = policy.Auth{"credential": "maintainer:wrong"}
	c.config.Policies = append(c.config.Policies, policy.Policy{Name: "expire", Type: "snapshot-expiry", Attach: []string{"lake"}, Enabled: true, Auth: "other"})
	c.want("error catalog []")
}

func TestAMissingTableAndAnUnsupportedStore(t *testing.T) {
	c := newClinic(t, "lake.db.absent", "lake.db.a")
	c.table("a", "hdfs://cluster/a", nil)
	c.want("error table [lake.db.absent]", "error write [lake.db.a]")
}

func TestTablesThatShareALocation(t *testing.T) {
	c := newClinic(t, "lake.db.a", "lake.db.outer")
	for name, location := range map[string]string{
		"a": "s3://lake/a", "twin": "s3a://lake/a/", "a2": "s3://lake/a2", "outer": "s3://lake/t", "between": "s3://lake/t-1", "inner": "s3://lake/t/inner",
	} {
		c.table(name, location, nil)
	}
	c.want("warning shared-location [lake.db.a lake.db.twin]", "warning shared-location [lake.db.outer lake.db.inner]")
}

func TestATableThatStopsAllDeletingIsNamedUntilItIsUnrelated(t *testing.T) {
	c := newClinic(t, "lake.db.a")
	c.table("a", "s3://lake/a", nil)
	c.table("secret", "s3://lake/secret", nil)
	c.server.Intercept.Store(new(func(r *http.Request) int {
		if r.PathValue("table") == "secret" {
			return http.StatusForbidden
		}
		return 0
	}))
	c.want()

	c.config.Policies[0].Type = "snapshot-expiry"
	c.want("error ownership [lake.db.secret]")

	waived := c.config.Catalogs["lake"]
	waived.Unrelated = []string{"lake.db.secret"}
	c.config.Catalogs["lake"] = waived
	c.want()
}

func TestS3TablesAreNotProbed(t *testing.T) {
	c := newClinic(t, "lake")
	c.table("a", "s3://8f2c--table-s3", nil)
	if c.want("warning s3-tables [lake.db.a]"); len(c.s3.TakeCounts()) > 0 {
		t.Error("the table bucket was probed")
	}
}

func TestSparkOutOfReachMattersAsMuchAsSparkIsNeeded(t *testing.T) {
	for engine, want := range map[policy.Engine][]string{policy.Native: nil, policy.Auto: {"warning spark []"}, policy.Spark: {"error spark []"}} {
		c := newClinic(t, "lake")
		c.table("a", "s3://lake/a", nil)
		c.config.Policies[0].Engine = engine
		c.options.SparkUnreachable = func(policy.Catalog) string { return "it has no VPC" }
		c.want(want...)
	}
}

func TestWhatWasNotCheckedIsSaid(t *testing.T) {
	c := newClinic(t, "lake")
	c.want("warning policies []")
	c.table("a", "s3://lake/a", nil)
	c.table("b", "s3://lake/b", nil)
	c.options.MaxTables = 1
	c.want("warning coverage []")
}

func TestLakeFormationAndGlueOptimizers(t *testing.T) {
	c := newClinic(t, "lake.db")
	metadata := c.table("a", "s3://lake/a", nil)
	text, err := json.Marshal(metadata)
	if err != nil {
		t.Fatal(err)
	}
	location, err := catalog.WriteMetadata(t.Context(), drivers.New(c.s3.Properties()), metadata, text, "")
	if err != nil {
		t.Fatal(err)
	}
	definition := fmt.Sprintf(`{"Name": "a", "CatalogId": "1", "VersionId": "1", "IsRegisteredWithLakeFormation": true, "Parameters": {"table_type": "ICEBERG", "metadata_location": %q}}`, location)
	glue := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Type string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		if r.Header.Get("X-Amz-Target") == "AWSGlue.UpdateTable" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = fmt.Fprint(w, map[string]string{
			"AWSGlue.UpdateTable":       `{"__type": "ConcurrentModificationException"}`,
			"AWSGlue.GetDatabases":      `{"DatabaseList": [{"Name": "db"}]}`,
			"AWSGlue.GetTables":         `{"TableList": [` + definition + `]}`,
			"AWSGlue.GetTable":          `{"Table": ` + definition + `}`,
			"AWSGlue.GetTableOptimizer": fmt.Sprintf(`{"TableOptimizer": {"configuration": {"enabled": %t}}}`, request.Type != "retention"),
		}[r.Header.Get("X-Amz-Target")])
	}))
	defer glue.Close()
	c.config.Catalogs["lake"] = policy.Catalog{Name: "lake", Kind: policy.Glue, Auth: "files", Properties: map[string]string{
		"glue.endpoint": glue.URL, "glue.region": testbed.Region, "glue.access-key-id": "id", "glue.secret-access-key": "key",
	}}
	c.config.Policies = append(c.config.Policies, policy.Policy{Name: "expire", Type: "snapshot-expiry", Attach: []string{"lake"}, Enabled: true})
	c.want("warning glue-optimizer [lake.db.a]", "warning lake-formation [lake.db.a]")
}
