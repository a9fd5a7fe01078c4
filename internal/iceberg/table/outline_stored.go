package table

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"maps"
)

// Stored outlines are worth a request if a table has manyManifests or manyFiles. They are worth storing again once they
// lack staleManifests, or manyFiles.
const manyManifests, staleManifests, manyFiles = 12, 4, 2000

func liveFiles(list []Manifest) (files int64) {
	for _, m := range list {
		files += m.LiveFiles()
	}
	return files
}

type storedOutlines struct {
	Basis basis
	Of    map[string]*outline
}

// RecallOutlines reads what StoreOutlines wrote in an earlier run, if the table is large enough for that to pay. It
// reports whether it is. Outlines that cannot be read are made again from the manifests.
func (t *Table) RecallOutlines(ctx context.Context, open func() (io.ReadCloser, error)) (pays bool, err error) {
	list, err := t.Manifests(ctx)
	if err != nil || len(list) < manyManifests && liveFiles(list) < manyFiles {
		return false, err
	}
	if stored, err := readOutlines(open); err == nil && stored.Basis.Format == outlineFormat {
		for path, o := range stored.Of {
			o.stored = true
			t.catalog.outlines.put(stored.Basis, path, o)
		}
	}
	return true, nil
}

func readOutlines(open func() (io.ReadCloser, error)) (stored storedOutlines, err error) {
	file, err := open()
	if err != nil {
		return stored, err
	}
	defer func() { _ = file.Close() }()
	r, err := gzip.NewReader(file)
	if err != nil {
		return stored, err
	}
	if err := gob.NewDecoder(r).Decode(&stored); err != nil {
		return stored, err
	}
	// The checksum is at the end.
	_, err = io.Copy(io.Discard, r)
	return stored, err
}

// StoreOutlines calls put with the outlines of some versions' manifests, unless what is stored is nearly as good. The
// versions must have been sampled, and be of one Catalog.
func StoreOutlines(ctx context.Context, versions []*Table, put func(io.Reader) error) error {
	listed := map[string]*Manifest{}
	for _, t := range versions {
		list, err := t.Manifests(ctx)
		if err != nil {
			return err
		}
		maps.Copy(listed, byPath(list))
	}
	all := &versions[0].catalog.outlines
	all.mu.Lock()
	defer all.mu.Unlock()
	next := storedOutlines{Basis: all.basis, Of: map[string]*outline{}}
	var lacking []Manifest
	for path, m := range listed {
		if o := all.of[path]; o != nil {
			if next.Of[path] = o; !o.stored {
				lacking = append(lacking, *m)
			}
		}
	}
	if len(lacking) < staleManifests && liveFiles(lacking) < manyFiles {
		return nil
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // Only an invalid level fails.
	if err := errors.Join(gob.NewEncoder(w).Encode(next), w.Close()); err != nil {
		return err
	}
	return put(&packed)
}
