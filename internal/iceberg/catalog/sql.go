package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

const sqlPage = 1000

// sqlStore works on the iceberg_tables table that PyIceberg and Java's JDBC catalog share.
// It creates nothing, and writes only a row's two locations.
type sqlStore struct {
	db *sql.DB
	// numbered is set if the database wants $1 in place of ?.
	numbered bool
	// name is the catalog_name of this catalog's rows.
	name string
	// kind is the SQL for a row's type. Older databases have no column for it.
	kind string
}

func openSQL(ctx context.Context, s setup) (backend, error) {
	db, numbered, err := openDatabase(s)
	if err != nil {
		return nil, err
	}
	store := &sqlStore{db: db, numbered: numbered, name: cmp.Or(s.properties["name"], s.name), kind: "'TABLE'"}
	columns, err := store.columns(ctx)
	if err != nil {
		_ = db.Close()
		return nil, sqlError(err)
	}
	if slices.Contains(columns, "iceberg_type") {
		store.kind = "COALESCE(iceberg_type, 'TABLE')"
	}
	return clientSide{store, s.wrap(s.files)}, nil
}

func (s *sqlStore) columns(ctx context.Context) ([]string, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT * FROM iceberg_tables WHERE 1 = 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return rows.Columns()
}

// spell gives a query the placeholders of its database. No query has a question mark of its own.
func (s *sqlStore) spell(query string) string {
	for n := 1; s.numbered && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", fmt.Sprint("$", n), 1)
	}
	return query
}

func (s *sqlStore) close() error { return s.db.Close() }

// namespaceKey joins the levels with dots, as the database stores them. A level that contains a dot cannot be stored,
// and possible is then false.
func namespaceKey(namespace []string) (key string, possible bool) {
	return strings.Join(namespace, "."), !strings.Contains(strings.Join(namespace, ""), ".")
}

func (s *sqlStore) read(ctx context.Context, t name.Table) (pointer, error) {
	namespace, possible := namespaceKey(t.Namespace)
	if !possible {
		return pointer{}, failf(outcome.CodeTableMissing, "in a SQL catalog a dot always separates the levels of a namespace, so leave out the backticks")
	}
	const row = "catalog_name = ? AND table_namespace = ? AND table_name = ?"
	var storedNamespace, storedName, location, kind string
	err := s.db.QueryRowContext(ctx, s.spell("SELECT table_namespace, table_name, COALESCE(metadata_location, ''), "+s.kind+" FROM iceberg_tables WHERE "+row),
		s.name, namespace, t.Name).Scan(&storedNamespace, &storedName, &location, &kind)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		if err := s.checkName(ctx); err != nil {
			return pointer{}, err
		}
		return pointer{}, errMissing
	case err != nil:
		return pointer{}, sqlError(err)
	case storedNamespace != namespace || storedName != t.Name:
		// MySQL ignores case and accents. Under two names, one table would race with itself.
		return pointer{}, failf(outcome.CodeTableMissing, "the catalog spells it %s.%s", storedNamespace, storedName)
	case kind != "TABLE":
		return pointer{}, failf(outcome.CodeNotIceberg, "the catalog lists it as a %s", strings.ToLower(kind))
	case location == "":
		return pointer{}, failf(outcome.CodeNotIceberg, "its row has no metadata location")
	}
	return pointer{location: location, swap: func(ctx context.Context, next Loaded) error {
		result, err := s.db.ExecContext(ctx,
			s.spell("UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ? WHERE "+row+" AND metadata_location = ?"),
			next.Location, location, s.name, namespace, t.Name, location)
		if err != nil {
			return sqlError(err)
		}
		changed, err := result.RowsAffected()
		if err == nil && changed == 0 {
			return ErrConflict
		}
		return err
	}}, nil
}

// checkCommit updates no row, for which a database still demands the privilege.
func (s *sqlStore) checkCommit(ctx context.Context, _ Loaded) error {
	_, err := s.db.ExecContext(ctx, "UPDATE iceberg_tables SET metadata_location = '', previous_metadata_location = '' WHERE 1 = 0")
	if err != nil {
		return sqlError(err)
	}
	return nil
}

