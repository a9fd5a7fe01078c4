package catalog

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"icetender/internal/outcome"
)

// openDatabase reads a uri as SQLAlchemy, and so PyIceberg, spells it; or as JDBC does.
func openDatabase(s setup) (*sql.DB, error) {
	uri, jdbc := strings.CutPrefix(s.properties["uri"], "jdbc:")
	scheme, rest, _ := strings.Cut(uri, ":")
	dialect, _, _ := strings.Cut(strings.ToLower(scheme), "+")
	switch dialect {
	case "sqlite":
		path, local := strings.CutPrefix(rest, "///")
		if jdbc {
			path = rest
		} else if !local {
			return nil, errors.New("write a SQLite uri as sqlite:///relative/path.db or sqlite:////absolute/path.db")
		}
		path, _, _ = strings.Cut(path, "?")
		return openSQLite(path)
	case "postgresql", "postgres":
		return openPostgres("postgresql:"+rest, s)
	}
	return nil, errors.New("its uri must start with sqlite:// or postgresql://")
}

func openSQLite(path string) (*sql.DB, error) {
	if path == "" || path == ":memory:" {
		return nil, errors.New("an in-memory database has no tables to maintain: name the catalog's file")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no database at %s (an absolute path takes four slashes after sqlite:)", path)
	}
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=rw&_pragma=busy_timeout(30000)"}
	return sql.Open("sqlite", address.String())
}

func openPostgres(uri string, s setup) (*sql.DB, error) {
	config, err := pgx.ParseConfig(uri)
	if err != nil {
		// The parser's error would repeat the uri, and any password in it.
		return nil, errors.New("its uri is not of the form postgresql://user@host:port/database; percent-encode any special characters")
	}
	config.User = cmp.Or(s.properties["user"], s.properties["jdbc.user"], config.User)
	config.Password = cmp.Or(s.properties["password"], s.properties["jdbc.password"], config.Password)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// Named prepared statements do not survive a connection pooler.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	s.secrets.Hide(config.Password)
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(4)
	db.SetConnMaxIdleTime(time.Minute)
	return db, nil
}

func sqlError(err error) error {
	var state string
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		state, err = refusal.Code, refusal
	}
	switch {
	case state == "42P01" || strings.Contains(err.Error(), "no such table"):
		return errors.New("its database has no iceberg_tables table, so it is not an Iceberg catalog")
	case state == "42501" || strings.HasPrefix(state, "28") || strings.Contains(err.Error(), "readonly database"):
		return failure{outcome.CodeAccessDenied, err}
	}
	return err
}
