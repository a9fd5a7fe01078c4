package gc_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

// These tests cover both types that delete, in one binary. Neither reads a data file, so a table here has
// real metadata and manifests, and data files of a few bytes.

const day = units.Day

// now is the time of every run. It is ahead of the clock, so every file is old unless a test says otherwise.
var now = time.Now().Add(10 * day).Truncate(time.Millisecond)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	order := cmpopts.SortSlices(func(a, b T) bool { return fmt.Sprint(a) < fmt.Sprint(b) })
	if diff := cmp.Diff(want, got, order, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// watcher stands between the code under test and its files.
type watcher struct {
	storage.FS
	mu      sync.Mutex
	reads   map[string]int
	deletes [][]string
	times   map[string]time.Time
	// beforeDelete and afterList may be nil.
	beforeDelete func() error
	afterList    func()
}

func (w *watcher) Read(ctx context.Context, path string) ([]byte, error) {
	w.mu.Lock()
	w.reads[path]++
	w.mu.Unlock()
	return w.FS.Read(ctx, path)
}

func (w *watcher) Open(ctx context.Context, path string) (storage.File, error) {
	w.mu.Lock()
	w.reads[path]++
	w.mu.Unlock()
	return w.FS.Open(ctx, path)
}

func (w *watcher) Delete(ctx context.Context, paths []string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.beforeDelete != nil {
		if err := w.beforeDelete(); err != nil {
			return err
		}
	}
	w.deletes = append(w.deletes, paths)
	return w.FS.Delete(ctx, paths)
}

func (w *watcher) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for object, err := range w.FS.List(ctx, folder) {
			if at, set := w.times[object.Path]; set {
				object.Modified = at
			}
			if !yield(object, err) {
				return
			}
		}
		if w.afterList != nil {
			w.afterList()
		}
	}
}

// site is a catalog and its warehouse.
type site struct {
	testing.TB
	warehouse string
	files     storage.FS
	watch     *watcher
	catalog   *catalog.Catalog
	pool      *catalog.Pool
	access    policy.Access
	// others are the other catalogs of the configuration.
	others []policy.Access
	// archive, if set, keeps the index from one step to the next.
	archive maintenance.Archive
	// adjust, if set, changes each step's input.
	adjust func(*maintenance.Input[*table.Table])
	point  func(table, location string, metadata []byte)
	rest   *restcatalog.Server
	s3     *testbed.S3
}

func (s *site) open(kind string, properties map[string]string) *site {
	s.files = drivers.New(properties)
	s.watch = &watcher{FS: s.files, reads: map[string]int{}, times: map[string]time.Time{}}
	s.pool = &catalog.Pool{WrapFiles: func(storage.FS) storage.FS { return s.watch }}
	s.Cleanup(func() { must(s, s.pool.Close()) })
	var err error
	s.access = policy.Access{Catalog: policy.Catalog{Name: "lake", Kind: kind, Properties: properties}}
	s.catalog, err = s.pool.Open(s.Context(), s.access)
	must(s, err)
	return s
}

// index is a new one, as in a process that has just started.
func (s *site) index() *ownership.Index { return ownership.NewIndex(s.pool, s.archive) }

// beside makes another site's catalog a second one of this configuration, under a name.
func (s *site) beside(catalogName string, other *site) *site {
	access := other.access
	access.Catalog.Name, access.Catalog.Properties = catalogName, maps.Clone(access.Catalog.Properties)
	access.Catalog.Properties["name"] = "lake"
	s.others = append(s.others, access)
	return other
}

func (s *site) pass(began time.Time) maintenance.Pass {
	return maintenance.Pass{Began: began, Access: s.access, Others: func(context.Context) ([]policy.Access, error) { return s.others, nil }}
}

