package catalog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

func TestSQLite(t *testing.T) {
	s, db := sqliteSite(t)
	conform(t, s)
	if _, err := db.Exec("SELECT iceberg_type FROM iceberg_tables"); err == nil {
		t.Error("the database's schema was changed")
	}
}

func TestSQLiteURISpellings(t *testing.T) {
	s, _ := sqliteSite(t)
	s.create(t, named("db", "t"), nil)
	path := strings.TrimPrefix(s.access.Catalog.Properties["uri"], "sqlite:///")
	t.Chdir(filepath.Dir(path))
	for _, uri := range []string{"sqlite:///" + filepath.Base(path), "sqlite+pysqlite:///" + path + "?timeout=10", "jdbc:sqlite:" + path} {
		s.access.Catalog.Properties["uri"] = uri
		load(t, s.open(t), named("db", "t"))
	}
}

func TestWhatIsNotACatalogIsLeftAsItIs(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/empty.db", nil, 0o666))
	must(t, os.WriteFile(dir+"/notes.txt", []byte(strings.Repeat("text ", 100)), 0o666))
	for file, says := range map[string]string{"absent.db": "there is no database at", "empty.db": "no iceberg_tables", "notes.txt": "not a database"} {
		_, err := new(catalog.Pool).Open(t.Context(), accessTo(policy.SQL, map[string]string{"uri": "sqlite:///" + dir + "/" + file}))
		wantFailure(t, err, outcome.CodeCatalogUnreachable, says)
	}
	entries, _ := os.ReadDir(dir)
	if empty, _ := os.ReadFile(dir + "/empty.db"); len(entries) != 2 || len(empty) > 0 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestAWrongCatalogNameIsExplained(t *testing.T) {
	s, _ := sqliteSite(t)
	s.create(t, named("db", "t"), nil)
	s.access.Catalog.Name = "dev"
	_, err := s.open(t).Load(t.Context(), named("db", "t"))
	wantFailure(t, err, outcome.CodeCatalogUnreachable, `under "lake"`, "name property")
	s.access.Catalog.Properties["name"] = "lake"
	load(t, s.open(t), named("db", "t"))
}

func TestRowsThatAreNotReadableTables(t *testing.T) {
	s, db := sqliteSite(t)
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/data.csv", []byte("a,b\n"), 0o666))
	must(t, os.WriteFile(dir+"/1.metadata.json", []byte(`{"format-version": 2, "tab`), 0o666))
	for table, location := range map[string]string{"view": "/v", "blank": "", "csv": dir + "/data.csv", "torn": dir + "/1.metadata.json", "lost": dir + "/2.metadata.json"} {
		s.put(t, named("db", table), location, nil)
	}
	_, err := db.Exec("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type; UPDATE iceberg_tables SET iceberg_type = 'VIEW' WHERE table_name = 'view'")
	must(t, err)
	c := s.open(t)
	for table, code := range map[string]string{
		"view": outcome.CodeNotIceberg, "blank": outcome.CodeNotIceberg, "csv": outcome.CodeNotIceberg, "torn": outcome.CodeMetadataUnreadable, "lost": outcome.CodeMetadataUnreadable,
	} {
		_, err := c.Load(t.Context(), named("db", table))
		wantFailure(t, err, code, "lake.db."+table)
	}
	if names, _ := tables(t, c, nil, ""); fmt.Sprint(names) != "[lake.db.csv lake.db.lost lake.db.torn]" {
		t.Errorf("listed %v", names)
	}
}

func TestSQLListingCrossesPages(t *testing.T) {
	s, db := sqliteSite(t)
	_, err := db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500)
		INSERT INTO iceberg_tables SELECT 'lake', 'db' || (i % 7), 't' || i, '/' || i, NULL FROM n`)
	must(t, err)
	_, all := tables(t, s.open(t), nil, "")
	locations := map[string]bool{}
	for _, listed := range all {
		locations[listed.MetadataLocation] = true
	}
	if len(all) != 2500 || len(locations) != 2500 {
		t.Errorf("listed %d tables, %d of them different", len(all), len(locations))
	}
}
