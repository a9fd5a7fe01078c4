package ownership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

const (
	// commitAge is the oldest that the index may be for a step that a commit triggered, and passAge for any other.
	commitAge = time.Hour
	passAge   = 24 * time.Hour
	// retryAfter is how long a failure that may pass stands before it is tried again.
	retryAfter = time.Minute
	// waitStep is how often a step that waits for another's refresh looks again.
	waitStep = 500 * time.Millisecond
)

// Index knows where the tables of catalogs keep their files. It is safe for concurrent use, and can be lost at any
// time: what is missing or too old is read again.
type Index struct {
	catalogs *catalog.Pool
	archive  maintenance.Archive
	indexes  sync.Map
}

// NewIndex reaches catalogs other than a table's own through the pool. The archive, unless nil, keeps the index for other processes.
func NewIndex(catalogs *catalog.Pool, archive maintenance.Archive) *Index {
	return &Index{catalogs: catalogs, archive: archive}
}

// open gives the catalog that is needed.
func (x *Index) open(ctx context.Context, n need) (table.Source, error) {
	if n.source != nil {
		return n.source, nil
	}
	return x.catalogs.Open(ctx, n.access)
}

// catalogIndex holds the index of one catalog, as one set of credentials sees it.
type catalogIndex struct {
	key string
	// lock guards stored. It is a channel, so that a step can stop waiting at its deadline.
	lock   chan struct{}
	stored *stored
	// built is what was last published. One that is not whole serves no step.
	built atomic.Pointer[lookup]
}

// need is what a step asks of one catalog's index.
type need struct {
	pass   maintenance.Pass
	access policy.Access
	// source is nil unless the catalog is open already.
	source table.Source
	// asker is the step's table, if it is in this catalog. Its own entry is of no use to it.
	asker name.Table
	// Whatever was checked before since is checked again, and counts as checked at now.
	since, now time.Time
}

// stale also distrusts a time that lies far ahead, since the clock has then been set back.
func (n need) stale(checked time.Time, t *trouble) bool {
	return checked.Before(n.since) || checked.After(n.now.Add(commitAge)) || t != nil && t.Passing && n.now.Sub(checked) >= retryAfter
}

// since is the oldest that the index may be for a step.
func since(in maintenance.Input[*table.Table]) time.Time {
	if in.Trigger == run.OnCommit {
		return in.Now.Add(-min(commitAge, in.Options.Duration(OlderThan)))
	}
	if in.Pass.Began.IsZero() {
		return in.Now
	}
	return latest(in.Pass.Began, in.Now.Add(-passAge))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// errUnfinished is a refresh that the deadline cut short.
var errUnfinished = errors.New("time ran out")

// views brings every catalog's index up to date, and refuses unless every table in them has a known place.
func (x *Index) views(ctx context.Context, in *inquiry, since time.Time) (views []*view, err error) {
	pass, now := in.Pass, latest(in.Now, since)
	needs := []need{{pass: pass, access: pass.Access, source: in.Table.Source(), asker: in.Table.Name, since: since, now: now}}
	needs[0].access.Catalog.Name = in.Table.Name.Catalog
	if pass.Others != nil {
		others, err := pass.Others(ctx)
		if err != nil {
			return nil, fmt.Errorf("finding the other catalogs, whose tables may use its files: %w", err)
		}
		for _, access := range others {
			needs = append(needs, need{pass: pass, access: access, since: since, now: now})
		}
	}
	for _, n := range needs {
		v, err := x.view(ctx, n)
		switch catalog := n.access.Catalog.Name; {
		case errors.Is(err, errUnfinished) && pass.Advice:
			in.note("there was no time to check the tables of catalog %s for shared files, which a real run does", catalog)
			continue
		case errors.Is(err, errUnfinished):
			return nil, &outcome.Ending{Outcome: outcome.Partial, Reason: outcome.Because(outcome.CodeIndexing,
				"the tables of catalog %s must be indexed before a file is deleted, and %v; the next run continues", catalog, err)}
		case err != nil:
			return nil, err
		}
		if err := v.checkPlaced(); err != nil {
			return nil, err
		}
		views = append(views, v)
	}
	return views, nil
}

// Problems are those of a catalog's tables and namespaces that cannot be examined, and are not listed as unrelated.
// It stores nothing. They are not all if the pass yields first.
func (x *Index) Problems(ctx context.Context, pass maintenance.Pass) (problems []Problem, all bool, err error) {
	pass.Advice = true
	v, err := x.view(ctx, need{pass: pass, access: pass.Access, since: pass.Began, now: pass.Began})
	if errors.Is(err, errUnfinished) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	for _, p := range v.problems {
		if !v.unrelated(p) {
			problems = append(problems, p)
		}
	}
	return problems, true, nil
}

func (x *Index) indexOf(access policy.Access) *catalogIndex {
	c := access.Catalog
	key := "ownership/" + run.Digest(26, fmt.Sprintf("%q %q %q %q", c.Name, c.Kind, c.Properties, access.Auth)) + ".json.gz"
	held, _ := x.indexes.LoadOrStore(key, &catalogIndex{key: key, lock: make(chan struct{}, 1), stored: newStored()})
	return held.(*catalogIndex)
}

// view refreshes a catalog's index if it must. One step of a process does that at a time, and one process of an installation.
func (x *Index) view(ctx context.Context, n need) (*view, error) {
	s := x.indexOf(n.access)
	if n.pass.Yield == nil {
		n.pass.Yield = func() bool { return false }
	}
	for locked := false; ; {
		if v := s.fresh(n); v != nil {
			return v, nil
		}
		lock := s.lock
		if locked {
			if done, err := x.refresh(ctx, s, n); done || err != nil {
				return newView(s.built.Load(), n), err
			}
			lock = nil
		}
		select {
		case lock <- struct{}{}:
			locked = true
			defer func() { <-s.lock }()
			if s.fresh(n) == nil {
				x.load(ctx, s)
				s.publish(n)
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(waitStep):
			if n.pass.Yield() {
				return nil, fmt.Errorf("%w while another run was doing that", errUnfinished)
			}
		}
	}
}

// fresh is nil unless what was last published will do.
func (s *catalogIndex) fresh(n need) *view {
	if built := s.built.Load(); built != nil {
		if v := newView(built, n); v.serves(n) {
			return v
		}
	}
	return nil
}

// publish makes what is stored the catalog's lookup.
func (s *catalogIndex) publish(n need) { s.built.Store(newLookup(s.stored, n)) }

// refresh is not done if another process has the turn.
func (x *Index) refresh(ctx context.Context, s *catalogIndex, n need) (done bool, err error) {
	if n.pass.Turn != nil && !n.pass.Advice {
		release, err := n.pass.Turn(ctx, s.key)
		if release == nil {
			return false, err
		}
		defer release()
		// The run that had the turn before may have done it all.
		x.load(ctx, s)
	}
	r := &refresher{index: x, need: n, target: s, saved: time.Now()}
	err = r.run(ctx)
	if err == nil {
		s.publish(n)
	}
	// What was learned is kept also when the run is being stopped.
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if unsaved := r.save(detached); unsaved != nil && errors.Is(err, errUnfinished) {
		return false, fmt.Errorf("storing the index of catalog %s, which one run cannot finish: %w", n.access.Catalog.Name, unsaved)
	} else if unsaved != nil {
		slog.WarnContext(ctx, "storing the ownership index failed, so another process will build it again", "catalog", n.access.Catalog.Name, "error", unsaved)
	}
	return err == nil, err
}