func (s *site) openSQL(properties map[string]string) *site {
	path := filepath.Join(s.TempDir(), "catalog.db")
	db, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)")
	must(s, err)
	s.Cleanup(func() { must(s, db.Close()) })
	_, err = db.Exec(`CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, previous_metadata_location,
		PRIMARY KEY (catalog_name, table_namespace, table_name))`)
	must(s, err)
	s.point = func(table, location string, _ []byte) {
		_, err := db.Exec(`INSERT OR REPLACE INTO iceberg_tables VALUES ('lake', 'db', $1, $2, NULL)`, table, location)
		if location == "" {
			_, err = db.Exec(`DELETE FROM iceberg_tables WHERE table_name = $1`, table)
		}
		must(s, err)
	}
	properties["uri"] = "sqlite:///" + path
	return s.open(policy.SQL, properties)
}

func onDisk(t testing.TB) *site {
	return (&site{TB: t, warehouse: "file://" + t.TempDir()}).openSQL(map[string]string{})
}

func onS3(t testing.TB) *site {
	s3 := testbed.NewS3(t, "lake", "other")
	return (&site{TB: t, warehouse: "s3://lake/wh", s3: s3}).openSQL(s3.Properties())
}

func onREST(t testing.TB) *site {
	s := &site{TB: t, warehouse: "file://" + t.TempDir()}
	s.rest = restcatalog.New(t, restcatalog.Options{Warehouse: s.warehouse})
	s.point = func(name, location string, text []byte) {
		metadata, err := icetable.ParseMetadataBytes(text)
		must(t, err)
		s.rest.Put([]string{"db"}, name, location, metadata)
	}
	return s.open(policy.REST, s.rest.Properties())
}

func (s *site) write(path string, data []byte) {
	s.Helper()
	if strings.HasPrefix(path, "s3") {
		must(s, s.files.Write(s.Context(), path, data))
		return
	}
	path = strings.TrimPrefix(strings.TrimPrefix(path, "file:"), "//")
	must(s, os.MkdirAll(filepath.Dir(path), 0o755))
	must(s, os.WriteFile(path, data, 0o644))
}

func (s *site) exists(path string) bool {
	_, err := s.files.Read(s.Context(), path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(s, err)
	}
	return err == nil
}

type (
	object  = map[string]any
	options = policy.Options
)

// document is a table's metadata. It is written by hand so that snapshots can have any age.
type document struct {
	Format         int                 `json:"format-version"`
	UUID           string              `json:"table-uuid"`
	Location       string              `json:"location"`
	Sequence       int64               `json:"last-sequence-number"`
	Updated        int64               `json:"last-updated-ms"`
	Column         int                 `json:"last-column-id"`
	SchemaID       int                 `json:"current-schema-id"`
	Schemas        []*iceberg.Schema   `json:"schemas"`
	SpecID         int                 `json:"default-spec-id"`
	Specs          []object            `json:"partition-specs"`
	Partition      int                 `json:"last-partition-id"`
	OrderID        int                 `json:"default-sort-order-id"`
	Orders         []object            `json:"sort-orders"`
	Properties     map[string]string   `json:"properties"`
	Current        *int64              `json:"current-snapshot-id,omitempty"`
	Refs           map[string]object   `json:"refs"`
	Snapshots      []icetable.Snapshot `json:"snapshots"`
	History        []object            `json:"metadata-log"`
	MainLog        []object            `json:"snapshot-log,omitempty"`
	Statistics     []object            `json:"statistics,omitempty"`
	PartitionStats []object            `json:"partition-statistics,omitempty"`
}

var schema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})

// tab is a table being written. Its snapshots are numbered from 1.
type tab struct {
	*site
	document
	name, at string
	version  int
	// lists and holds are each snapshot's manifests, and each manifest's live files.
	lists map[int64][]manifest.Manifest
	holds map[string][]string
	// absent files are named in manifests, and not written.
	absent bool
}

func (s *site) table(name string) *tab { return s.tableAt(name, s.warehouse+"/"+name) }

func (s *site) tableAt(name, location string) *tab {
	return &tab{site: s, name: name, lists: map[int64][]manifest.Manifest{}, holds: map[string][]string{}, document: document{
		Format: 2, UUID: uuid.NewString(), Location: location, Column: 1, Schemas: []*iceberg.Schema{schema}, Partition: 1000,
		Specs: []object{{"spec-id": 0, "fields": []object{}}}, Orders: []object{{"order-id": 0, "fields": []object{}}},
		Properties: map[string]string{}, Refs: map[string]object{},
	}}
}

