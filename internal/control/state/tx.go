package state

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"icetender/internal/backoff"
	"icetender/internal/control/store"
)

const maxTries = 30

var retries = backoff.Policy{First: 2 * time.Millisecond, Most: 200 * time.Millisecond}

// Tx is one try of an Update. The records that it returns are written back if they have changed. After a failed read it
// returns an empty record, and the Update fails.
type Tx struct {
	ctx     context.Context
	state   *State
	tracked []*tracked
	now     time.Time
	err     error
}

type tracked struct {
	item  store.Item
	value any
	// place sets the item's index and expiry from the value as it is to be written.
	place func(*store.Item)
	// blind is set if the record was not read, because all of it is being replaced.
	blind bool
}

// Update calls change on the records that it asks for, and writes them all back at once. If another writer came between, it
// reads them afresh and starts again. So change must have no other effect. It must also recognise its own earlier write, because a write can
// be applied and still be reported as a conflict.
func (s *State) Update(ctx context.Context, change func(*Tx) error) error {
	for try := 1; ; try++ {
		tx := &Tx{ctx: ctx, state: s}
		err := change(tx)
		if tx.err != nil {
			return tx.err
		}
		if err != nil {
			return err
		}
		if err = tx.commit(); !errors.Is(err, store.ErrConflict) || try == maxTries {
			return err
		}
		if err := s.Wait(ctx, try); err != nil {
			return err
		}
	}
}

// Now is the store's time. Call it after a read, and it costs nothing.
func (tx *Tx) Now() time.Time {
	if tx.now.IsZero() && tx.err == nil {
		tx.now, tx.err = tx.state.Now(tx.ctx)
	}
	return tx.now
}

// track reads a record, at most once in each try, and remembers it for commit. An absent record starts as empty.
func track[T any](tx *Tx, key store.Key, empty T, place func(*T, *store.Item)) *T {
	for _, h := range tx.tracked {
		if h.item.Key == key {
			return h.value.(*T)
		}
	}
	value, h := &empty, &tracked{}
	if seen, ok := tx.state.seen[key]; ok && tx.err == nil {
		h.item, tx.err = seen, decodeItem(seen, value)
	} else if tx.err == nil {
		h.item, tx.err = get(tx.ctx, tx.state, key, value)
	}
	if tx.err == nil && h.item.Version == "" {
		h.item.Body, tx.err = Encode(value)
	}
	h.item.Key, h.value = key, value
	if place != nil {
		h.place = func(item *store.Item) { place(value, item) }
	}
	tx.tracked = append(tx.tracked, h)
	return value
}

// commit writes nothing if nothing changed. Otherwise it also writes back the records that were only read, so that
// their versions are checked too: a change must not be based on a record that has changed since it was read.
func (tx *Tx) commit() error {
	var writes []store.Write
	changed := false
	for _, h := range tx.tracked {
		body, err := Encode(h.value)
		if err != nil {
			return err
		}
		same := bytes.Equal(body, h.item.Body)
		if changed = changed || !same; same && h.item.Version == "" {
			continue
		}
		item := store.Item{Key: h.item.Key, Version: h.item.Version, Body: body}
		if h.place != nil {
			h.place(&item)
		}
		writes = append(writes, store.Write{Item: item, Next: rand.Text(), Blind: h.blind})
	}
	if !changed || tx.err != nil {
		return tx.err
	}
	if err := tx.state.store.Swap(tx.ctx, writes...); err != nil {
		tx.state.Forget()
		return fmt.Errorf("writing %s to the state: %w", writes[0].Sort, err)
	}
	for _, w := range writes {
		w.Version = w.Next
		tx.state.remember(w.Item)
	}
	return nil
}
