package ownership_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
	"icetender/internal/testkit/testbed"
)

func TestExpiryKeepsTheFilesOfATableOfAnotherFormat(t *testing.T) {
	for marker, c := range map[string]struct{ file, says string }{
		"_delta_log/00000000000000000000.json": {"part-0.parquet", "Delta Lake"},
		".hoodie/hoodie.properties":            {"2024/01/02/f.parquet", "Hudi"},
		"data/_delta_log/0.json":               {"data/day=1/f.parquet", "Delta Lake"},
		"old/sales/_delta_log/0.json":          {"old/sales/Xy/f.parquet", "Delta Lake"},
		"schema/schema-0":                      {"bucket-0/f.parquet", "Paimon"},
	} {
		for _, open := range []func(testing.TB) *gctest.Site{gctest.OnDisk, gctest.OnS3} {
			t.Run(marker, func(t *testing.T) {
				b := open(t).Table("t")
				b.Commit(gctest.Commit{Add: []string{c.file}})
				b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: []string{c.file}})
				b.Save().Plant(marker)
				b.Expire(nil).Says("1 file that the " + c.says + " table at")
				gctest.Same(t, "deleted", b.Deleted(""), "metadata/t-m1.avro", "metadata/t-snap1.avro")
				if b.PlanCleanup(nil).Work(); !b.Exists(b.Path(c.file)) {
					t.Error("cleanup deleted it")
				}
			})
		}
	}
}

func TestExpiryRefusesAFolderThatItMayNotList(t *testing.T) {
	b := gctest.OnS3(t).Table("t").Replace(2).Save()
	b.S3.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if testbed.Operation(r) == "ListObjects" {
			testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		}
		return testbed.Operation(r) == "ListObjects"
	})
	b.PlanExpiry(nil).Stops(outcome.Refused, "unlistable-folder")
}

func TestExpiryRefusesATableThatIsAlsoWrittenElsewhere(t *testing.T) {
	for what, fork := range map[string]func(b *gctest.Table) *gctest.Table{
		"ahead of it": func(b *gctest.Table) *gctest.Table { return b.CopyAs("copy").Replace(1).ChurnUnseen(3) },
		"since left behind": func(b *gctest.Table) *gctest.Table {
			other := b.CopyAs("copy").Replace(1).ChurnUnseen(3)
			b.Churn(30)
			return other
		},
		"slowly, from a version that has left the log and the folder": func(b *gctest.Table) *gctest.Table {
			other, first := b.CopyAs("copy"), b.At
			b.Churn(30)
			for _, version := range b.Listed("metadata/0") {
				if !strings.Contains(fmt.Sprint(b.History, b.At), version) || version == first {
					gctest.Must(b, b.Files.Delete(b.Context(), []string{version}))
				}
			}
			return other.Later(time.Hour).Replace(1).ChurnUnseen(2)
		},
	} {
		t.Run(what, func(t *testing.T) {
			b := gctest.OnDisk(t).Table("t").Replace(2).Save()
			other := fork(b)
			b.PlanExpiry(nil).Stops(outcome.Refused, "ambiguous-state").Says(other.At, b.UUID)
			b.PlanCleanup(nil).Stops(outcome.Refused, "ambiguous-state").Says(other.At)
			b.Expire(policy.Options{"unsafe-ignore-tables": fmt.Sprintf("[%q]", b.UUID)})
			gctest.Same(t, "deleted", b.Deleted("data/"), "data/1")
		})
	}
}

func TestExpiryKeepsWhatAVersionOutsideTheCatalogReaches(t *testing.T) {
	for what, c := range map[string]struct {
		write func(b *gctest.Table)
		stays bool
	}{
		"a copy that was written once": {func(b *gctest.Table) { b.CopyAs("copy").Replace(1).Draft() }, true},
		"hours before the table itself was": {func(b *gctest.Table) {
			b.CopyAs("copy").Replace(1).Draft()
			b.Later(2 * time.Hour).Save()
		}, true},
		"a table made again from its files": {func(b *gctest.Table) {
			other := b.TableAt("other", b.Location)
			other.ChurnUnseen(3).Commit(gctest.Commit{Add: []string{"data/1"}})
			other.Draft()
			b.Churn(20)
		}, true},
		"a dropped and purged table": {func(b *gctest.Table) {
			other := b.TableAt("other", b.Location)
			other.Commit(gctest.Commit{Add: []string{"data/theirs"}})
			other.Draft()
			gctest.Must(b, b.Files.Delete(b.Context(), []string{b.Path("metadata/other-m1.avro")}))
		}, false},
		"a commit that lost a race": {func(b *gctest.Table) {
			b.CopyAs("loser").Replace(1).Draft()
			b.Save()
		}, false},
		"two of them, long ago": {func(b *gctest.Table) {
			for range 2 {
				b.CopyAs("loser").Draft()
				b.Save()
			}
			b.Churn(20)
		}, false},
		"a rewrite of our own that died": {func(b *gctest.Table) {
			dead := b.CopyAs("dead")
			dead.Commit(gctest.Commit{Age: -1, Add: []string{"data/merged"}, Summary: map[string]string{table.SummaryRun: "r-1"}})
			dead.Draft()
		}, false},
		"its own past, with a gap": {func(b *gctest.Table) {
			b.Churn(10)
			gctest.Must(b, b.Files.Delete(b.Context(), b.Listed("metadata/00005")))
		}, false},
	} {
		t.Run(what, func(t *testing.T) {
			b := gctest.OnDisk(t).Table("t").Replace(2).Save()
			c.write(b)
			if s := b.Expire(nil); b.Exists(b.Path("data/1")) != c.stays {
				t.Errorf("%s; %s", s.Reason.Text, s.Result.Summary)
			}
		})
	}
}

func TestAnOldTwinDoesNotMakeATablesOwnPastAFork(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	twin := b.CopyAs("twin").Register()
	b.Save().Save().Save().Save().Replace(2).Churn(4).Expire(nil).Says("lake.db.twin reaches")
	twin.Whole()
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")
}

func TestExpiryOpensFewOfItsOwnOldVersions(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2).Churn(300)
	b.Expire(nil)
	opened := 0
	for path := range b.Watch.Reads {
		if strings.HasSuffix(path, ".metadata.json") {
			opened++
		}
	}
	if opened > 8 {
		t.Errorf("it opened %d of 300 metadata files", opened)
	}
}
