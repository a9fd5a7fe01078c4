package gctest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/policy"
	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

var Sites = map[string]func(testing.TB) *Site{"disk": OnDisk, "S3": OnS3, "REST": OnREST}

// watcher stands between the code under test and its files.
type watcher struct {
	storage.FS
	mu      sync.Mutex
	Reads   map[string]int
	Deletes [][]string
	Times   map[string]time.Time
	// BeforeDelete and afterList may be nil.
	BeforeDelete func() error
	AfterList    func()
}

func (w *watcher) Read(ctx context.Context, path string) ([]byte, error) {
	w.mu.Lock()
	w.Reads[path]++
	w.mu.Unlock()
	return w.FS.Read(ctx, path)
}

func (w *watcher) Open(ctx context.Context, path string) (storage.File, error) {
	w.mu.Lock()
	w.Reads[path]++
	w.mu.Unlock()
	return w.FS.Open(ctx, path)
}

func (w *watcher) Delete(ctx context.Context, paths []string) error {
	return w.remove(paths, func() error { return w.FS.Delete(ctx, paths) })
}

func (w *watcher) Rename(ctx context.Context, from, to string) error {
	return w.remove([]string{from}, func() error { return w.FS.Rename(ctx, from, to) })
}

// remove notes files that leave their paths, other than those in the trash.
func (w *watcher) remove(paths []string, do func() error) error {
	if len(paths) == 0 || strings.Contains(paths[0], trash.Folder) {
		return do()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.BeforeDelete != nil {
		if err := w.BeforeDelete(); err != nil {
			return err
		}
	}
	w.Deletes = append(w.Deletes, paths)
	return do()
}

func (w *watcher) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for object, err := range w.FS.List(ctx, folder) {
			if at, set := w.Times[object.Path]; set {
				object.Modified = at
			}
			if !yield(object, err) {
				return
			}
		}
		if w.AfterList != nil {
			w.AfterList()
		}
	}
}

// Site is a catalog and its warehouse.
type Site struct {
	testing.TB
	Warehouse string
	Files     storage.FS
	Watch     *watcher
	Catalog   *catalog.Catalog
	pool      *catalog.Pool
	Access    policy.Access
	// Others are the other catalogs of the configuration.
	Others []policy.Access
	// archive, if set, keeps the index from one step to the next.
	Archive maintenance.Archive
	// adjust, if set, changes each step's input.
	Adjust func(*maintenance.Input[*table.Table])
	Point  func(table, location string, metadata []byte)
	Rest   *restcatalog.Server
	S3     *testbed.S3
}

func (s *Site) open(kind string, properties map[string]string) *Site {
	s.Files = drivers.New(properties)
	s.Watch = &watcher{FS: s.Files, Reads: map[string]int{}, Times: map[string]time.Time{}}
	s.pool = &catalog.Pool{WrapFiles: func(storage.FS) storage.FS { return s.Watch }}
	s.Cleanup(func() { Must(s, s.pool.Close()) })
	var err error
	s.Access = policy.Access{Catalog: policy.Catalog{Name: "lake", Kind: kind, Properties: properties}}
	s.Catalog, err = s.pool.Open(s.Context(), s.Access)
	Must(s, err)
	return s
}

// Index is a new one, as in a process that has just started.
func (s *Site) Index() *ownership.Index { return ownership.NewIndex(s.pool, s.Archive) }

// Beside makes another site's catalog a second one of this configuration, under a name.
func (s *Site) Beside(catalogName string, other *Site) *Site {
	access := other.Access
	access.Catalog.Name, access.Catalog.Properties = catalogName, maps.Clone(access.Catalog.Properties)
	access.Catalog.Properties["name"] = "lake"
	s.Others = append(s.Others, access)
	return other
}

func (s *Site) pass(began time.Time) maintenance.Pass {
	return maintenance.Pass{Began: began, Access: s.Access, Others: func(context.Context) ([]policy.Access, error) { return s.Others, nil }}
}

