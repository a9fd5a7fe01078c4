package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"icetender/internal/control/queue/memory"
	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
)

// Attend registers this process as one that executes runs, until Close or until it dies. It does so with a shared lock
// on a file. First it cleans up as CloseAbandoned does.
func (l *Local) Attend(ctx context.Context) (err error) {
	if l.presence, err = l.openPresence(); err != nil {
		return err
	}
	defer lockShared(l.presence)
	return l.takeOver(ctx, l.presence)
}

// CloseAbandoned ends all open runs and queued tasks if no live process has called Attend. They belonged to processes
// that are gone, so there is no need to wait for their leases. If the file system's locks are unreliable, fences still
// keep the tables safe.
func (l *Local) CloseAbandoned(ctx context.Context) error {
	presence, err := l.openPresence()
	if err != nil {
		return err
	}
	defer presence.Close()
	return l.takeOver(ctx, presence)
}

func (l *Local) openPresence() (*os.File, error) {
	return os.OpenFile(filepath.Join(l.dir, "workers.lock"), os.O_CREATE|os.O_RDWR, 0o600)
}

func (l *Local) takeOver(ctx context.Context, presence *os.File) error {
	if !lockAlone(presence) {
		return nil
	}
	tables, err := l.unfinished(ctx)
	for _, table := range tables {
		if err == nil {
			err = l.abandon(ctx, table)
		}
	}
	if err != nil {
		return fmt.Errorf("ending the runs of processes that have stopped: %w", err)
	}
	return nil
}

// abandon ends a table's pending tasks and its open run. Its marks stay, so no trigger is lost.
func (l *Local) abandon(ctx context.Context, table name.Table) error {
	err := l.State.Update(ctx, func(tx *state.Tx) error {
		tx.Ledger(table).Expire(tx.Now().Add(ledger.PendingTTL))
		return nil
	})
	if err != nil {
		return err
	}
	return l.newSupervisor(Workers{}, memory.New(l.log)).Abandon(ctx, table)
}

// unfinished are the tables with an open run or a pending task.
func (l *Local) unfinished(ctx context.Context) (tables []name.Table, err error) {
	now, err := l.State.Now(ctx)
	if err != nil {
		return nil, err
	}
	for page, err := range l.State.Due(ctx, now.Add(ledger.PendingTTL)) {
		if err != nil {
			return nil, err
		}
		for _, due := range page {
			if len(due.Pending) > 0 {
				tables = append(tables, due.Table)
			}
		}
	}
	open, err := l.State.OpenRuns(ctx)
	for _, r := range open {
		tables = append(tables, r.Table)
	}
	return tables, err
}
