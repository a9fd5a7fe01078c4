// Package local runs the control plane on one machine: state in SQLite, deletion plans in a
// folder, queues in memory.
package local

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"icetender/internal/control"
	"icetender/internal/control/state"
	"icetender/internal/control/store/sqlite"
	"icetender/internal/engine/spark/submit"
	"icetender/internal/iceberg/storage"
)

// Local is a state folder, open. Any number of processes may share one.
type Local struct {
	// Control has no Runner and no Lister until the caller gives it those.
	*control.Control
	dir      string
	store    *sqlite.Store
	presence *os.File
	// endedJobs carries local Spark jobs' ids to Serve. One that does not fit is left to reconcile.
	endedJobs chan string
}

// Open opens the state in dir, and makes it if it is not there.
func Open(dir string, log *slog.Logger) (*Local, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	_, absent := os.Stat(dir)
	store, err := sqlite.Open(filepath.Join(dir, "state.db"))
	if err != nil {
		return nil, err
	}
	if errors.Is(absent, fs.ErrNotExist) {
		// The folder sits beside a configuration, which is usually under version control.
		_ = os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
	}
	return &Local{dir: dir, store: store, endedJobs: make(chan string, 64), Control: &control.Control{
		State: state.New(store), Archive: Archive(dir), Log: log,
		// The store is near, so a heartbeat is cheap, and a lease can be short.
		Settings: control.Settings{Lease: 30 * time.Second, Heartbeat: 500 * time.Millisecond, ConfigTTL: time.Second},
	}}, nil
}

// Archive is that of the state in dir.
func Archive(dir string) *storage.Archive { return storage.NewArchive(filepath.Join(dir, "plans")) }

// UseSpark sends what needs Spark to a spark-submit on this machine: the one given, or else the one that
// the environment names, if any. Runner is the command that such a job starts; the state's folder is appended.
func (l *Local) UseSpark(sparkSubmit string, runner ...string) error {
	cluster, err := submit.Find(submit.Settings{
		Dir: filepath.Join(l.dir, "spark"), SparkSubmit: sparkSubmit, Runner: append(runner, l.dir),
		Ended: func(jobID, _ string) {
			select {
			case l.endedJobs <- jobID:
			default:
			}
		},
	})
	if cluster != nil {
		// One job uses every core.
		l.Cluster, l.Settings.MaxSparkJobs = cluster, 1
	}
	return err
}

// Close closes the store. Nothing may still be using it.
func (l *Local) Close() error {
	err := l.store.Close()
	if l.presence != nil {
		err = errors.Join(err, l.presence.Close())
	}
	return err
}
