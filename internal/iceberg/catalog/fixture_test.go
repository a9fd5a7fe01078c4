package catalog_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a catalog of one kind, with a way to put tables in it behind the code under test.
type site struct {
	access    policy.Access
	warehouse string
	files     storage.FS
	put       func(t *testing.T, n name.Table, location string, metadata table.Metadata)
	nests     bool
}

func accessTo(kind string, properties map[string]string) policy.Access {
	return policy.Access{Catalog: policy.Catalog{Name: "lake", Kind: kind, Properties: properties}}
}

func with(properties map[string]string, key, value string) map[string]string {
	properties = maps.Clone(properties)
	properties[key] = value
	return properties
}

func named(parts ...string) name.Table {
	return name.Table{Catalog: "lake", Namespace: parts[:len(parts)-1], Name: parts[len(parts)-1]}
}

func (s site) open(t *testing.T) *catalog.Catalog {
	t.Helper()
	c, err := catalog.Open(t.Context(), s.access, secret.NewResolver())
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func emptyTable(t *testing.T, location string, properties iceberg.Properties) table.Metadata {
	t.Helper()
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	metadata, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, properties)
	must(t, err)
	return metadata
}

// create makes a table in a folder whose name a URL library would escape.
func (s site) create(t *testing.T, n name.Table, properties iceberg.Properties) {
	t.Helper()
	metadata := emptyTable(t, s.warehouse+"/é a%2Fb/"+n.String(), properties)
	text, err := json.Marshal(metadata)
	must(t, err)
	location, err := catalog.WriteMetadata(t.Context(), s.files, metadata, text, "")
	must(t, err)
	s.put(t, n, location, metadata)
}

func load(t *testing.T, c *catalog.Catalog, n name.Table) catalog.Loaded {
	t.Helper()
	loaded, err := c.Load(t.Context(), n)
	must(t, err)
	return loaded
}

// advance commits snapshot id on main, as a writer that loaded base would.
func advance(t *testing.T, c *catalog.Catalog, base catalog.Loaded, id int64, more ...table.Requirement) (catalog.Loaded, error) {
	var parent *int64
	if current := base.Metadata.CurrentSnapshot(); current != nil {
		parent = &current.SnapshotID
	}
	snapshot := &table.Snapshot{
		SnapshotID: id, ParentSnapshotID: parent, SequenceNumber: base.Metadata.LastSequenceNumber() + 1,
		TimestampMs: time.Now().UnixMilli(), ManifestList: "list.avro", Summary: &table.Summary{Operation: table.OpAppend},
	}
	return c.Commit(t.Context(), base, append(more, table.AssertRefSnapshotID(table.MainBranch, parent)), document.Edit{Snapshot: snapshot})
}

func wantFailure(t *testing.T, err error, code string, words ...string) {
	t.Helper()
	ending, ok := errors.AsType[*outcome.Ending](err)
	if !ok || ending.Code != code || ending.Outcome != outcome.Failed || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v (%s), want one line with code %s", err, outcome.CodeOf(err), code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

const createTables = `CREATE TABLE iceberg_tables (catalog_name VARCHAR(255), table_namespace VARCHAR(255), table_name VARCHAR(255),
	metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), PRIMARY KEY (catalog_name, table_namespace, table_name));
	CREATE TABLE iceberg_namespace_properties (catalog_name VARCHAR(255), namespace VARCHAR(255))`

func sqlSite(t *testing.T, driver, source, uri string) (site, *sql.DB) {
	db, err := sql.Open(driver, source)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	_, err = db.Exec(createTables)
	must(t, err)
	return site{
		access: accessTo(policy.SQL, map[string]string{"uri": uri}), warehouse: "file://" + t.TempDir(), files: drivers.New(nil), nests: true,
		put: func(t *testing.T, n name.Table, location string, _ table.Metadata) {
			_, err := db.Exec(`INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES ('lake', $1, $2, $3)
				ON CONFLICT (catalog_name, table_namespace, table_name) DO UPDATE SET metadata_location = $3`, strings.Join(n.Namespace, "."), n.Name, location)
			must(t, err)
		},
	}, db
}

func sqliteSite(t *testing.T) (site, *sql.DB) {
	path := filepath.Join(t.TempDir(), "my catalog #1.db")
	return sqlSite(t, "sqlite", path+"?_pragma=synchronous(off)", "sqlite:///"+path)
}

func restSite(t *testing.T, options restcatalog.Options) (site, *restcatalog.Server) {
	if options.Warehouse == "" {
		options.Warehouse = "file://" + t.TempDir()
	}
	server := restcatalog.New(t, options)
	return site{
		access: accessTo(policy.REST, server.Properties()), warehouse: options.Warehouse, files: drivers.New(options.S3), nests: true,
		put: func(_ *testing.T, n name.Table, location string, metadata table.Metadata) {
			server.Put(n.Namespace, n.Name, location, metadata)
		},
	}, server
}

func glueSite(t *testing.T) (site, *testbed.AWS, *glue.Client) {
	aws := testbed.Moto(t)
	aws.CreateBucket(t, "lake")
	cfg, err := s3.AWSConfig(t.Context(), aws.Properties(), "glue")
	must(t, err)
	api := glue.NewFromConfig(cfg, func(o *glue.Options) { o.BaseEndpoint = &aws.URL })
	databases, tables := map[string]bool{}, map[string]bool{}
	return site{
		access: accessTo(policy.Glue, aws.Properties()), warehouse: "s3://lake/wh", files: drivers.New(aws.Properties()),
		put: func(t *testing.T, n name.Table, location string, _ table.Metadata) {
			database := &n.Namespace[0]
			if !databases[*database] {
				_, err := api.CreateDatabase(t.Context(), &glue.CreateDatabaseInput{DatabaseInput: &types.DatabaseInput{Name: database}})
				must(t, err)
			}
			if tables[n.String()] {
				_, err := api.DeleteTable(t.Context(), &glue.DeleteTableInput{DatabaseName: database, Name: &n.Name})
				must(t, err)
			}
			databases[*database], tables[n.String()] = true, true
			_, err := api.CreateTable(t.Context(), &glue.CreateTableInput{DatabaseName: database, TableInput: &types.TableInput{
				Name: &n.Name, Description: new("Orders, by the day"), Owner: new("finance"), TableType: new("EXTERNAL_TABLE"), Retention: 7,
				Parameters:        map[string]string{"table_type": "iceberg", "metadata_location": location, "classification": "gold"},
				StorageDescriptor: &types.StorageDescriptor{Location: new("s3://lake/wh"), Columns: []types.Column{{Name: new("id"), Type: new("bigint"), Comment: new("the key")}}},
			}})
			must(t, err)
		},
	}, aws, api
}
