package gc_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
)

// glue holds what a real Glue catalog does and moto cannot: resource links, federated databases and refusals.
// Its answers have the shapes of Glue's API reference.
type glue struct {
	sync.Mutex
	databases map[string]object
	tables    map[string]map[string]object
	// refusals are the errors with which some databases' tables are asked for.
	refusals map[string]string
}

func onGlue(t testing.TB) (*site, *glue) {
	g := &glue{databases: map[string]object{}, tables: map[string]map[string]object{}, refusals: map[string]string{}}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	s := &site{TB: t, warehouse: "file://" + t.TempDir(), point: func(table, location string, _ []byte) {
		g.put("db", table, object{"Parameters": object{"table_type": "ICEBERG", "metadata_location": location}})
	}}
	return s.open(policy.Glue, map[string]string{
		"glue.endpoint": server.URL, "glue.region": testbed.Region, "glue.access-key-id": testbed.AccessKey, "glue.secret-access-key": testbed.SecretKey,
	}), g
}

func (g *glue) put(database, table string, fields object) {
	g.Lock()
	defer g.Unlock()
	if g.tables[database] == nil {
		g.databases[database], g.tables[database] = object{"Name": database}, map[string]object{}
	}
	fields["Name"], fields["DatabaseName"], fields["VersionId"] = table, database, "1"
	g.tables[database][table] = fields
}

func (g *glue) hive(database, table, location string) {
	g.put(database, table, object{"TableType": "EXTERNAL_TABLE", "StorageDescriptor": object{"Location": location}})
}

func (g *glue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		DatabaseName, Name string
		TableInput         object
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	g.Lock()
	defer g.Unlock()
	// Glue follows a database's link, and answers with the target's tables.
	if target, linked := g.databases[in.DatabaseName]["TargetDatabase"].(object); linked {
		in.DatabaseName = target["DatabaseName"].(string)
	}
	var out any
	switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."); {
	case g.refusals[in.DatabaseName] != "":
		w.WriteHeader(http.StatusBadRequest)
		out = object{"__type": g.refusals[in.DatabaseName], "message": "not for you"}
	case action == "GetDatabases":
		out = object{"DatabaseList": slices.Collect(maps.Values(g.databases))}
	case action == "GetDatabase":
		out = object{"Database": g.databases[in.Name]}
	case action == "GetTables":
		out = object{"TableList": slices.Collect(maps.Values(g.tables[in.DatabaseName]))}
	case action == "UpdateTable":
		g.tables[in.DatabaseName][in.TableInput["Name"].(string)]["Parameters"], out = in.TableInput["Parameters"], object{}
	default:
		out = object{"Table": g.tables[in.DatabaseName][in.Name]}
	}
	_ = json.NewEncoder(w).Encode(out)
}

func TestAHiveTableThatGlueListsKeepsItsFiles(t *testing.T) {
	s, g := onGlue(t)
	b := s.table("t")
	b.commit(commit{add: []string{"day=1/migrated", "export/day=1/imported", "data/own"}})
	b.commit(commit{add: []string{"data/new"}, remove: []string{"day=1/migrated", "export/day=1/imported", "data/own"}})
	b.save().plant("export/day=2/theirs", "data/lost")
	g.hive("hive", "export", b.path("export"))
	g.hive("crawled", "everything", s.warehouse)
	b.clean(nil).says("1 in other tables' folders")
	same(t, "cleanup deleted", b.deleted(""), "data/lost")

	g.hive("hive", "t_backup_", b.Location)
	b.plant("data/lost")
	b.watch.deletes = nil
	b.planCleanup(nil).stops(outcome.Refused, "shared-location").says("lake.hive.t_backup_")
	b.expire(nil).says("1 file that lake.hive.export may read", "2 files that lake.hive.t_backup_ may read")
	same(t, "expiry deleted", b.deleted(""), "metadata/t-m1.avro", "metadata/t-snap1.avro")
}

func TestAHiveTableAboveTheLocationKeepsItsOwnPartitions(t *testing.T) {
	s, g := onGlue(t)
	b := s.tableAt("t", s.warehouse+"/events/tenant=a")
	b.commit(commit{add: []string{"day=1/imported", "data/own"}})
	b.commit(commit{add: []string{"data/new"}, remove: []string{"day=1/imported", "data/own"}})
	b.save().plant("day=2/theirs", "data/lost")
	g.hive("hive", "events", s.warehouse+"/events")
	b.expire(nil).says("lake.hive.events")
	b.clean(nil).says("2 files that lake.hive.events may read")
	same(t, "deleted", append(b.deleted("data/"), b.deleted("day=")...), "data/own", "data/lost")
}

func TestResourceLinksAreNoTablesOfTheirOwn(t *testing.T) {
	s, g := onGlue(t)
	b := s.table("t").replace(2).save()
	b.plant("data/lost")
	g.put("shared", "t_link", object{"Parameters": g.tables["db"]["t"]["Parameters"], "TargetTable": object{"DatabaseName": "db", "Name": "t"}})
	g.databases["db_link"] = object{"Name": "db_link", "TargetDatabase": object{"DatabaseName": "db", "CatalogId": "111122223333"}}
	b.clean(nil)
	b.expire(nil)
	same(t, "deleted", b.deleted("data/"), "data/lost", "data/1")

	var listed []string
	for found, err := range s.catalog.Tables(t.Context(), nil, "") {
		must(t, err)
		listed = append(listed, found.Table.String())
	}
	same(t, "listed", listed, "lake.db.t")
	for link, target := range map[string]string{"lake.shared.t_link": "db.t", "lake.db_link.t": "table t of database db in Glue catalog 111122223333"} {
		parsed, err := name.ParseTable(link)
		must(t, err)
		if _, err := s.catalog.Load(t.Context(), parsed); outcome.CodeOf(err) != outcome.CodeResourceLink || !strings.Contains(err.Error(), target) {
			t.Errorf("loading %s gave %v", link, err)
		}
	}
}

func TestOneGlueDatabaseThatCannotBeListedHidesNoOther(t *testing.T) {
	s, g := onGlue(t)
	b := s.table("t").replace(1).save()
	twin := b.copyAs("twin")
	g.put("zzz", "twin", object{"Parameters": object{"table_type": "ICEBERG", "metadata_location": twin.at}})
	b.replace(2).save()
	g.databases["federated"], g.refusals["federated"] = object{"Name": "federated", "FederatedDatabase": object{"Identifier": "x"}}, "FederationSourceException"
	g.databases["private"], g.refusals["private"] = object{"Name": "private"}, "AccessDeniedException"
	b.planExpiry(nil).stops(outcome.Refused, "unplaced-table").says("the tables of lake.private", "list lake.private under unrelated")
	same(t, "snapshots", b.snapshotIDs(), 1, 2, 3)

	s.access.Catalog.Unrelated = []string{"lake.private"}
	b.expire(nil).says("lake.zzz.twin reaches")
	same(t, "deleted", b.deleted("data/"), "data/2")
}
