package policy

import (
	"slices"
	"strings"
)

// The kinds of catalog, as a configuration spells them.
const (
	Glue = "glue"
	Hive = "hive"
	REST = "rest"
	SQL  = "sql"
)

// CatalogKind holds what differs between kinds of catalog, apart from the code that talks to them. That code is in
// packages catalog and spark, which the small Lambda functions must not link. Tests check that both packages cover
// every kind in CatalogKinds.
type CatalogKind struct {
	Name string
	// URISchemes are the uri schemes that imply this kind. A kind that has none needs no uri.
	URISchemes []string
	// URIForm tells a user what the uri should look like.
	URIForm string
	// LowerCase is set if the catalog keeps every name in lower case.
	LowerCase bool
	// Flat is set if its namespaces have one level.
	Flat bool
	// Database is set if the catalog is stored as rows in a database. Those rows carry the catalog's name, its uri may
	// contain a password, and its warehouse is a path and not a name.
	Database bool
	// NotOnEMR says why a job on EMR Serverless can never reach such a catalog. It is empty if one can.
	NotOnEMR string
	// IfDenied and IfUnreachable are what doctor advises.
	IfDenied, IfUnreachable string
}

const (
	checkProfile = "Correct the auth profile, and let it list namespaces and tables, load tables and commit to them."
	checkURI     = "Check the catalog's uri, and that this machine can reach it."
)

// CatalogKinds are all the kinds.
var CatalogKinds = []CatalogKind{
	{
		Name: Glue, LowerCase: true, Flat: true,
		IfDenied:      "Allow glue:GetDatabases, glue:GetTables, glue:GetTable and glue:UpdateTable to these credentials.",
		IfUnreachable: "Check glue.region, glue.id and glue.endpoint, and that this machine can reach Glue.",
	},
	{
		Name: Hive, URISchemes: []string{"thrift"}, URIForm: "an address such as thrift://host:9083", LowerCase: true, Flat: true,
		IfDenied: "Set ugi to a user who may read and alter the tables.", IfUnreachable: checkURI,
	},
	{
		Name: REST, URISchemes: []string{"http", "https"}, URIForm: "an address that starts with https:// or http://",
		IfDenied: checkProfile, IfUnreachable: checkURI,
	},
	{
		Name: SQL, URISchemes: []string{"sqlite", "postgres", "postgresql", "mysql", "mariadb"},
		URIForm:  "sqlite:///relative.db, sqlite:////absolute.db, postgresql://user@host/database or mysql://user@host/database",
		Database: true, NotOnEMR: "EMR Serverless has no driver for a SQL catalog",
		IfDenied: "Correct the user and password, and grant that user SELECT and UPDATE on iceberg_tables.", IfUnreachable: checkURI,
	},
}

// KindNames are the names of all the kinds.
func KindNames() (names []string) {
	for _, kind := range CatalogKinds {
		names = append(names, kind.Name)
	}
	return names
}

// KindNamed is the kind of that name, or the zero kind.
func KindNamed(name string) CatalogKind {
	return findKind(func(kind CatalogKind) bool { return kind.Name == name })
}

// KindOfURI is the kind that a uri implies, or the zero kind. It takes JDBC's and SQLAlchemy's spellings too.
func KindOfURI(uri string) CatalogKind {
	scheme, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(uri), "jdbc:"), ":")
	scheme, _, _ = strings.Cut(scheme, "+")
	return findKind(func(kind CatalogKind) bool { return slices.Contains(kind.URISchemes, scheme) })
}

func findKind(matches func(CatalogKind) bool) CatalogKind {
	if i := slices.IndexFunc(CatalogKinds, matches); i >= 0 {
		return CatalogKinds[i]
	}
	return CatalogKind{}
}

// NeedsURI reports whether a catalog of this kind is found by its uri.
func (k CatalogKind) NeedsURI() bool { return len(k.URISchemes) > 0 }

// Traits describes the catalog's kind.
func (c Catalog) Traits() CatalogKind { return KindNamed(c.Kind) }
