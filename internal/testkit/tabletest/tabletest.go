// Package tabletest builds real Iceberg tables for tests, in a real SQL catalog, and injects faults.
//
// Rows are read back by iceberg-go, which shares no code with icetender's manifests or its rewrite.
package tabletest

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/json"
	"maps"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// Site is a SQL catalog named "lake", and its warehouse.
type Site struct {
	Access    policy.Access
	Warehouse string
	// Files and Catalog are the test's own way in. Intercept does not see them.
	Files   storage.FS
	Catalog *catalog.Catalog

	t       testing.TB
	db      *sql.DB
	watched table.Source
	hook    atomic.Pointer[Hook]
}

// New makes a lake on disk, which other processes can open.
func New(t testing.TB) *Site { return open(t, "file://"+t.TempDir(), drivers.New(nil)) }

// OnS3 makes a lake under an s3:// folder, which the properties reach.
func OnS3(t testing.TB, warehouse string, properties map[string]string) *Site {
	return open(t, warehouse, drivers.New(properties))
}

// InMemory makes a quicker lake whose files are in memory, under s3:// paths.
func InMemory(t testing.TB) *Site {
	return open(t, "s3://warehouse", &memory{files: map[string]blob{}})
}

func open(t testing.TB, warehouse string, files storage.FS) *Site {
	path := filepath.Join(t.TempDir(), "catalog.db")
	l := &Site{t: t, Warehouse: warehouse, Files: files}
	l.Access.Catalog = policy.Catalog{Name: "lake", Kind: policy.SQL, Properties: map[string]string{"uri": "sqlite:///" + path, "warehouse": warehouse}}
	var err error
	l.db, err = sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	l.must(err)
	t.Cleanup(func() { l.must(l.db.Close()) })
	l.exec(`CREATE TABLE iceberg_tables (catalog_name TEXT, table_namespace TEXT, table_name TEXT, metadata_location TEXT,
		previous_metadata_location TEXT, PRIMARY KEY (catalog_name, table_namespace, table_name));
		CREATE TABLE iceberg_namespace_properties (catalog_name TEXT, namespace TEXT, property_key TEXT, property_value TEXT);
		INSERT INTO iceberg_namespace_properties VALUES ('lake', 'db', 'exists', 'true')`)
	over := func(files storage.FS) *catalog.Catalog {
		pool := &catalog.Pool{WrapFiles: func(storage.FS) storage.FS { return files }}
		t.Cleanup(func() { l.must(pool.Close()) })
		c, err := pool.Open(t.Context(), l.Access)
		l.must(err)
		return c
	}
	l.Catalog, l.watched = over(files), watchedSource{l, over(watchedFiles{l, files})}
	return l
}

func (l *Site) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *Site) exec(query string, args ...any) {
	l.t.Helper()
	_, err := l.db.Exec(query, args...)
	l.must(err)
}

// Open is the catalog as one run sees it, through Intercept's hook.
func (l *Site) Open() *table.Catalog { return table.NewCatalog(l.watched) }

// Options describe a new table. The zero value is an unpartitioned table of format 2, with Schema.
type Options struct {
	Version    int
	Schema     *iceberg.Schema
	Partition  []Field
	Properties map[string]string
	// Location is under the warehouse unless it is set.
	Location string
}

// Field is a partition field. Its Transform is spelled as in metadata, such as "bucket[4]"; "" is the identity.
type Field struct{ Column, Transform string }

// ByKind partitions Schema by its column "kind".
var ByKind = []Field{{Column: "kind"}}

// Schema is the default: id long, kind string and note string, all optional.
var Schema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 2, Name: "kind", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 3, Name: "note", Type: iceberg.PrimitiveTypes.String},
)

// Table is a table's name in a Lake. Each method works on its current version, and ends the test on an error.
type Table struct {
	*Site
	Name name.Table
	// RowGroupRows, unless 0, is the most rows in a row group of the files that Write makes.
	RowGroupRows int64

	last atomic.Pointer[catalog.Loaded]
}

// Create makes the table lake.db.<table>, in place of any that had the name.
func (l *Site) Create(tableName string, o Options) *Table {
	l.t.Helper()
	schema, properties := cmp.Or(o.Schema, Schema), iceberg.Properties{"format-version": strconv.Itoa(cmp.Or(o.Version, 2))}
	maps.Copy(properties, o.Properties)
	spec := l.spec(0, iceberg.PartitionDataIDStart, schema, o.Partition, nil)
	metadata, err := icetable.NewMetadata(schema, &spec, icetable.UnsortedSortOrder, cmp.Or(o.Location, l.Warehouse+"/db/"+tableName), properties)
	l.must(err)
	return l.Register(tableName, l.writeMetadata(metadata, ""))
}

