package catalog

import (
	"context"
	"slices"
	"strings"

	"icetender/internal/model/name"
)

// Resident is a table of any format, with whatever its catalog's listing says about where its files are.
type Resident struct {
	Name    name.Table
	Iceberg bool
	// MetadataLocation is an Iceberg table's, where the listing gives it.
	MetadataLocation string
	// Locations are the folders of a table of another format.
	Locations []string
}

// Namespaces returns the children of a namespace, or with nil the catalog's top level. With Residents it lets a caller
// list every table one namespace at a time, so that a namespace that cannot be read does not hide the others.
func (c *Catalog) Namespaces(ctx context.Context, parent []string) ([][]string, error) {
	children, err := c.backend.namespaces(ctx, parent)
	return children, c.explain(ctx, "", err)
}

// Residents returns the tables of a namespace. A SQL catalog returns all of its tables under nil, because one query
// lists them.
func (c *Catalog) Residents(ctx context.Context, namespace []string) ([]Resident, error) {
	residents, err := c.backend.residents(ctx, namespace)
	for i := range residents {
		residents[i].Name.Catalog = c.name
	}
	return residents, c.explain(ctx, "", err)
}

// onlyPaths leaves out what stands in place of a location for a table that has no files, such as a stream's name.
func onlyPaths(locations []string) []string {
	return slices.DeleteFunc(locations, func(location string) bool {
		return !strings.Contains(location, ":/") && !strings.HasPrefix(location, "/")
	})
}
