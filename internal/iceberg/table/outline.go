package table

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/sample"
)

// A manifest never changes, so what it adds to a table's sample can be worked out once. Its outline also shows whether
// a planner has any reason to read it. Outlines only save reading: no commit or deletion relies on one.

// outlineFormat is the version of stored outlines. They are a cache, so those of another version are ignored.
const outlineFormat = 1

// mostParts bounds the memory of the outlines that a run keeps.
const mostParts = 250_000

// outline sums up a manifest's live files.
type outline struct {
	Parts                  []Part
	Records, DeleteRecords int64
	Histogram              [len(sample.SizeBounds) + 1]int64
	Pruned                 []prunedFile
	// stored is set if it came from an earlier run's outlines.
	stored bool
}

// Part is a manifest's files in one partition.
type Part struct {
	Partition                                 manifest.Partition
	DataFiles, DeleteFiles, SmallFiles, Bytes int64
	// Smallest and Largest are sizes of data files.
	Smallest, Largest int64
}

// basis is all that an outline depends on beside its manifest. A new schema can change how partitions are spelled.
type basis struct {
	Format, Schema, Zeros int
	SmallBelow            int64
	Columns               string
}

// outlines are those of one basis.
type outlines struct {
	mu    sync.Mutex
	basis basis
	of    map[string]*outline
	parts int
}

func (all *outlines) get(basis basis, path string) *outline {
	all.mu.Lock()
	defer all.mu.Unlock()
	if basis != all.basis {
		return nil
	}
	return all.of[path]
}

func (all *outlines) put(basis basis, path string, o *outline) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if basis != all.basis {
		all.basis, all.of, all.parts = basis, map[string]*outline{}, 0
	}
	if parts := all.parts + len(o.Parts) + len(o.Pruned); parts <= mostParts {
		all.of[path], all.parts = o, parts
	}
}

// eachOutline visits the outline of every manifest in a list, in no order. It reads those that have none yet.
func (t *Table) eachOutline(ctx context.Context, list []Manifest, sizes sample.FileSizes, p *pruning, visit func(*Manifest, *outline) error) error {
	basis := basis{outlineFormat, t.Metadata.CurrentSchema().ID, p.zeros, sizes.SmallBelow(), sample.JoinColumns(p.names)}
	var unread []Manifest
	for i := range list {
		if o := t.catalog.outlines.get(basis, list[i].Path); o == nil {
			unread = append(unread, list[i])
		} else if err := visit(&list[i], o); err != nil {
			return err
		}
	}
	o, places := new(outline), map[manifest.Partition]int{}
	return t.scanEach(ctx, unread, func(e *Entry) error {
		at, known := places[e.Partition]
		if !known {
			at, places[e.Partition] = len(o.Parts), len(o.Parts)
			o.Parts = append(o.Parts, Part{Partition: e.Partition})
		}
		o.add(&o.Parts[at], e, sizes)
		if f, sampled := p.of(e); sampled {
			o.Pruned = append(o.Pruned, f)
		}
		return nil
	}, func(m *Manifest) error {
		finished := o
		o = new(outline)
		clear(places)
		t.catalog.outlines.put(basis, m.Path, finished)
		return visit(m, finished)
	})
}

func (o *outline) add(p *Part, e *Entry, sizes sample.FileSizes) {
	if e.Content != manifest.Data {
		p.DeleteFiles++
		o.DeleteRecords += e.Records
		return
	}
	if p.DataFiles++; p.DataFiles == 1 || e.Size < p.Smallest {
		p.Smallest = e.Size
	}
	p.Largest, p.Bytes, o.Records = max(p.Largest, e.Size), p.Bytes+e.Size, o.Records+e.Records
	if e.Size < sizes.SmallBelow() {
		p.SmallFiles++
	}
	bucket, _ := slices.BinarySearch(sample.SizeBounds[:], e.Size)
	o.Histogram[bucket]++
}

// Parts are a manifest's, if a sample has left its outline. The slice must not be changed.
func (t *Table) Parts(m *Manifest) (parts []Part, known bool) {
	all := &t.catalog.outlines
	all.mu.Lock()
	defer all.mu.Unlock()
	if o := all.of[m.Path]; o != nil && all.basis.Schema == t.Metadata.CurrentSchema().ID {
		return o.Parts, true
	}
	return nil, false
}

// Stored outlines are worth a request if a table has manyManifests or manyFiles. They are worth storing again once they
// lack staleManifests, or manyFiles.
const manyManifests, staleManifests, manyFiles = 12, 4, 2000

func liveFiles(list []Manifest) (files int64) {
	for _, m := range list {
		files += max(0, m.Files[manifest.Added]) + max(0, m.Files[manifest.Existing])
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
