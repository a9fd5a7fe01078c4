// Package engine wires catalogs, tables and the four types into the runner that the CLI,
// the worker and the Spark job share.
package engine

import (
	"context"

	"icetender/internal/catalog"
	"icetender/internal/chain"
	"icetender/internal/lake"
	"icetender/internal/maintenance"
	"icetender/internal/ownership"
	"icetender/internal/task"
)

// New makes a runner that reaches catalogs through the pool, which stays the caller's to close.
func New(catalogs *catalog.Pool, archive chain.Archive) *chain.Runner[*lake.Table] {
	return &chain.Runner[*lake.Table]{
		Types:   maintenance.Types(ownership.NewIndex(catalogs, archive)),
		Archive: archive,
		Open: func(ctx context.Context, access task.Access) (chain.Catalog[*lake.Table], error) {
			opened, err := catalogs.Open(ctx, access)
			if err != nil {
				return nil, err
			}
			return lake.NewCatalog(opened), nil
		},
	}
}
