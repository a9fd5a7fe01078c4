package native

import (
	"errors"
	"maps"
	"slices"

	"icetender/internal/engine"
	"icetender/internal/iceberg/manifest"
)

// This file takes what a search for deleted rows has found from one process to another.

// Export returns the deleted rows of some data files, and every fault that was met. The rows of a file mean nothing if it,
// or a delete file that may apply to it, is at fault.
func (d *Deleted) Export(files []*manifest.Entry) (rows []engine.DeletedRows, faults []*engine.FileFault, err error) {
	faults, rows = slices.Collect(maps.Values(d.faults)), make([]engine.DeletedRows, len(files))
	for i, file := range files {
		found, err := d.Of(file, func(*manifest.Entry) []*manifest.Entry { return nil })
		if fault, is := errors.AsType[*engine.FileFault](err); is {
			faults = append(faults, fault)
		} else if err != nil {
			return nil, nil, err
		} else {
			rows[i] = found.Pack()
		}
	}
	return rows, faults, nil
}

// Unsearched returns a Deleted in which none of the files is finished until it has been imported.
func Unsearched(files []*manifest.Entry) *Deleted {
	d := (&Rewriter{table: Table{Resources: ofProcess}}).newDeleted(nil)
	for _, file := range files {
		d.unfinished[file] = true
	}
	return d
}

// Import takes what Export returned for the same files. It is safe for concurrent use.
func (d *Deleted) Import(files []*manifest.Entry, rows []engine.DeletedRows, faults []*engine.FileFault) error {
	if len(rows) != len(files) {
		return errors.New("a search for deleted rows did not answer for each of its files")
	}
	for _, fault := range faults {
		_ = d.excuse(fault) // It is noted.
	}
	for i, file := range files {
		found, err := unpackRows(rows[i])
		if err != nil {
			return err
		}
		if err := errors.Join(d.byPosition.add(file, found.ByPosition.ToArray()), d.byKey.add(file, found.All.ToArray())); err != nil {
			return err
		}
		d.mu.Lock()
		delete(d.unfinished, file)
		d.mu.Unlock()
	}
	return nil
}