// checkName is called when a query finds nothing. It returns a hint if the database has other catalogs but not this
// one, because the catalog's name is then probably wrong.
func (s *sqlStore) checkName(ctx context.Context) error {
	var other string
	err := s.db.QueryRowContext(ctx, s.spell(`SELECT catalog_name FROM iceberg_tables
		WHERE NOT EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = ?)
		AND NOT EXISTS (SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = ?) LIMIT 1`), s.name, s.name).Scan(&other)
	if err != nil {
		return nil //nolint:nilerr // With no hint to give, the caller's own answer stands.
	}
	return fmt.Errorf("its database has nothing under the catalog name %q, but has tables under %q: set the catalog's name property", s.name, other)
}

func (s *sqlStore) list(ctx context.Context, namespace []string, cursor string, to listener) error {
	after, err := parseCursor(cursor)
	within, possible := namespaceKey(namespace)
	if err != nil || !possible {
		return err
	}
	// The database may have ignored case.
	inside := func(found []string) bool { return slices.Equal(found, namespace) || below(found, namespace) }
	for {
		page, err := s.page(ctx, within, after)
		if err != nil {
			return sqlError(err)
		}
		if len(page) == 0 && after.Table == "" {
			return s.checkName(ctx)
		}
		for _, listed := range page {
			after = position{Namespace: listed.Table.Namespace, Table: listed.Table.Name}
			if listed.Cursor = after.String(); inside(listed.Table.Namespace) && !to.table(listed) {
				return nil
			}
		}
		if len(page) < sqlPage {
			return nil
		}
	}
}

func (s *sqlStore) namespaces(context.Context, []string) ([][]string, error) { return nil, nil }

// lacksNamespace goes by the rows that an empty namespace, or one below it, was created with.
func (s *sqlStore) lacksNamespace(ctx context.Context, namespace []string) bool {
	key, _ := namespaceKey(namespace)
	query := fmt.Sprintf("SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = ? AND substr(namespace, 1, %d) IN (?, ?) LIMIT 1", utf8.RuneCountInString(key)+1)
	return errors.Is(s.db.QueryRowContext(ctx, s.spell(query), s.name, key, key+".").Scan(new(int)), sql.ErrNoRows)
}

func (s *sqlStore) residents(ctx context.Context, namespace []string) (residents []Resident, err error) {
	err = s.list(ctx, namespace, "", listener{table: func(listed name.Listed) bool {
		residents = append(residents, Resident{Name: listed.Table, Iceberg: true, MetadataLocation: listed.MetadataLocation})
		return true
	}})
	return residents, err
}

// page is read whole, so that no query stays open, holding SQLite's lock, while the caller works.
func (s *sqlStore) page(ctx context.Context, within string, after position) ([]name.Listed, error) {
	query := "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables WHERE catalog_name = ?" +
		" AND (table_namespace, table_name) > (?, ?) AND metadata_location <> '' AND " + s.kind + " = 'TABLE'"
	args := []any{s.name, strings.Join(after.Namespace, "."), after.Table}
	if within != "" {
		query += fmt.Sprintf(" AND substr(table_namespace, 1, %d) IN (?, ?)", utf8.RuneCountInString(within)+1)
		args = append(args, within, within+".")
	}
	rows, err := s.db.QueryContext(ctx, fmt.Sprintf("%s ORDER BY table_namespace, table_name LIMIT %d", s.spell(query), sqlPage), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var page []name.Listed
	for rows.Next() {
		var listed name.Listed
		var namespace string
		if err := rows.Scan(&namespace, &listed.Table.Name, &listed.MetadataLocation); err != nil {
			return nil, err
		}
		listed.Table.Namespace = strings.Split(namespace, ".")
		page = append(page, listed)
	}
	return page, rows.Err()
}
