package table

import (
	"errors"
	"fmt"
	"io/fs"

	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

// RepairCommand is the command that repairs a table, as a reason shows it.
func RepairCommand(t name.Table) string { return "`icetender repair " + t.Argument() + "`" }

// RollbackCommand is the command that rolls a table back to a snapshot.
func RollbackCommand(t name.Table, snapshotID int64) string {
	return fmt.Sprintf("`icetender rollback %s --to %d`", t.Argument(), snapshotID)
}

// Damaged is the error for a manifest or manifest list that is missing, cut short or cannot be decoded.
type Damaged struct {
	Path string
	// Cause is fs.ErrNotExist for a missing file.
	Cause  error
	ending error
}

func (d *Damaged) Error() string { return d.ending.Error() }

func (d *Damaged) Unwrap() []error { return []error{d.ending, d.Cause} }

// IsDamaged reports whether err is a *Damaged.
func IsDamaged(err error) bool {
	_, is := errors.AsType[*Damaged](err)
	return is
}

func (t *Table) reading(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return &Damaged{path, fs.ErrNotExist, outcome.Fail(outcome.CodeMissingFile, "the table needs %s, which does not exist; run %s", path, RepairCommand(t.Name))}
	}
	return fmt.Errorf("reading %s: %w", path, err)
}

func (t *Table) decoding(path string, err error) error {
	if err == nil {
		return nil
	}
	if encrypted := t.checkPlain(); encrypted != nil {
		return encrypted
	}
	return &Damaged{path, err, outcome.Fail(outcome.CodeManifestUnreadable, "cannot read %s: %v; run %s", path, err, RepairCommand(t.Name))}
}
