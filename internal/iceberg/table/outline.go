package table

import (
	"context"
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
