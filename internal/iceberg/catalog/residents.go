package catalog

import (
	"context"

	"icetender/internal/model/name"
)

// Resident is a table of any format, with what its catalog's listing tells of where it lives.
type Resident struct {
	Name    name.Table
	Iceberg bool
	// MetadataLocation is an Iceberg table's, where the listing gives it.
	MetadataLocation string
	// Locations are the folders of a table of another format.
	Locations []string
}

// Namespaces are those just below a parent, which is nil for the catalog itself. Together with Residents it reaches
// every table whose files the catalog knows of, one namespace at a time, so that one failure hides no more than it must.
func (c *Catalog) Namespaces(ctx context.Context, parent []string) ([][]string, error) {
	children, err := c.backend.namespaces(ctx, parent)
	return children, c.explain(ctx, "", err)
}

// Residents are the tables of a namespace. A SQL catalog, which one query lists, has them all under nil.
func (c *Catalog) Residents(ctx context.Context, namespace []string) ([]Resident, error) {
	residents, err := c.backend.residents(ctx, namespace)
	for i := range residents {
		residents[i].Name.Catalog = c.name
	}
	return residents, c.explain(ctx, "", err)
}
