package scheduler

import (
	"context"
	"errors"
	"iter"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

// Lister finds a catalog's tables.
type Lister interface {
	// Tables lists the Iceberg tables in a namespace and those below it, in bounded memory.
	// A nil namespace is the whole catalog, and an empty cursor its start. A missing namespace is empty.
	// The listing goes on after a *name.Unlisted.
	Tables(ctx context.Context, access policy.Access, namespace []string, cursor string) iter.Seq2[name.Listed, error]
	// Locate is the table's current metadata location.
	Locate(ctx context.Context, access policy.Access, table name.Table) (string, error)
}

// List yields a scope's tables. A single table that does not exist, or is not an Iceberg table, is an empty scope.
func List(ctx context.Context, lister Lister, access policy.Access, scope policy.Scope, cursor string) iter.Seq2[name.Listed, error] {
	table, single := scope.Single()
	if !single {
		return func(yield func(name.Listed, error) bool) {
			for listed, err := range lister.Tables(ctx, access, scope.Namespace, cursor) {
				if !isTable(ctx, lister, access, scope, err) && !yield(listed, err) {
					return
				}
			}
		}
	}
	return func(yield func(name.Listed, error) bool) {
		location, err := lister.Locate(ctx, access, table)
		if !gone(err) {
			yield(name.Listed{Table: table, MetadataLocation: location}, err)
		}
	}
}

// isTable reports whether a scope could not be listed because its name is a table's. Some catalogs forbid, and do not
// call missing, a namespace that does not exist.
func isTable(ctx context.Context, lister Lister, access policy.Access, scope policy.Scope, err error) bool {
	last := len(scope.Namespace) - 1
	if part, is := errors.AsType[*name.Unlisted](err); !is || last < 1 || len(part.Parts) != last+2 {
		return false
	}
	_, err = lister.Locate(ctx, access, name.Table{Catalog: scope.Catalog, Namespace: scope.Namespace[:last], Name: scope.Namespace[last]})
	return err == nil
}

func gone(err error) bool { return outcome.Gone(outcome.CodeOf(err)) }
