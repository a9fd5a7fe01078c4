package metastore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"icetender/internal/backoff"
)

// Hive's numbers for a lock's type, level, operation and states.
const (
	exclusive, onTable, unsetOperation int32 = 3, 2, 5
	acquired, waiting                  int32 = 1, 2
)

const (
	// lockPatience is short, because the caller's right to commit is checked before it asks for the lock.
	lockPatience = 15 * time.Second
	// heartbeatEvery is well within hive.txn.timeout, after which the metastore drops a silent lock. That is five minutes by default.
	heartbeatEvery = 5 * time.Second
)

var lockPolls = backoff.Policy{First: 20 * time.Millisecond, Most: time.Second}

// ErrLocked says that another writer kept the table's lock.
var ErrLocked = errors.New("another writer holds the table's lock in the metastore")

// Lock is the exclusive lock that Iceberg's writers take on a table while they commit.
type Lock struct {
	client          *Client
	database, table string
	// agent tells this lock from all others, even if the answer that had its id was lost.
	agent string
	id    int64

	stop  context.CancelFunc
	beats sync.WaitGroup
}

// Lock waits for the table's lock, and keeps it alive until Release.
func (c *Client) Lock(ctx context.Context, database, table string) (_ *Lock, err error) {
	l := &Lock{client: c, database: database, table: table, agent: "icetender-" + rand.Text(), stop: func() {}}
	defer func() {
		if err != nil {
			l.Release(ctx)
		}
	}()
	// A new connection, since a request that was repeated would wait behind its own first lock.
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	component := record{1: exclusive, 2: onTable, 3: database, 4: table, 6: unsetOperation}
	result, err := exchange(ctx, conn, "lock", record{1: record{1: listOf(component), 3: cmp.Or(c.user, "icetender"), 4: cmp.Or(host, "unknown"), 5: l.agent}})
	c.keep(conn, err == nil && ctx.Err() == nil)
	answer := field[record](result, 0)
	l.id = field[int64](answer, 1)
	// Asking about a lock counts as its heartbeat.
	for try, until := 1, time.Now().Add(lockPatience); err == nil && field[int32](answer, 2) == waiting && time.Now().Before(until); try++ {
		if err = lockPolls.Wait(ctx, try); err == nil {
			answer, err = call[record](ctx, c, "check_lock", record{1: record{1: l.id}})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("locking the table: %w", err)
	} else if field[int32](answer, 2) != acquired {
		return nil, ErrLocked
	}
	ctx, l.stop = context.WithCancel(ctx)
	l.beats.Go(func() {
		for beat := time.Tick(heartbeatEvery); ; {
			select {
			case <-beat:
				_ = l.Confirm(ctx) // The holder confirms it again before it acts.
			case <-ctx.Done():
				return
			}
		}
	})
	return l, nil
}

// Confirm fails unless the metastore still has the lock, and otherwise extends it.
func (l *Lock) Confirm(ctx context.Context) error {
	_, err := call[any](ctx, l.client, "heartbeat", record{1: record{1: l.id, 2: int64(0)}})
	return err
}

// Release frees the lock even after ctx has ended. If it cannot, the metastore does so once the heartbeats stop.
func (l *Lock) Release(ctx context.Context) {
	l.stop()
	l.beats.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if l.id == 0 {
		answer, _ := call[record](ctx, l.client, "show_locks", record{1: record{1: l.database, 2: l.table}})
		for _, held := range items[record](field[list](answer, 1)) {
			if field[string](held, 13) == l.agent {
				l.id = field[int64](held, 1)
			}
		}
	}
	if l.id != 0 {
		_, _ = call[any](ctx, l.client, "unlock", record{1: record{1: l.id}})
	}
}
