package gctest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"icetender/internal/model/policy"
	"icetender/internal/testkit/testbed"
)

// glue holds what a real Glue catalog does and moto cannot: resource links, federated databases and refusals.
// Its answers have the shapes of Glue's API reference.
type glue struct {
	sync.Mutex
	Databases map[string]Object
	Tables    map[string]map[string]Object
	// Refusals are the errors with which some databases' tables are asked for.
	Refusals map[string]string
}

func OnGlue(t testing.TB) (*Site, *glue) {
	g := &glue{Databases: map[string]Object{}, Tables: map[string]map[string]Object{}, Refusals: map[string]string{}}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	s := &Site{TB: t, Warehouse: "file://" + t.TempDir(), Point: func(table, location string, _ []byte) {
		g.Put("db", table, Object{"Parameters": Object{"table_type": "ICEBERG", "metadata_location": location}})
	}}
	return s.open(policy.Glue, map[string]string{
		"glue.endpoint": server.URL, "glue.region": testbed.Region, "glue.access-key-id": testbed.AccessKey, "glue.secret-access-key": testbed.SecretKey,
	}), g
}

func (g *glue) Put(database, table string, fields Object) {
	g.Lock()
	defer g.Unlock()
	if g.Tables[database] == nil {
		g.Databases[database], g.Tables[database] = Object{"Name": database}, map[string]Object{}
	}
	fields["Name"], fields["DatabaseName"], fields["VersionId"] = table, database, "1"
	g.Tables[database][table] = fields
}

func (g *glue) Hive(database, table, location string) {
	g.Put(database, table, Object{"TableType": "EXTERNAL_TABLE", "StorageDescriptor": Object{"Location": location}})
}

func (g *glue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		DatabaseName, Name string
		TableInput         Object
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	g.Lock()
	defer g.Unlock()
	// Glue follows a database's link, and answers with the target's tables.
	if target, linked := g.Databases[in.DatabaseName]["TargetDatabase"].(Object); linked {
		in.DatabaseName = target["DatabaseName"].(string)
	}
	var out any
	switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."); {
	case g.Refusals[in.DatabaseName] != "":
		w.WriteHeader(http.StatusBadRequest)
		out = Object{"__type": g.Refusals[in.DatabaseName], "message": "not for you"}
	case action == "GetDatabases":
		out = Object{"DatabaseList": slices.Collect(maps.Values(g.Databases))}
	case action == "GetDatabase":
		out = Object{"Database": g.Databases[in.Name]}
	case action == "GetTables":
		out = Object{"TableList": slices.Collect(maps.Values(g.Tables[in.DatabaseName]))}
	case action == "UpdateTable":
		g.Tables[in.DatabaseName][in.TableInput["Name"].(string)]["Parameters"], out = in.TableInput["Parameters"], Object{}
	default:
		out = Object{"Table": g.Tables[in.DatabaseName][in.Name]}
	}
	_ = json.NewEncoder(w).Encode(out)
}
