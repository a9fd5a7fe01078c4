// Package store defines the interface to the database that holds icetender's state. A store keeps opaque items, and
// replaces one only if it still has the version that was read.
package store

import (
	"context"
	"errors"
	"time"
)

// ErrConflict means that an item was not at the version given, and that nothing was written.
var ErrConflict = errors.New("the record changed since it was read")

// Limits that every store enforces. They are DynamoDB's, with room for keys.
const (
	MaxBody   = 350 << 10
	MaxWrites = 100
)

// Key locates an item.
type Key struct{ Partition, Sort string }

// Item is one stored record.
type Item struct {
	Key
	// Version is a token that is new after every write. It is empty for an absent item.
	Version string
	Body    []byte
	// Index, if set, lists the item in that sparse index, ordered by Rank.
	Index, Rank string
	// Expires, if set, lets the store drop the item at any time after it.
	Expires time.Time
}

// Write replaces or deletes an item that is still at Item.Version.
type Write struct {
	Item
	Delete bool
	// Next, unless empty, is the item's new version, so that the writer can change it again without reading it. It must
	// never have been used before.
	Next string
	// Blind replaces the item whatever its version is.
	Blind bool
}

// Range selects, in byte order, from a partition by Sort or from an index by Rank.
type Range struct {
	// In is the partition or the index.
	In string
	// From is inclusive and To exclusive. An empty one sets no bound.
	From, To   string
	Descending bool
	// Limit of 0 sets no limit.
	Limit int
}

// Store is implemented by DynamoDB and SQLite, and checked by one conformance suite.
type Store interface {
	// Now is the store's time. After any other call it costs no request.
	Now(ctx context.Context) (time.Time, error)
	// Get reads consistently. An absent item comes back with its Key and no Version.
	Get(ctx context.Context, key Key) (Item, error)
	// Swap applies all of the writes or none. After an error other than ErrConflict they may have been applied.
	Swap(ctx context.Context, writes ...Write) error
	// List reads a partition consistently.
	List(ctx context.Context, r Range) ([]Item, error)
	// Lookup reads an index. The index may lag, so its items are only candidates, and Swap's version check decides.
	Lookup(ctx context.Context, r Range) ([]Item, error)
}