// path is under the table's location, unless it is whole already.
func (b *tab) path(file string) string {
	if strings.HasPrefix(file, "/") || strings.Contains(file, ":/") {
		return file
	}
	return b.Location + "/" + file
}

// plant writes files that no manifest names.
func (b *tab) plant(files ...string) {
	for _, file := range files {
		b.write(b.path(file), []byte("rows"))
	}
}

// commit is a snapshot to write.
type commit struct {
	// age is in days before the clock's time, so it is 10 days more at a run.
	age int
	// branch is main if empty, and no branch at all if "-".
	branch      string
	parent      int64
	add, remove []string
	deletes     bool
	summary     map[string]string
}

func (b *tab) manifest(path string, id int64, kind manifest.Kind, entries map[manifest.Status][]string) manifest.Manifest {
	w, err := manifest.NewWriter(2, manifest.NewSpec(*iceberg.UnpartitionedSpec, b.Schemas, map[int]json.RawMessage{0: []byte(`{"type":"struct","fields":[]}`)}), kind, id, 64<<10)
	must(b, err)
	for status, files := range entries {
		for _, file := range files {
			entry := manifest.Entry{File: manifest.File{Content: manifest.Content(kind), Path: b.path(file), Format: "PARQUET", Records: 1, Size: 4}, SnapshotID: id, Sequence: id, FileSequence: id}
			must(b, w.Add(status, &entry))
		}
	}
	data, m := w.Finish(b.path(path))
	b.write(m.Path, data)
	b.holds[m.Path] = slices.Concat(entries[manifest.Added], entries[manifest.Existing])
	return m
}

func (b *tab) commit(c commit) int64 {
	b.Sequence++
	id, branch := b.Sequence, c.branch
	if branch == "" {
		branch = "main"
	}
	if head, has := b.Refs[branch]["snapshot-id"].(int64); has && c.parent == 0 {
		c.parent = head
	}
	var list []manifest.Manifest
	for i, m := range b.lists[c.parent] {
		held := b.holds[m.Path]
		if stay := slices.DeleteFunc(slices.Clone(held), func(f string) bool { return slices.Contains(c.remove, f) }); len(stay) < len(held) {
			gone := slices.DeleteFunc(slices.Clone(held), func(f string) bool { return !slices.Contains(c.remove, f) })
			m = b.manifest(fmt.Sprintf("metadata/%s-m%d-%d.avro", b.name, id, i), id, m.Kind, map[manifest.Status][]string{manifest.Existing: stay, manifest.Deleted: gone})
		}
		list = append(list, m)
	}
	if len(c.add) > 0 {
		kind := manifest.DataManifests
		if c.deletes {
			kind = manifest.DeleteManifests
		}
		if !b.absent {
			b.plant(c.add...)
		}
		list = append(list, b.manifest(fmt.Sprintf("metadata/%s-m%d.avro", b.name, id), id, kind, map[manifest.Status][]string{manifest.Added: c.add}))
	}
	s := icetable.Snapshot{
		SnapshotID: id, SequenceNumber: id, TimestampMs: now.Add(-time.Duration(10+c.age)*day).UnixMilli() - 3600_000,
		ManifestList: b.path(fmt.Sprintf("metadata/%s-snap%d.avro", b.name, id)), Summary: &icetable.Summary{Operation: icetable.OpOverwrite, Properties: tabletest.Totals(list)},
	}
	maps.Copy(s.Summary.Properties, c.summary)
	if c.parent != 0 {
		s.ParentSnapshotID = &c.parent
	}
	data, _ := manifest.WriteList(manifest.ListHeader{Version: 2, SnapshotID: id, ParentID: s.ParentSnapshotID, Sequence: id}, list)
	b.write(s.ManifestList, data)
	b.lists[id], b.Snapshots = list, append(b.Snapshots, s)
	if branch != "-" {
		b.ref(branch, "branch", id, b.Refs[branch])
	}
	return id
}

