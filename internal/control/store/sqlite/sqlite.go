package sqlite

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"icetender/internal/control/store"
)

// Store is a store.Store. Its time is this machine's.
type Store struct {
	writer, reader *sql.DB
}

// Close waits for the calls in flight.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// Now implements store.Store.
func (s *Store) Now(context.Context) (time.Time, error) { return time.Now().UTC(), nil }

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := store.CheckKey(key); err != nil {
		return store.Item{}, err
	}
	items, err := s.read(ctx, "part = ? AND sort = ?", key.Partition, key.Sort)
	if len(items) == 0 {
		return store.Item{Key: key}, err
	}
	return items[0], nil
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, r store.Range) ([]store.Item, error) {
	return s.scan(ctx, r, "part = ?", "sort", "sort %[1]s")
}

// Lookup implements store.Store. It never lags.
func (s *Store) Lookup(ctx context.Context, r store.Range) ([]store.Item, error) {
	return s.scan(ctx, r, "idx != '' AND idx = ?", "rank", "rank %[1]s, part %[1]s, sort %[1]s")
}

func (s *Store) scan(ctx context.Context, r store.Range, where, column, order string) ([]store.Item, error) {
	where += " AND " + column + " >= ?"
	args := []any{r.In, r.From}
	if r.To != "" {
		where += " AND " + column + " < ?"
		args = append(args, r.To)
	}
	direction := "ASC"
	if r.Descending {
		direction = "DESC"
	}
	where += " ORDER BY " + fmt.Sprintf(order, direction)
	if r.Limit > 0 {
		where += " LIMIT ?"
		args = append(args, r.Limit)
	}
	return s.read(ctx, where, args...)
}

func (s *Store) read(ctx context.Context, where string, args ...any) ([]store.Item, error) {
	rows, err := s.reader.QueryContext(ctx, "SELECT part, sort, version, idx, rank, expires, body FROM records WHERE "+where, args...)
	if err != nil {
		return nil, fmt.Errorf("reading the state: %w", err)
	}
	defer func() { _ = rows.Close() }()
	var items []store.Item
	for rows.Next() {
		var item store.Item
		var expires sql.NullInt64
		if err := rows.Scan(&item.Partition, &item.Sort, &item.Version, &item.Index, &item.Rank, &expires, &item.Body); err != nil {
			return nil, fmt.Errorf("reading the state: %w", err)
		}
		if expires.Valid {
			item.Expires = time.Unix(expires.Int64, 0).UTC()
		}
		items = append(items, item)
	}
	if err := rows.Err(); err != nil {
		return nil, fmt.Errorf("reading the state: %w", err)
	}
	return items, nil
}

// Swap implements store.Store.
func (s *Store) Swap(ctx context.Context, writes ...store.Write) error {
	if err := store.CheckWrites(writes); err != nil || len(writes) == 0 {
		return err
	}
	err := s.swap(ctx, writes)
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("writing the state: %w", err)
	}
	return err
}

func (s *Store) swap(ctx context.Context, writes []store.Write) error {
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// The transaction is brief. Interrupting it would only leave its outcome unknown.
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, w := range writes {
		if err := apply(tx, w); err != nil {
			return err
		}
	}
	// Each write also deletes a limited number of expired records. It waits a day past their expiry, so that a record
	// does not vanish between a caller's read and its write.
	_, err = tx.Exec("DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires < ? LIMIT ?)",
		time.Now().Add(-24*time.Hour).Unix(), 2*store.MaxWrites)
	if err != nil {
		return err
	}
	return tx.Commit()
}

func apply(tx *sql.Tx, w store.Write) error {
	var version string
	err := tx.QueryRow("SELECT version FROM records WHERE part = ? AND sort = ?", w.Partition, w.Sort).Scan(&version)
	switch {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return err
	case version != w.Version && !w.Blind:
		return store.ErrConflict
	case w.Delete:
		_, err = tx.Exec("DELETE FROM records WHERE part = ? AND sort = ?", w.Partition, w.Sort)
		return err
	}
	if w.Index == "" {
		w.Rank = ""
	}
	expires := sql.NullInt64{Int64: store.ExpirySeconds(w.Expires), Valid: !w.Expires.IsZero()}
	_, err = tx.Exec("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?)",
		w.Partition, w.Sort, cmp.Or(w.Next, rand.Text()), w.Index, w.Rank, expires, w.Body)
	return err
}