func (s *Site) openSQL(properties map[string]string) *Site {
	path := filepath.Join(s.TempDir(), "catalog.db")
	db, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)")
	Must(s, err)
	s.Cleanup(func() { Must(s, db.Close()) })
	_, err = db.Exec(`CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, previous_metadata_location,
		PRIMARY KEY (catalog_name, table_namespace, table_name))`)
	Must(s, err)
	s.Point = func(table, location string, _ []byte) {
		_, err := db.Exec(`INSERT OR REPLACE INTO iceberg_tables VALUES ('lake', 'db', $1, $2, NULL)`, table, location)
		if location == "" {
			_, err = db.Exec(`DELETE FROM iceberg_tables WHERE table_name = $1`, table)
		}
		Must(s, err)
	}
	properties["uri"] = "sqlite:///" + path
	return s.open(policy.SQL, properties)
}

func OnDisk(t testing.TB) *Site {
	return (&Site{TB: t, Warehouse: "file://" + t.TempDir()}).openSQL(map[string]string{})
}

func OnS3(t testing.TB) *Site {
	s3 := testbed.NewS3(t, "lake", "other")
	return (&Site{TB: t, Warehouse: "s3://lake/wh", S3: s3}).openSQL(s3.Properties())
}

func OnREST(t testing.TB) *Site {
	s := &Site{TB: t, Warehouse: "file://" + t.TempDir()}
	s.Rest = restcatalog.New(t, restcatalog.Options{Warehouse: s.Warehouse})
	s.Point = func(name, location string, text []byte) {
		metadata, err := icetable.ParseMetadataBytes(text)
		Must(t, err)
		s.Rest.Put([]string{"db"}, name, location, metadata)
	}
	return s.open(policy.REST, s.Rest.Properties())
}

func (s *Site) Write(path string, data []byte) {
	s.Helper()
	if strings.HasPrefix(path, "s3") {
		Must(s, s.Files.Write(s.Context(), path, data))
		return
	}
	path = strings.TrimPrefix(strings.TrimPrefix(path, "file:"), "//")
	Must(s, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(s, os.WriteFile(path, data, 0o644))
}

func (s *Site) Exists(path string) bool {
	_, err := s.Files.Read(s.Context(), path)
	if !errors.Is(err, fs.ErrNotExist) {
		Must(s, err)
	}
	return err == nil
}

func (s *Site) Table(name string) *Table { return s.TableAt(name, s.Warehouse+"/"+name) }

func (s *Site) TableAt(name, location string) *Table {
	return &Table{Site: s, ShortName: name, Lists: map[int64][]manifest.Manifest{}, Holds: map[string][]string{}, Metadata: Metadata{
		Format: 2, UUID: uuid.NewString(), Location: location, Column: 1, Schemas: []*iceberg.Schema{schema}, Partition: 1000,
		Specs: []Object{{"spec-id": 0, "fields": []Object{}}}, Orders: []Object{{"order-id": 0, "fields": []Object{}}},
		Properties: map[string]string{}, Refs: map[string]Object{},
	}}
}

// CountLoads counts the REST catalog's loads of tables whose names start with a.
func (s *Site) CountLoads() *atomic.Int64 {
	loads := new(atomic.Int64)
	s.Rest.Intercept.Store(new(func(r *http.Request) int {
		if strings.HasPrefix(r.PathValue("table"), "a") {
			loads.Add(1)
		}
		return 0
	}))
	return loads
}

// Crowd adds tables whose names come first.
func (s *Site) Crowd(n int) {
	for i := range n {
		s.Table(fmt.Sprintf("a%05d", i)).Save()
	}
}

// Importing is a table elsewhere that has added some files as they are.
func (s *Site) Importing(name string, files ...string) *Table {
	other := s.Table(name)
	other.Absent = true
	other.Commit(Commit{Add: files})
	other.Absent = false
	return other.Save()
}

func (s *Site) Refuse(status int, path string) {
	s.Rest.Intercept.Store(new(func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, path) && r.URL.RawQuery == "" {
			return status
		}
		return 0
	}))
}

const Operator = "90bea66de1c231edf33913ecd54406c1"
