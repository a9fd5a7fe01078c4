package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

// pointer is a table's metadata location as a catalog held it at one moment.
type pointer struct {
	location string
	// swap moves the pointer, or fails with ErrConflict if anyone else has since it was read.
	swap func(ctx context.Context, next Loaded) error
}

// The parameters in which Glue and Hive keep a table's pointer.
const keyLocation, keyPrevious = "metadata_location", "previous_metadata_location"

// icebergPointer is "" for the parameters of anything but an Iceberg table.
func icebergPointer(parameters map[string]string) string {
	if !strings.EqualFold(parameters["table_type"], "iceberg") {
		return ""
	}
	return parameters[keyLocation]
}

// pointerStore is a catalog that holds only pointers, and leaves the metadata to its clients.
type pointerStore interface {
	read(ctx context.Context, t name.Table) (pointer, error)
	connection
}

// clientSide makes a backend of a pointerStore.
type clientSide struct {
	pointerStore
	files storage.FS
}

func (c clientSide) locate(ctx context.Context, t name.Table) (string, error) {
	current, err := c.read(ctx, t)
	return current.location, err
}

func (c clientSide) load(ctx context.Context, t name.Table, known Loaded) (Loaded, error) {
	current, err := c.read(ctx, t)
	if err != nil {
		return Loaded{}, err
	}
	if current.location == known.Location {
		return known, nil
	}
	loaded, err := ReadVersion(ctx, c.files, current.location)
	loaded.Name = t
	return loaded, err
}

func (c clientSide) commit(ctx context.Context, base Loaded, requirements []table.Requirement, edit document.Edit) (Loaded, error) {
	if err := check(requirements, base.Metadata); err != nil {
		return Loaded{}, err
	}
	next, err := base.Edited(edit)
	if err != nil {
		return Loaded{}, failure{outcome.CodeCommitRejected, err}
	}
	// Checking the pointer first avoids writing a metadata file that could never be committed.
	current, err := c.read(ctx, base.Name)
	if err != nil {
		return Loaded{}, err
	}
	if current.location != base.Location {
		return Loaded{}, fmt.Errorf("%w: it is now at %s", ErrConflict, current.location)
	}
	if next.Location, err = WriteMetadata(ctx, base.Files, next.Metadata, next.Document.Text(), base.Location); err != nil {
		return Loaded{}, failure{outcome.CodeCommitRejected, err}
	}
	if err := current.swap(ctx, next); err != nil {
		// The swap may have succeeded even so: its reply may have been lost, or a retry may have conflicted with it.
		if now, unread := c.read(ctx, base.Name); unread != nil || now.location != next.Location {
			return Loaded{}, err
		}
	}
	return next, nil
}