func (l *Site) writeMetadata(metadata icetable.Metadata, previous string) string {
	l.t.Helper()
	text, err := json.Marshal(metadata)
	l.must(err)
	location, err := catalog.WriteMetadata(l.t.Context(), l.Files, metadata, text, previous)
	l.must(err)
	return location
}

// Register points the name lake.db.<table> at a metadata file.
func (l *Site) Register(tableName, metadataLocation string) *Table {
	l.t.Helper()
	l.exec("INSERT OR REPLACE INTO iceberg_tables VALUES ('lake', 'db', $1, $2, NULL)", tableName, metadataLocation)
	return &Table{Site: l, Name: name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: tableName}}
}

// spec numbers its fields from next on, but for those that earlier specs have.
func (l *Site) spec(id, next int, schema *iceberg.Schema, fields []Field, earlier []iceberg.PartitionSpec) iceberg.PartitionSpec {
	l.t.Helper()
	var typed []iceberg.PartitionField
	for _, f := range fields {
		column, ok := schema.FindFieldByName(f.Column)
		if !ok {
			l.t.Fatalf("there is no column %s to partition by", f.Column)
		}
		transform, err := iceberg.ParseTransform(cmp.Or(f.Transform, "identity"))
		l.must(err)
		field := iceberg.PartitionField{SourceIDs: []int{column.ID}, FieldID: next, Name: f.Column, Transform: transform}
		if f.Transform != "" {
			field.Name += "_" + strconv.Itoa(next)
		}
		next++
		for _, spec := range earlier {
			for _, old := range spec.Fields() {
				if old.SourceID() == column.ID && old.Transform.Equals(transform) {
					field = old
				}
			}
		}
		typed = append(typed, field)
	}
	return iceberg.NewPartitionSpecID(id, typed...)
}

// Load is the table's current version, past Intercept's hook.
func (t *Table) Load() *table.Table {
	t.t.Helper()
	loaded, err := table.NewCatalog(remembering{t.Catalog, t}).Load(t.t.Context(), t.Name)
	t.must(err)
	return loaded
}

// Update commits changes to the metadata.
func (t *Table) Update(updates ...icetable.Update) {
	t.t.Helper()
	for !t.update(t.Load(), updates) {
	}
}

// update commits as another writer would, through iceberg-go, and reports whether the table was still at base.
func (t *Table) update(base *table.Table, updates []icetable.Update) bool {
	t.t.Helper()
	metadata, err := icetable.UpdateTableMetadata(base.Metadata, updates, base.Location)
	t.must(err)
	location := t.writeMetadata(metadata, base.Location)
	result, err := t.db.Exec("UPDATE iceberg_tables SET metadata_location = $1 WHERE table_name = $2 AND metadata_location = $3", location, t.Name.Name, base.Location)
	t.must(err)
	swapped, err := result.RowsAffected()
	t.must(err)
	if swapped == 0 {
		t.must(t.Files.Delete(t.t.Context(), []string{location}))
	}
	return swapped > 0
}

// Edit changes the current metadata file in place, as JSON whose numbers are json.Number.
func (t *Table) Edit(change func(metadata map[string]any)) {
	t.t.Helper()
	current := t.Load()
	var metadata map[string]any
	decoder := json.NewDecoder(bytes.NewReader(current.Document.Text()))
	decoder.UseNumber()
	t.must(decoder.Decode(&metadata))
	change(metadata)
	text, err := json.Marshal(metadata)
	t.must(err)
	t.must(t.Files.Write(t.t.Context(), current.Location, text))
	t.last.Store(nil)
}

// Evolve makes the fields the table's schema.
func (t *Table) Evolve(fields ...iceberg.NestedField) {
	t.t.Helper()
	t.Update(icetable.NewAddSchemaUpdate(iceberg.NewSchema(len(t.Load().Metadata.Schemas()), fields...)), icetable.NewSetCurrentSchemaUpdate(-1))
}

// Repartition changes the spec under which files are written.
func (t *Table) Repartition(fields ...Field) {
	t.t.Helper()
	m := t.Load().Metadata
	spec := t.spec(len(m.PartitionSpecs()), *m.LastPartitionSpecID()+1, m.CurrentSchema(), fields, m.PartitionSpecs())
	t.Update(icetable.NewAddPartitionSpecUpdate(&spec, false), icetable.NewSetDefaultSpecUpdate(-1))
}

// Upgrade raises the format version.
func (t *Table) Upgrade(version int) { t.Update(icetable.NewUpgradeFormatVersionUpdate(version)) }

// Tag names a snapshot.
func (t *Table) Tag(tag string, snapshotID int64) {
	t.Update(icetable.NewSetSnapshotRefUpdate(tag, snapshotID, icetable.TagRef, 0, 0, 0))
}

// Branch points a branch at a snapshot. For "main" that is a rollback.
func (t *Table) Branch(branch string, snapshotID int64) {
	t.Update(icetable.NewSetSnapshotRefUpdate(branch, snapshotID, icetable.BranchRef, 0, 0, 0))
}
