package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

const (
	callsInFlight = 16
	// tablesRead is how many tables' manifests are read at once.
	tablesRead = 4
	// A refresh may save after each batch of tables, and does once saveEvery has passed.
	batchTables = 256
	saveEvery   = 30 * time.Second
	// forgetAfter is how long a namespace that no listing leads to is remembered.
	forgetAfter = 30 * 24 * time.Hour
)

// refresher checks again whatever in one catalog's index is stale. It can stop anywhere, and another go on.
type refresher struct {
	need
	index  *Index
	target *catalogIndex
	// unopened is why there is no source.
	unopened error
	readers  chan struct{}

	// vanished is set once a table that was known or listed turns out to be gone.
	vanished, changed atomic.Bool
	saved             time.Time
}

func (r *refresher) run(ctx context.Context) error {
	r.readers = make(chan struct{}, tablesRead)
	r.source, r.unopened = r.index.open(ctx, r.need)
	s := r.target.stored
	err := r.round(ctx, false)
	if err == nil && r.vanished.Load() {
		// A table that is renamed during the listings can be missed under both its names.
		err = r.round(ctx, true)
	}
	if err == nil && s.hides(r.asker) {
		s.Roots = append(s.Roots, r.asker.Namespace)
		err = r.round(ctx, false)
	}
	if err == nil {
		maps.DeleteFunc(s.Namespaces, func(_ string, ns *namespace) bool { return r.now.Sub(ns.Checked) > forgetAfter })
	}
	return err
}

// hides reports whether no listing leads to the table's namespace, because one on the way has failed.
func (s *stored) hides(t name.Table) bool {
	for n := range t.Namespace {
		if ns := s.Namespaces[name.Join(t.Namespace[:n])]; ns != nil && ns.ChildrenTrouble != nil {
			return !slices.ContainsFunc(s.Roots, func(root []string) bool { return slices.Equal(root, t.Namespace) })
		}
	}
	return false
}

func (r *refresher) round(ctx context.Context, again bool) error {
	var stale []**entry
	tables := 0
	err := r.target.stored.walk(func(level []*namespace) error {
		err := maintenance.Each(ctx, level, callsInFlight, func(ctx context.Context, ns **namespace) error {
			if n := *ns; again || r.stale(n.Checked, n.TablesTrouble) || r.stale(n.Checked, n.ChildrenTrouble) {
				return r.list(ctx, n)
			}
			return nil
		})
		for _, ns := range level {
			for i, e := range ns.Tables {
				if ns.TablesTrouble != nil {
					break
				}
				if tables++; !r.isAsker(e) && (r.stale(e.Checked, e.Trouble) || again && e.Trouble != nil && e.Trouble.Missing) {
					stale = append(stale, &ns.Tables[i])
				}
			}
		}
		return err
	})
	var checked atomic.Int64
	for batch := range slices.Chunk(stale, batchTables) {
		if err != nil {
			break
		}
		err = maintenance.Each(ctx, batch, callsInFlight, func(ctx context.Context, slot ***entry) error {
			// Some work is done before the deadline is heeded, so that every run gets further than the last.
			if r.changed.Load() && r.pass.Yield() {
				return nil
			}
			if **slot = r.check(ctx, **slot); (**slot).Checked.Equal(r.now) {
				checked.Add(1)
			}
			r.changed.Store(true)
			return nil
		})
		if err == nil && time.Since(r.saved) > saveEvery {
			_ = r.save(ctx) // The last save reports a failure.
		}
	}
	if left := len(stale) - int(checked.Load()); err == nil && left > 0 {
		return fmt.Errorf("%w with %d of %d tables still to read", errUnfinished, left, tables)
	}
	return err
}

func (n need) isAsker(e *entry) bool {
	last := len(e.Parts) - 1
	return n.asker.Catalog != "" && e.Parts[last] == n.asker.Name && slices.Equal(e.Parts[:last], n.asker.Namespace)
}

func (r *refresher) save(ctx context.Context) error {
	if r.saved = time.Now(); r.index.archive == nil || r.pass.Advice || !r.changed.Load() {
		return nil
	}
	return r.index.save(ctx, r.target)
}

