package sqlite_test

import (
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"icetender/internal/control/store"
	"icetender/internal/control/store/sqlite"
	"icetender/internal/control/store/storetest"
)

func open(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	s, err := sqlite.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, filepath.Join(t.TempDir(), "state.db")) })
}

func TestProcessesShareOneNewFile(t *testing.T) {
	const processes, each, variable = 4, 20, "SQLITE_TEST_FILE"
	key := store.Key{Partition: "tally"}
	if path := os.Getenv(variable); path != "" {
		s := open(t, path)
		for done := 0; done < each; {
			item, err := s.Get(t.Context(), key)
			if err != nil {
				t.Fatal(err)
			}
			item.Body = append(item.Body, '|')
			if err := s.Swap(t.Context(), store.Write{Item: item}); err == nil {
				done++
			} else if !errors.Is(err, store.ErrConflict) {
				t.Fatal(err)
			}
		}
		return
	}
	path := filepath.Join(t.TempDir(), "my state? #1 100%", "state.db")
	var group sync.WaitGroup
	for range processes {
		group.Go(func() {
			child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+path)
			if out, err := child.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	group.Wait()
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
	if item, err := open(t, path).Get(t.Context(), key); err != nil || len(item.Body) != processes*each {
		t.Fatalf("the tally is %d (%v), want %d", len(item.Body), err, processes*each)
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	execute := func(path, statement string) error {
		db, err := sql.Open("sqlite", path)
		if err != nil {
			return err
		}
		_, err = db.Exec(statement)
		return errors.Join(err, db.Close())
	}
	for want, prepare := range map[string]func(path string) error{
		"upgrade icetender": func(path string) error {
			return errors.Join(open(t, path).Close(), execute(path, "PRAGMA user_version = 2"))
		},
		"another program's": func(path string) error { return execute(path, "CREATE TABLE iceberg_tables (name)") },
		"not a database":    func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("notes\n", 99)), 0o600) },
	} {
		path := filepath.Join(t.TempDir(), "state.db")
		if err := prepare(path); err != nil {
			t.Fatal(err)
		}
		before, _ := os.ReadFile(path)
		if _, err := sqlite.Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
		if after, _ := os.ReadFile(path); string(after) != string(before) {
			t.Errorf("%s: the file changed", want)
		}
	}
}

func TestExpiredRecordsAreDropped(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "state.db"))
	var writes []store.Write
	for sort, expires := range map[string]time.Time{"old": time.Now().AddDate(0, 0, -2), "later": time.Now().Add(time.Hour), "never": {}} {
		writes = append(writes, store.Write{Item: store.Item{Key: store.Key{Partition: "p", Sort: sort}, Expires: expires}})
	}
	if err := s.Swap(t.Context(), writes...); err != nil {
		t.Fatal(err)
	}
	items, err := s.List(t.Context(), store.Range{In: "p"})
	if err != nil || len(items) != 2 || items[0].Sort != "later" || items[1].Sort != "never" {
		t.Fatalf("left %v (%v), want later and never", items, err)
	}
}
