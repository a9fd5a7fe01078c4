package scheduler

import (
	"context"
	"iter"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

// Lister finds a catalog's tables.
type Lister interface {
	// Tables lists the Iceberg tables in a namespace and those below it, in bounded memory.
	// A nil namespace is the whole catalog, and an empty cursor its start. A missing namespace is empty.
	Tables(ctx context.Context, access policy.Access, namespace []string, cursor string) iter.Seq2[name.Listed, error]
	// Locate is the table's current metadata location.
	Locate(ctx context.Context, access policy.Access, table name.Table) (string, error)
}

// List yields a scope's tables. A single table that does not exist, or is not an Iceberg table, is an empty scope.
func List(ctx context.Context, lister Lister, access policy.Access, scope policy.Scope, cursor string) iter.Seq2[name.Listed, error] {
	table, single := scope.Single()
	if !single {
		return lister.Tables(ctx, access, scope.Namespace, cursor)
	}
	return func(yield func(name.Listed, error) bool) {
		location, err := lister.Locate(ctx, access, table)
		if !gone(err) {
			yield(name.Listed{Table: table, MetadataLocation: location}, err)
		}
	}
}

func gone(err error) bool { return outcome.Gone(outcome.CodeOf(err)) }