// list asks for a namespace's tables and children. One whose metadata file has not changed is thereby checked.
func (r *refresher) list(ctx context.Context, ns *namespace) error {
	if r.changed.Load() && r.pass.Yield() {
		return fmt.Errorf("%w while its namespaces were being listed", errUnfinished)
	}
	var residents []catalog.Resident
	var children [][]string
	noTables, noChildren := r.unopened, r.unopened
	if r.unopened == nil {
		residents, noTables = r.source.Residents(ctx, ns.Path)
		children, noChildren = r.source.Namespaces(ctx, ns.Path)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.changed.Store(true)
	ns.Checked, ns.TablesTrouble, ns.ChildrenTrouble = r.now, troubleOf(noTables), troubleOf(noChildren)
	if noChildren == nil {
		ns.Children = children
	}
	if noTables == nil {
		r.place(ns, residents)
	}
	return nil
}

// place replaces a namespace's tables with those of a listing, and keeps what is known of each.
func (r *refresher) place(ns *namespace, residents []catalog.Resident) {
	known := map[string]*entry{}
	for _, e := range ns.Tables {
		known[name.Join(e.Parts)] = e
	}
	ns.Tables = make([]*entry, len(residents))
	for i, resident := range residents {
		e := entry{Parts: resident.Name.Parts()[1:]}
		key := name.Join(e.Parts)
		if old := known[key]; old != nil && resident.Iceberg && !old.Foreign && !old.hasMoved() {
			e = *old
		}
		delete(known, key)
		e.Foreign, e.Listed = !resident.Iceberg, resident.MetadataLocation
		for _, location := range resident.Locations {
			e.Homes = append(e.Homes, gc.Folder(location))
		}
		if e.Foreign || e.Listed != "" && e.Listed == e.Version && e.Trouble == nil {
			e.Checked = r.now
		}
		ns.Tables[i] = &e
	}
	if len(known) > 0 {
		r.vanished.Store(true)
	}
}

// check loads a table, and reads what is new in it. Its result is still stale if time ran out.
func (r *refresher) check(ctx context.Context, old *entry) *entry {
	e := *old
	// A catalog of its own for each table, so that nothing of the table stays in memory.
	t, err := table.NewCatalog(r.source).Load(ctx, e.name(r.access.Catalog.Name))
	placed := err == nil
	if placed && (t.Location == "" || t.Location != e.Version || e.Trouble != nil) {
		r.readers <- struct{}{}
		err = e.follow(ctx, t, r.pass.Yield)
		<-r.readers
	}
	if ctx.Err() != nil {
		return old
	} else if errors.Is(err, errUnfinished) {
		return &e
	}
	if e.Checked, e.Trouble = r.now, troubleOf(err); err == nil {
		return &e
	}
	switch code := outcome.CodeOf(err); {
	case placed:
		e.Trouble.Placed = !e.Trouble.Passing
	case code == outcome.CodeTableMissing:
		e.Trouble.Missing = true
		r.vanished.Store(true)
	case e.Listed != "" && !e.Trouble.Passing:
		// The place of its metadata file is all that is known.
		e.MetadataHome, e.Trouble.Placed = gc.HomeOf(drivers.Identity(e.Listed)), true
		e.Homes = append(gc.Folders{e.MetadataHome}, e.Homes[min(len(e.Homes), 1):]...)
	}
	return &e
}

// troubleOf takes a failure for one that may pass, unless it is of a kind that is known to last.
func troubleOf(err error) *trouble {
	if err == nil {
		return nil
	}
	lasting := []error{fs.ErrNotExist, fs.ErrPermission, storage.ErrUnsupported, icetable.ErrInvalidMetadata}
	code := cmp.Or(outcome.CodeOf(err), outcome.CodeCatalogUnreachable)
	unsure := code == outcome.CodeCatalogUnreachable || code == outcome.CodeMetadataUnreadable || code == outcome.CodeSecretUnresolved
	return &trouble{Text: err.Error(), Passing: unsure && !slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) })}
}
