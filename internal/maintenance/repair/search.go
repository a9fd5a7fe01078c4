package repair

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

const tablesAtOnce = 8

func ownTrash(t *table.Table) trash.Source {
	return func(ctx context.Context) ([]*trash.Trash, []error) {
		own, err := trash.Of(ctx, t.Loaded)
		if err != nil {
			return nil, []error{err}
		}
		return own.Source(ctx)
	}
}

// otherTrashes lists the trash of every table in every configured catalog. That costs a load of each, so it happens
// only for a file that the table's own trash lacks.
func (r repair) otherTrashes(in maintenance.Input[*table.Table]) trash.Source {
	return func(ctx context.Context) (all []*trash.Trash, troubles []error) {
		others, err := in.Pass.Others(ctx)
		troubles = []error{err}
		for _, access := range append([]policy.Access{in.Pass.Access}, others...) {
			found, more := r.trashesOf(ctx, access, in.Table.Name)
			all, troubles = append(all, found...), append(troubles, more...)
		}
		return all, troubles
	}
}

func (r repair) trashesOf(ctx context.Context, access policy.Access, except name.Table) (all []*trash.Trash, troubles []error) {
	c, err := r.catalogs.Open(ctx, access)
	if err != nil {
		return nil, []error{err}
	}
	var names []name.Table
	for listed, err := range c.Tables(ctx, nil, "") {
		if err != nil {
			troubles = append(troubles, err)
		} else if listed.Table.String() != except.String() {
			names = append(names, listed.Table)
		}
	}
	var mu sync.Mutex
	err = maintenance.Each(ctx, names, tablesAtOnce, func(ctx context.Context, n *name.Table) error {
		found, err := trashOf(ctx, c, *n)
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			all = append(all, found)
		} else if !outcome.Gone(outcome.CodeOf(err)) {
			troubles = append(troubles, fmt.Errorf("%s: %w", n, err))
		}
		return nil
	})
	return all, append(troubles, err)
}

func trashOf(ctx context.Context, c *catalog.Catalog, n name.Table) (*trash.Trash, error) {
	loaded, err := c.Load(ctx, n)
	if err != nil {
		return nil, err
	}
	return trash.Of(ctx, loaded)
}

// passing returns one of the troubles that another try might not meet, or nil.
func passing(troubles []error) error {
	for _, err := range troubles {
		code := outcome.CodeOf(err)
		lasting := errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, trash.ErrBadReceipt) || errors.Is(err, storage.ErrUnsupported) ||
			errors.Is(err, icetable.ErrInvalidMetadata) || code == outcome.CodeAccessDenied || code == outcome.CodeUnaddressableName
		if !lasting {
			return err
		}
	}
	return nil
}
