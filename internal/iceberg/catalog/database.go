package catalog

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"icetender/internal/outcome"
)

// openDatabase reads a uri as SQLAlchemy, and so PyIceberg, spells it; or as JDBC does.
// It also says whether the database's placeholders are numbered.
func openDatabase(s setup) (db *sql.DB, numbered bool, err error) {
	uri, jdbc := strings.CutPrefix(s.properties["uri"], "jdbc:")
	scheme, rest, _ := strings.Cut(uri, ":")
	dialect, _, _ := strings.Cut(strings.ToLower(scheme), "+")
	switch dialect {
	case "sqlite":
		path, local := strings.CutPrefix(rest, "///")
		if jdbc {
			path = rest
		} else if !local {
			return nil, false, errors.New("write a SQLite uri as sqlite:///relative/path.db or sqlite:////absolute/path.db")
		}
		path, _, _ = strings.Cut(path, "?")
		db, err = openSQLite(path)
		return db, false, err
	case "postgresql", "postgres":
		db, err = openPostgres("postgresql:"+rest, s)
		numbered = true
	case "mysql", "mariadb":
		db, err = openMySQL("mysql:"+rest, s)
	default:
		err = errors.New("its uri must start with sqlite://, postgresql:// or mysql://")
	}
	if err == nil {
		db.SetMaxOpenConns(4)
		db.SetConnMaxIdleTime(time.Minute)
	}
	return db, numbered, err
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
	return stdlib.OpenDB(*config), nil
}

func openMySQL(uri string, s setup) (*sql.DB, error) {
	address, err := url.Parse(uri)
	if err != nil || address.Hostname() == "" || len(address.Path) < 2 {
		// The parser's error would repeat the uri, and any password in it.
		return nil, errors.New("its uri is not of the form mysql://user@host:port/database; percent-encode any special characters")
	}
	config, query := mysql.NewConfig(), address.Query()
	password, _ := address.User.Password()
	config.User = cmp.Or(s.properties["user"], s.properties["jdbc.user"], address.User.Username(), query.Get("user"))
	config.Passwd = cmp.Or(s.properties["password"], s.properties["jdbc.password"], password, query.Get("password"))
	s.secrets.Hide(config.Passwd)
	config.Net, config.Addr, config.DBName = "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "3306")), address.Path[1:]
	config.Timeout, config.ReadTimeout, config.WriteTimeout, config.Logger = connectTimeout, answerTimeout, answerTimeout, &mysql.NopLogger{}
	if err := secureMySQL(config, query, s.properties); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// secureMySQL uses TLS where the server offers it, as MySQL's own clients do, and checks the certificate if it is asked
// to. It refuses a setting for TLS that it does not know, so as not to be less safe than was meant.
func secureMySQL(config *mysql.Config, query url.Values, properties map[string]string) (err error) {
	mode, files := "preferred", maps.Clone(properties)
	for key := range query {
		switch value := strings.ToLower(query.Get(key)); strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key)) {
		case "sslmode":
			mode = strings.ReplaceAll(value, "-", "_")
		case "usessl":
			mode = map[bool]string{true: "required", false: "disabled"}[value == "true"]
		case "sslca":
			files["ssl.cabundle"] = query.Get(key)
		default:
			if lower := strings.ToLower(key); strings.Contains(lower, "ssl") || strings.Contains(lower, "certificate") {
				return fmt.Errorf("its uri has %s, which icetender does not know; use sslMode, ssl.cabundle and ssl.client.cert", key)
			}
		}
	}
	switch {
	case strings.HasPrefix(mode, "verify_") || files["ssl.cabundle"] != "" || files["ssl.client.cert"] != "":
		if config.TLS, err = tlsConfig(files); err == nil {
			config.TLS.ServerName, _, _ = net.SplitHostPort(config.Addr)
		}
	case mode == "preferred":
		config.TLSConfig = "preferred"
	case mode == "required":
		config.TLSConfig = "skip-verify"
	case mode != "disabled":
		err = errors.New("its sslMode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	return err
}

func sqlError(err error) error {
	var state string
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		state, err = refusal.Code, answered{refusal}
	} else if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		state, err = fmt.Sprint(refusal.Number), answered{refusal}
	}
	// PostgreSQL's states have five characters, and MySQL's numbers four.
	switch denials := []string{"42501", "25006", "28000", "28P01", "1044", "1045", "1142", "1143", "1290"}; {
	case state == "42P01" || state == "1146" || strings.Contains(err.Error(), "no such table"):
		return errors.New("its database has no iceberg_tables table, so it is not an Iceberg catalog")
	case slices.Contains(denials, state) || strings.Contains(err.Error(), "readonly database"):
		return failure{outcome.CodeAccessDenied, err}
	}
	return err
}
