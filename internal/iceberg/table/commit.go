package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/backoff"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/outcome"
)

const (
	// maxTries bounds a commit that keeps losing races. The pauses between them add up to about ten seconds.
	maxTries = 30
	// graceTime is for finding out what became of a commit, and for tidying up, once the job has been stopped.
	graceTime = 20 * time.Second
)

// The keys under which the summaries of icetender's snapshots carry their run and attempt. A snapshot that undo or
// repair made has that command's name under SummaryCure.
const (
	SummaryRun     = "icetender.run"
	SummaryAttempt = "icetender.attempt"
	SummaryCure    = "icetender.cure"
)

// CommitOptions are what a commit needs from whoever makes it.
type CommitOptions struct {
	// Now is the time against which the age of a branch is judged.
	Now time.Time
	// Summary is added to the summary of every new snapshot.
	Summary map[string]string
	// Fence checks that the caller may still commit. It is called before each try, and after an error nothing more is
	// sent to the catalog.
	Fence func(ctx context.Context) error
}

// Change is one try at a commit. With an empty Edit, there is nothing to commit.
type Change struct {
	Requirements []table.Requirement
	Edit         document.Edit
	// Landed reports whether a later version of the table has the change.
	Landed func(*Table) bool
}

// Update commits a change to the table's metadata. It calls stage with the catalog's current version, and again
// with a newer one whenever it loses a race. It checks the fence before each try.
//
// It returns the newest version that it saw, even with an error. An error does not prove that nothing landed.
func (t *Table) Update(ctx context.Context, options CommitOptions, stage func(current *Table) (Change, error)) (*Table, error) {
	current, err := t.Reload(ctx)
	if err != nil {
		return t, err
	}
	for try := 1; ; try++ {
		change, err := stage(current)
		if err != nil || change.Edit.Empty() {
			return current, err
		}
		if err := current.checkPlain(); err != nil {
			return current, err
		}
		if err := options.Fence(ctx); err != nil {
			return current, err
		}
		loaded, failure := t.catalog.source.Commit(ctx, current.Loaded, change.Requirements, change.Edit)
		if failure == nil {
			return t.catalog.table(loaded), nil
		}
		raced := errors.Is(failure, catalog.ErrConflict)
		if raced {
			// Pausing before the reload keeps the time between it and the next try short.
			// If ctx ends meanwhile, the reload must still find out what became of the commit.
			_ = retries.Wait(ctx, try)
		}
		next, err := current.reloadRegardless(ctx)
		switch {
		case outcome.CodeOf(err) == outcome.CodeTableReplaced:
			return current, err
		case err != nil:
			return current, fmt.Errorf("%w; it is not known whether the commit succeeded, so its files are kept", failure)
		case change.Landed(next):
			return next, nil
		case ctx.Err() != nil:
			return next, ctx.Err()
		case !raced && next == current:
			return next, failure
		case try == maxTries && raced:
			return next, outcome.Fail(outcome.CodeConflict, "icetender could not commit to %s, because other writers committed first %d times in a row", t.Name, try)
		case try == maxTries:
			return next, failure
		}
		current = next
	}
}

func (t *Table) reloadRegardless(ctx context.Context) (*Table, error) {
	ctx, cancel := grace(ctx)
	defer cancel()
	return t.Reload(ctx)
}

func grace(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), graceTime)
}

var retries = backoff.Policy{First: 2 * time.Millisecond, Most: 700 * time.Millisecond}
