package catalog

import (
	"context"
	"slices"

	"icetender/internal/model/name"
)

// listener takes what a listing finds. The listing stops without an error when either function returns false.
type listener struct {
	table func(name.Listed) bool
	// skip is told of a namespace that the catalog would not list.
	skip func(namespace []string, err error) bool
}

// failed goes on past a namespace that the catalog has refused. It ends the listing for any other error, since the next
// namespace would fare no better.
func (l listener) failed(namespace []string, err error) (more bool, _ error) {
	if len(namespace) > 0 && refusedPart(err) {
		return l.skip(namespace, err), nil
	}
	return false, err
}

// tree is a catalog that lists one namespace at a time, each in the order of names.
type tree interface {
	namespaces(ctx context.Context, parent []string) ([][]string, error)
	residents(ctx context.Context, namespace []string) ([]Resident, error)
}

func walk(ctx context.Context, t tree, namespace []string, cursor string, to listener) error {
	after, err := parseCursor(cursor)
	if err == nil {
		_, err = descend(ctx, t, namespace, after, to)
	}
	return err
}

// descend goes depth first.
func descend(ctx context.Context, t tree, namespace []string, after position, to listener) (more bool, err error) {
	order := slices.Compare(namespace, after.Namespace)
	if order < 0 && !below(after.Namespace, namespace) {
		return true, nil
	}
	var unlisted error
	if order >= 0 {
		var tables []Resident
		if tables, unlisted = t.residents(ctx, namespace); unlisted != nil {
			if more, err := to.failed(namespace, unlisted); !more {
				return false, err
			}
		}
		for _, r := range tables {
			listed := name.Listed{Table: r.Name, MetadataLocation: r.MetadataLocation, Cursor: position{Namespace: namespace, Table: r.Name.Name}.String()}
			if r.Iceberg && (order > 0 || r.Name.Name > after.Table) && !to.table(listed) {
				return false, nil
			}
		}
	}
	children, err := t.namespaces(ctx, namespace)
	if err != nil && unlisted != nil && refusedPart(err) {
		return true, nil
	} else if err != nil {
		return to.failed(namespace, err)
	}
	for _, child := range children {
		if more, err := descend(ctx, t, child, after, to); err != nil || !more {
			return false, err
		}
	}
	return true, nil
}

func below(namespace, parent []string) bool {
	return len(namespace) > len(parent) && slices.Equal(namespace[:len(parent)], parent)
}
