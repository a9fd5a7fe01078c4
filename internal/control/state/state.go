// Package state reads and updates icetender's records: ledgers, runs, pauses, timers and the configuration. It gives
// the store's opaque items their types, keys and format versions.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"icetender/internal/control/store"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
)

// Format is the version of every record and queued message that this release writes.
const Format = 1

// ErrFormat means that this release cannot read a record or a message.
var ErrFormat = errors.New("unreadable format")

// The sparse indexes. A ledger is in one of the first three, or in none when it is idle.
const (
	wakeIndex    = "wake"
	openIndex    = "open"
	waitingIndex = "waiting"
	runIndex     = "runs"
	fleetIndex   = "fleet"
)

// How long records outlive their last write.
const (
	// HistoryAge is for finished runs.
	HistoryAge = 30 * 24 * time.Hour
	// idleAge is for the records of a table that nothing triggers any more, such as a dropped one.
	idleAge = 400 * 24 * time.Hour
)

// State reads and changes icetender's records.
type State struct {
	store store.Store
	// Wait pauses before an update that lost a race is tried again.
	Wait func(ctx context.Context, try int) error
	// seen is nil outside a Session.
	seen map[store.Key]store.Item
}

// New keeps the records in store.
func New(store store.Store) *State { return &State{store: store, Wait: retries.Wait} }

// Session returns a State that remembers the records which it has read or written. The first try of an Update starts
// from those, and so costs no read. If it writes, their versions are checked as ever. If it changes nothing, it has seen
// the records as they were, so a caller that must know the present calls Forget first. A session is not safe for
// concurrent use.
func (s *State) Session() *State {
	session := *s
	session.seen = map[store.Key]store.Item{}
	return &session
}

// Forget makes a session read its records again.
func (s *State) Forget() { clear(s.seen) }

func (s *State) remember(item store.Item) {
	if s.seen != nil {
		s.seen[item.Key] = item
	}
}

// Now is the store's time.
func (s *State) Now(ctx context.Context) (time.Time, error) {
	now, err := s.store.Now(ctx)
	return now.UTC().Truncate(time.Millisecond), err
}

type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// Encode writes a value with its format version.
func Encode(value any) ([]byte, error) { return json.Marshal(envelope[any]{Format, value}) }

// Decode reads what Encode wrote. A later release's format is refused, since a write would lose its fields.
func Decode[T any](body []byte, into *T) error {
	e := envelope[*T]{Value: into}
	err := json.Unmarshal(body, &e)
	if e.Format > Format {
		return fmt.Errorf("%w: version %d was written by a newer icetender; upgrade this one", ErrFormat, e.Format)
	}
	if err == nil && e.Format < 1 {
		err = errors.New("it has no format version")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return nil
}

// get reads one record into a value, which is left alone if there is none.
func get[T any](ctx context.Context, s *State, key store.Key, into *T) (store.Item, error) {
	item, err := s.store.Get(ctx, key)
	if err != nil {
		return item, fmt.Errorf("reading %s from the state: %w", key.Sort, err)
	}
	s.remember(item)
	return item, decodeItem(item, into)
}

func decodeItem[T any](item store.Item, into *T) error {
	if item.Version == "" {
		return nil
	}
	// Decoding over the default would write to the slices that it shares with the caller, such as a table's namespace.
	var stored T
	if err := Decode(item.Body, &stored); err != nil {
		return fmt.Errorf("reading %s from the state: %w", item.Sort, err)
	}
	*into = stored
	return nil
}

// values decodes the result of a List or a Lookup.
func values[T any](items []store.Item, err error) ([]T, error) {
	if err != nil {
		return nil, fmt.Errorf("reading the state: %w", err)
	}
	all := make([]T, len(items))
	for i, item := range items {
		if err := decodeItem(item, &all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// home is the partition that holds all of a table's records. A run's id contains the hash, so a run can be found from
// its id alone.
func home(hash string) string { return "table#" + hash }

func tableKey(kind string, table name.Table) store.Key {
	return store.Key{Partition: home(run.Home(table)), Sort: kind + "#" + table.String()}
}

// prefixed selects the records of one kind in a partition.
func prefixed(partition, kind string) store.Range {
	return store.Range{In: partition, From: kind + "#", To: kind + "$"}
}

// rank writes a time so that text order is time order.
func rank(t time.Time) string { return t.UTC().Format("20060102T150405.000") }
