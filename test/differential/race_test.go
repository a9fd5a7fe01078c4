package differential

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// restating leaves every data file alone, so that equality deletes can only become positions.
var restating = arguments{"min-input-files": 1000, "target-file-size-bytes": 1024, "max-file-size-bytes": 1 << 30, "delete-ratio-threshold": 1}

// races has the step that restates equality deletes, or a rewrite, commit after a rival that it did not know of.
func (t *trial) races(format int) {
	ask[any](t.T, t.spark, "write", arguments{"seed": t.seed, "folder": t.folder, "operations": 0, "version": format})
	spark := func(kind string) func() {
		return func() { ask[any](t.T, t.spark, "act", arguments{"seed": t.seed, "kind": kind}) }
	}
	var last step
	ours := func(options arguments) func() {
		return func() {
			last = t.attempt(policy{Type: compaction, Options: options})[0]
			t.Logf("%+v", last)
		}
	}
	restate, merge := ours(restating), ours(arguments{"min-input-files": 2})
	sort := ours(arguments{"strategy": "sort", "sort-order": "n DESC, id"})
	for _, race := range []struct {
		name          string
		winner, loser func()
		// says is in the loser's result, where the race must not stop it.
		says string
	}{
		{"an upsert, then restating", spark("upsert"), restate, "list of deleted rows"},
		{"a delete by position, then a rewrite", spark("delete"), merge, "rewrote"},
		{"a delete by position, then restating", spark("delete"), restate, ""},
		{"Spark's compaction, then restating", spark("compact"), restate, ""},
		{"restating, then Spark's compaction", restate, spark("compact"), ""},
		{"a rewrite, then restating", merge, restate, ""},
		{"restating, then a rewrite", restate, merge, ""},
		{"a rollback, then restating", spark("rollback"), restate, ""},
		{"a delete by position, then a sort", spark("delete"), sort, "rewrote"},
	} {
		t.Log(race.name)
		spark("upsert")()
		want := t.race(race.winner, race.loser)
		if race.says != "" && (last.Outcome != "done" || !strings.Contains(last.Result, race.says)) {
			t.Errorf("%s: the step ended as %+v", race.name, last)
		}
		t.maintain(policy{Type: compaction, Options: restating})
		got := t.read()
		if t.sameRows(want, got); got.EqualityDeletes > 0 {
			t.Errorf("%d equality deletes remain", got.EqualityDeletes)
		}
		if t.Failed() {
			t.Fatalf("this was the race of %s", race.name)
		}
		ask[any](t.T, t.spark, "expire_in_java", arguments{"seed": t.seed})
	}
}

// race returns what Spark reads after the winner alone. The loser starts from the table as it was before that, and
// meets the winner's commit only when it tries its own.
func (t *trial) race(winner, loser func()) reading {
	db, err := sql.Open("sqlite", "file:"+t.folder+"/catalog.db?_pragma=busy_timeout(10000)")
	must(t.T, err)
	defer db.Close()
	const move = "update iceberg_tables set metadata_location = ?"
	location := func() (at string) {
		must(t.T, db.QueryRow("select metadata_location from iceberg_tables").Scan(&at))
		return at
	}
	start := location()
	winner()
	won, want := location(), t.read()
	_, err = db.Exec(move, start)
	must(t.T, err)
	// Until this commits, others read the old location and cannot write a new one.
	pending, err := db.Begin()
	must(t.T, err)
	_, err = pending.Exec(move, won)
	must(t.T, err)
	ended, raced, before := make(chan struct{}), make(chan error, 1), t.metadataFiles()
	go func() {
		for t.metadataFiles() == before {
			select {
			case <-ended:
				raced <- fmt.Errorf("the loser never tried to commit (%v)", pending.Rollback()) //nolint:errorlint // it is mostly nil
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
		raced <- pending.Commit()
	}()
	func() {
		defer close(ended)
		loser()
	}()
	if must(t.T, <-raced); won == start {
		t.Fatal("the winner committed nothing")
	}
	return want
}

func (t *trial) metadataFiles() int {
	files, _ := filepath.Glob(filepath.Join(t.folder, "db/t/metadata/*.metadata.json"))
	return len(files)
}
