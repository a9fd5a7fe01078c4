package ownership_test

import (
	"strings"
	"testing"

	"icetender/internal/model/name"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestAHiveTableThatGlueListsKeepsItsFiles(t *testing.T) {
	s, g := gctest.OnGlue(t)
	b := s.Table("t")
	b.Commit(gctest.Commit{Add: []string{"day=1/migrated", "export/day=1/imported", "data/own"}})
	b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: []string{"day=1/migrated", "export/day=1/imported", "data/own"}})
	b.Save().Plant("export/day=2/theirs", "data/lost")
	g.Hive("hive", "export", b.Path("export"))
	g.Hive("crawled", "everything", s.Warehouse)
	b.Clean(nil).Says("1 in other tables' folders")
	gctest.Same(t, "cleanup deleted", b.Deleted(""), "data/lost")

	g.Hive("hive", "t_backup_", b.Location)
	b.Plant("data/lost")
	b.Watch.Deletes = nil
	b.PlanCleanup(nil).Stops(outcome.Refused, "shared-location").Says("lake.hive.t_backup_")
	b.Expire(nil).Says("1 file that lake.hive.export may read", "2 files that lake.hive.t_backup_ may read")
	gctest.Same(t, "expiry deleted", b.Deleted(""), "metadata/t-m1.avro", "metadata/t-snap1.avro")
}

func TestAHiveTableAboveTheLocationKeepsItsOwnPartitions(t *testing.T) {
	s, g := gctest.OnGlue(t)
	b := s.TableAt("t", s.Warehouse+"/events/tenant=a")
	b.Commit(gctest.Commit{Add: []string{"day=1/imported", "data/own"}})
	b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: []string{"day=1/imported", "data/own"}})
	b.Save().Plant("day=2/theirs", "data/lost")
	g.Hive("hive", "events", s.Warehouse+"/events")
	b.Expire(nil).Says("lake.hive.events")
	b.Clean(nil).Says("2 files that lake.hive.events may read")
	gctest.Same(t, "deleted", append(b.Deleted("data/"), b.Deleted("day=")...), "data/own", "data/lost")
}

func TestResourceLinksAreNoTablesOfTheirOwn(t *testing.T) {
	s, g := gctest.OnGlue(t)
	b := s.Table("t").Replace(2).Save()
	b.Plant("data/lost")
	g.Put("shared", "t_link", gctest.Object{"Parameters": g.Tables["db"]["t"]["Parameters"], "TargetTable": gctest.Object{"DatabaseName": "db", "Name": "t"}})
	g.Databases["db_link"] = gctest.Object{"Name": "db_link", "TargetDatabase": gctest.Object{"DatabaseName": "db", "CatalogId": "111122223333"}}
	b.Clean(nil)
	b.Expire(nil)
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/lost", "data/1")

	var listed []string
	for found, err := range s.Catalog.Tables(t.Context(), nil, "") {
		gctest.Must(t, err)
		listed = append(listed, found.Table.String())
	}
	gctest.Same(t, "listed", listed, "lake.db.t")
	for link, target := range map[string]string{"lake.shared.t_link": "db.t", "lake.db_link.t": "table t of database db in Glue catalog 111122223333"} {
		parsed, err := name.ParseTable(link)
		gctest.Must(t, err)
		if _, err := s.Catalog.Load(t.Context(), parsed); outcome.CodeOf(err) != outcome.CodeResourceLink || !strings.Contains(err.Error(), target) {
			t.Errorf("loading %s gave %v", link, err)
		}
	}
}

func TestOneGlueDatabaseThatCannotBeListedHidesNoOther(t *testing.T) {
	s, g := gctest.OnGlue(t)
	b := s.Table("t").Replace(1).Save()
	twin := b.CopyAs("twin")
	g.Put("zzz", "twin", gctest.Object{"Parameters": gctest.Object{"table_type": "ICEBERG", "metadata_location": twin.At}})
	b.Replace(2).Save()
	g.Databases["federated"], g.Refusals["federated"] = gctest.Object{"Name": "federated", "FederatedDatabase": gctest.Object{"Identifier": "x"}}, "FederationSourceException"
	g.Databases["private"], g.Refusals["private"] = gctest.Object{"Name": "private"}, "AccessDeniedException"
	b.PlanExpiry(nil).Stops(outcome.Refused, "unplaced-table").Says("the tables of lake.private", "list lake.private under unrelated")
	gctest.Same(t, "snapshots", b.SnapshotIDs(), 1, 2, 3)

	s.Access.Catalog.Unrelated = []string{"lake.private"}
	b.Expire(nil).Says("lake.zzz.twin reaches")
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")
}
