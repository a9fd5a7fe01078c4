package interop

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"icetender/internal/iceberg/catalog/metastore"
	"icetender/internal/testkit/testbed"
)

// inHive first shows that a commit waits for the table's lock, unless the locks are turned off.
func inHive(t *testing.T, version int, database string) *site {
	uri := testbed.HiveMetastore(t, version, database)
	s, ctx := newSite(t, onDisk(t), map[string]string{"uri": uri}), t.Context()
	s.append("other.locked", 1, 1)
	s.append("other.locked", 2, 2)
	client := metastore.New([]string{"127.0.0.1:1", strings.TrimPrefix(uri, "thrift://")}, nil, "someone", nil)
	defer client.Close()
	stale, err := client.Table(ctx, "other", "locked")
	must(t, err)
	lock, err := client.Lock(ctx, "other", "locked")
	must(t, err)

	cmd := s.command(nil, rewriting, "run", "lake.other.locked", "--only", "manifest-rewrite")
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	must(t, cmd.Start())
	testbed.Eventually(t, "the run to ask for the lock", func() bool { return ask[int](s, "locks", "other", "locked") > 1 })
	s.wantTable("other.locked", 2, 2, 2)
	lock.Release(ctx)
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v:\n%s", err, &printed)
	}
	s.wantTable("other.locked", 2, 2, 3)
	if left := ask[int](s, "locks", "other", "locked"); left > 0 || lock.Confirm(ctx) == nil {
		t.Errorf("%d locks are left, or one that was released can be confirmed", left)
	}

	if _, err := client.Table(ctx, "other", "absent"); !errors.Is(err, metastore.ErrNoSuchObject) {
		t.Errorf("a missing table gives %v", err)
	}
	// Hive 3 ignores the condition of a commit without a lock, and on Derby Hive 4 fails at it.
	if version == 3 || database == "derby" {
		return s
	}
	lock, err = client.Lock(ctx, "other", "locked")
	must(t, err)
	defer lock.Release(ctx)
	s.expect(s.command(map[string]string{"iceberg.engine.hive.lock-enabled": "false"}, rewriting, "run", "lake.other.locked"), 0, "rewrote 2 files")
	// Without locks, this refusal is all that keeps two commits apart.
	if err := client.Alter(ctx, stale, stale.Parameters(), "metadata_location"); err == nil || !strings.Contains(err.Error(), "The table has been modified") {
		t.Errorf("a stale change gives %v", err)
	}
	return s
}
