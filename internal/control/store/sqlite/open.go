// Package sqlite is the store for one machine. It keeps its items in one file, which any number of processes may share.
package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const (
	// format is the file's user_version, and application its application_id: "icet".
	format      = 1
	application = 0x69636574
	// busyTimeout is how long a call waits for another process's write.
	busyTimeout = time.Minute
)

const schema = `
CREATE TABLE records (
	part    TEXT NOT NULL,
	sort    TEXT NOT NULL,
	version TEXT NOT NULL,
	idx     TEXT NOT NULL,
	rank    TEXT NOT NULL,
	expires INTEGER,
	body    BLOB,
	PRIMARY KEY (part, sort)
);
CREATE INDEX ranked ON records (idx, rank, part, sort) WHERE idx != '';
CREATE INDEX expiring ON records (expires) WHERE expires IS NOT NULL;`

// Open opens the state file at path, creating it and its folder if need be.
func Open(path string) (*Store, error) {
	s, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the state in %s: %w", path, err)
	}
	return s, nil
}

func open(path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		"_pragma": {fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()), "synchronous(FULL)"},
		"_txlock": {"immediate"},
	}.Encode()}

	s := &Store{}
	if s.writer, err = sql.Open("sqlite", uri.String()); err != nil {
		return nil, err
	}
	// This process's writers queue for the connection instead of polling the file's lock.
	s.writer.SetMaxOpenConns(1)
	if err := prepare(s.writer); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	if s.reader, err = sql.Open("sqlite", uri.String()); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	s.reader.SetMaxOpenConns(4)
	s.reader.SetMaxIdleConns(4)
	return s, nil
}

func prepare(db *sql.DB) error {
	if err := create(db); err != nil {
		return err
	}
	// Changing the journal mode ignores the busy timeout, so two first opens can collide.
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(10 * time.Millisecond) {
		_, err := db.Exec("PRAGMA journal_mode = WAL")
		e, ok := errors.AsType[*driver.Error](err)
		if !ok || e.Code()&0xff != codes.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}

// create sets up the schema in an empty file. It refuses a file that belongs to another program, or that has another
// format.
func create(db *sql.DB) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var owner, version, objects int
	err = tx.QueryRow(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&owner, &version, &objects)
	switch {
	case err != nil:
		return err
	case owner == application && version == format:
		return nil
	case owner == application:
		return fmt.Errorf("it has format %d and this build reads format %d: upgrade icetender", version, format)
	case objects > 0:
		return errors.New("it is another program's database: choose another --state folder")
	}
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", application, format)
	if _, err := tx.Exec(schema + stamp); err != nil {
		return err
	}
	return tx.Commit()
}
