package gc_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
)

// later moves the table's clock on, for its next metadata file.
func (b *tab) later(by time.Duration) *tab {
	b.Updated += by.Milliseconds()
	return b
}

// churn commits n versions with no snapshot, and keeps the log as short as a table's default.
func (b *tab) churn(n int) *tab {
	for range n {
		b.History = b.History[max(len(b.History)-4, 0):]
		b.save()
	}
	return b
}

func TestExpiryKeepsTheFilesOfATableOfAnotherFormat(t *testing.T) {
	for marker, c := range map[string]struct{ file, says string }{
		"_delta_log/00000000000000000000.json": {"part-0.parquet", "Delta Lake"},
		".hoodie/hoodie.properties":            {"2024/01/02/f.parquet", "Hudi"},
		"data/_delta_log/0.json":               {"data/day=1/f.parquet", "Delta Lake"},
		"old/sales/_delta_log/0.json":          {"old/sales/Xy/f.parquet", "Delta Lake"},
		"schema/schema-0":                      {"bucket-0/f.parquet", "Paimon"},
	} {
		for _, open := range []func(testing.TB) *site{onDisk, onS3} {
			t.Run(marker, func(t *testing.T) {
				b := open(t).table("t")
				b.commit(commit{add: []string{c.file}})
				b.commit(commit{add: []string{"data/new"}, remove: []string{c.file}})
				b.save().plant(marker)
				b.expire(nil).says("1 file that the " + c.says + " table at")
				same(t, "deleted", b.deleted(""), "metadata/t-m1.avro", "metadata/t-snap1.avro")
				if b.planCleanup(nil).work(); !b.exists(b.path(c.file)) {
					t.Error("cleanup deleted it")
				}
			})
		}
	}
}

func TestExpiryRefusesAFolderThatItMayNotList(t *testing.T) {
	b := onS3(t).table("t").replace(2).save()
	b.s3.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if testbed.Operation(r) == "ListObjects" {
			testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		}
		return testbed.Operation(r) == "ListObjects"
	})
	b.planExpiry(nil).stops(outcome.Refused, "unlistable-folder")
}

func TestExpiryRefusesATableThatIsAlsoWrittenElsewhere(t *testing.T) {
	for what, fork := range map[string]func(b *tab) *tab{
		"ahead of it": func(b *tab) *tab { return b.copyAs("copy").replace(1).churnUnseen(3) },
		"since left behind": func(b *tab) *tab {
			other := b.copyAs("copy").replace(1).churnUnseen(3)
			b.churn(30)
			return other
		},
		"slowly, from a version that has left the log and the folder": func(b *tab) *tab {
			other, first := b.copyAs("copy"), b.at
			b.churn(30)
			for _, version := range b.listed("metadata/0") {
				if !strings.Contains(fmt.Sprint(b.History, b.at), version) || version == first {
					must(b, b.files.Delete(b.Context(), []string{version}))
				}
			}
			return other.later(time.Hour).replace(1).churnUnseen(2)
		},
	} {
		t.Run(what, func(t *testing.T) {
			b := onDisk(t).table("t").replace(2).save()
			other := fork(b)
			b.planExpiry(nil).stops(outcome.Refused, "ambiguous-state").says(other.at, b.UUID)
			b.planCleanup(nil).stops(outcome.Refused, "ambiguous-state").says(other.at)
			b.expire(options{"unsafe-ignore-tables": fmt.Sprintf("[%q]", b.UUID)})
			same(t, "deleted", b.deleted("data/"), "data/1")
		})
	}
}

// churnUnseen commits n versions through a catalog that is not configured.
func (b *tab) churnUnseen(n int) *tab {
	for range n {
		b.draft()
	}
	return b
}

func (b *tab) listed(prefix string) (paths []string) {
	for object, err := range b.files.List(b.Context(), b.Location) {
		if must(b, err); strings.HasPrefix(object.Path, b.path(prefix)) {
			paths = append(paths, object.Path)
		}
	}
	return paths
}

func TestExpiryKeepsWhatAVersionOutsideTheCatalogReaches(t *testing.T) {
	for what, c := range map[string]struct {
		write func(b *tab)
		stays bool
	}{
		"a copy that was written once": {func(b *tab) { b.copyAs("copy").replace(1).draft() }, true},
		"hours before the table itself was": {func(b *tab) {
			b.copyAs("copy").replace(1).draft()
			b.later(2 * time.Hour).save()
		}, true},
		"a table made again from its files": {func(b *tab) {
			other := b.tableAt("other", b.Location)
			other.churnUnseen(3).commit(commit{add: []string{"data/1"}})
			other.draft()
			b.churn(20)
		}, true},
		"a dropped and purged table": {func(b *tab) {
			other := b.tableAt("other", b.Location)
			other.commit(commit{add: []string{"data/theirs"}})
			other.draft()
			must(b, b.files.Delete(b.Context(), []string{b.path("metadata/other-m1.avro")}))
		}, false},
		"a commit that lost a race": {func(b *tab) {
			b.copyAs("loser").replace(1).draft()
			b.save()
		}, false},
		"two of them, long ago": {func(b *tab) {
			for range 2 {
				b.copyAs("loser").draft()
				b.save()
			}
			b.churn(20)
		}, false},
		"a rewrite of our own that died": {func(b *tab) {
			dead := b.copyAs("dead")
			dead.commit(commit{age: -1, add: []string{"data/merged"}, summary: map[string]string{table.SummaryRun: "r-1"}})
			dead.draft()
		}, false},
		"its own past, with a gap": {func(b *tab) {
			b.churn(10)
			must(b, b.files.Delete(b.Context(), b.listed("metadata/00005")))
		}, false},
	} {
		t.Run(what, func(t *testing.T) {
			b := onDisk(t).table("t").replace(2).save()
			c.write(b)
			if s := b.expire(nil); b.exists(b.path("data/1")) != c.stays {
				t.Errorf("%s; %s", s.Reason.Text, s.result.Summary)
			}
		})
	}
}

func TestAnOldTwinDoesNotMakeATablesOwnPastAFork(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	twin := b.copyAs("twin").register()
	b.save().save().save().save().replace(2).churn(4).expire(nil).says("lake.db.twin reaches")
	twin.whole()
	same(t, "deleted", b.deleted("data/"), "data/2")
}

func TestExpiryOpensFewOfItsOwnOldVersions(t *testing.T) {
	b := onDisk(t).table("t").replace(2).churn(300)
	b.expire(nil)
	opened := 0
	for path := range b.watch.reads {
		if strings.HasSuffix(path, ".metadata.json") {
			opened++
		}
	}
	if opened > 8 {
		t.Errorf("it opened %d of 300 metadata files", opened)
	}
}