// replace commits n snapshots on main, each of which replaces the file of the one before.
func (b *tab) replace(n int) *tab {
	for range n {
		b.commit(commit{add: []string{fmt.Sprintf("data/%d", b.Sequence+1)}, remove: []string{fmt.Sprintf("data/%d", b.Sequence)}})
	}
	return b
}

func (b *tab) ref(name, kind string, id int64, settings object) {
	b.Refs[name] = object{}
	maps.Copy(b.Refs[name], settings)
	b.Refs[name]["snapshot-id"], b.Refs[name]["type"] = id, kind
	if name == "main" {
		b.Current = &id
	}
}

// draft writes the next metadata file, and does not tell the catalog.
func (b *tab) draft() []byte {
	if b.at != "" {
		b.History = append(b.History, object{"metadata-file": b.at, "timestamp-ms": b.Updated})
	}
	b.version, b.Updated = b.version+1, max(time.Now().UnixMilli(), b.Updated+1)
	b.at = b.path(fmt.Sprintf("metadata/%05d-%s.metadata.json", b.version, uuid.New()))
	text, err := json.Marshal(b.document)
	must(b, err)
	b.write(b.at, text)
	return text
}

// save commits all that was done since the last time.
func (b *tab) save() *tab {
	text := b.draft()
	b.point(b.name, b.at, text)
	return b
}

// copyAs is the same table, free to go its own way.
func (b *tab) copyAs(name string) *tab {
	c := *b
	c.name, c.Refs, c.lists = name, maps.Clone(b.Refs), maps.Clone(b.lists)
	c.Snapshots, c.History = slices.Clone(b.Snapshots), slices.Clone(b.History)
	return &c
}

// in is the same table, with its name in another site's catalog.
func (b *tab) in(other *site) *tab {
	c := b.copyAs(b.name)
	c.site = other
	return c
}

// register points the catalog at the table's metadata file as it is.
func (b *tab) register() *tab {
	text, err := b.files.Read(b.Context(), b.at)
	must(b, err)
	b.point(b.name, b.at, text)
	return b
}

func (b *tab) tableName() name.Table {
	return name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: b.name}
}

func (b *tab) stored() catalog.Loaded {
	loaded, err := b.catalog.Load(b.Context(), b.tableName())
	must(b, err)
	return loaded
}

func (b *tab) snapshotIDs() (ids []int64) {
	for _, s := range b.stored().Metadata.Snapshots() {
		ids = append(ids, s.SnapshotID)
	}
	return ids
}

func (b *tab) refNames() []string {
	return slices.Collect(maps.Keys(maps.Collect(b.stored().Metadata.Refs())))
}

// deleted is what has been deleted in folders that start with prefix, relative to the table.
func (b *tab) deleted(prefix string) (files []string) {
	for _, path := range slices.Concat(b.watch.deletes...) {
		if b.exists(path) {
			b.Errorf("%s is still there", path)
		}
		if file := strings.TrimPrefix(path, b.Location+"/"); strings.HasPrefix(file, prefix) {
			files = append(files, file)
		}
	}
	return files
}

// whole checks, from what the fixture wrote, that every snapshot that is left has all its files.
func (b *tab) whole() {
	b.Helper()
	loaded := b.stored()
	need := map[string]bool{loaded.Location: true}
	for _, s := range loaded.Metadata.Snapshots() {
		need[s.ManifestList] = true
		for _, m := range b.lists[s.SnapshotID] {
			need[m.Path] = true
			for _, file := range b.holds[m.Path] {
				need[b.path(file)] = !b.absent
			}
		}
	}
	for path, needed := range need {
		if needed && !b.exists(path) {
			b.Errorf("%s needs %s, which is gone", b.name, path)
		}
	}
}

func added(files ...string) map[manifest.Status][]string {
	return map[manifest.Status][]string{manifest.Added: files}
}
