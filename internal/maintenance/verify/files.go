package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// File is what is known to be wrong with an entry's file, or nil.
func (x *Examiner) File(e *table.Entry) *File {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.files[x.fileKey(&e.File)]
}

func (x *Examiner) fileKey(f *manifest.File) uint64 {
	type said struct {
		path, metrics         string
		partition             manifest.Partition
		spec                  int
		offset, size, records int64
	}
	return maphash.Comparable(x.seed, said{f.Path, string(f.Metrics), f.Partition, f.SpecID, f.ContentOffset, f.Size, f.Records})
}

// checker checks the data and delete files of one version of the table.
type checker struct {
	*Examiner
	table   *table.Table
	decoder *native.Examiner
	// files and bytes are the progress, which the Examiner's mutex guards.
	files, bytes run.Figure
}

func (x *Examiner) newChecker(t *table.Table) (*checker, error) {
	c := &checker{Examiner: x, table: t}
	if x.depth == Shallow {
		return c, nil
	}
	described, err := native.Describe(t)
	if err == nil {
		c.decoder, err = native.NewExaminer(described)
	}
	return c, err
}

// isNew reports whether the entry has yet to be checked, and notes that it will be.
func (c *checker) isNew(e *table.Entry) bool {
	key := c.fileKey(&e.File)
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.Examiner.files[key]
	if known {
		c.files.Done++
	} else {
		c.Examiner.files[key] = nil
		c.checked.Files++
	}
	return !known
}

func (c *checker) check(ctx context.Context, e *table.Entry) error {
	f := &File{Entry: e.File, AddedBy: e.SnapshotID}
	size, err := c.sizes.Of(ctx, c.table, e.Path)
	if err == nil {
		err = c.compare(ctx, e, size, f)
	}
	if errors.Is(err, fs.ErrNotExist) || outcome.CodeOf(err) == outcome.CodeMissingFile {
		f.Damage = []Damage{missing(e.Path, sortOf(e))}
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(f.Damage) > 0 {
		c.Examiner.files[c.fileKey(&e.File)], c.anyFile = f, true
	}
	if c.files.Done++; c.depth == Pages {
		c.bytes.Done += size
	}
	c.report("checking", c.files, c.bytes)
	return nil
}

func sortOf(e *table.Entry) string {
	if e.Content == manifest.Data {
		return gc.Data
	}
	return gc.Deletes
}

func (c *checker) compare(ctx context.Context, e *table.Entry, size int64, f *File) error {
	note := func(kind Kind, text string) {
		if text != "" {
			f.Damage = append(f.Damage, Damage{Kind: kind, File: sortOf(e), Path: e.Path, Text: text})
		}
	}
	sizes := ""
	if size != e.Size {
		sizes = fmt.Sprintf("it has %s, but its manifest says %s", units.GroupedCount(size, "byte"), units.Number(e.Size))
	}
	var found *native.Examination
	if c.depth == Pages || c.depth == Suspects && (size != e.Size || c.Suspect != nil && c.Suspect(e.Path)) {
		var err error
		if found, err = c.decode(ctx, *e, size); err != nil {
			return err
		}
	}
	switch {
	case found == nil:
		note(WrongSize, sizes)
	case size < e.Size && (found.NoFooter != "" || e.IsVector() && found.BadPages != ""):
		note(CutShort, sizes)
	case found.NoFooter+found.BadPages != "":
		note(Undecodable, found.NoFooter+found.BadPages)
	default:
		note(WrongSize, sizes)
		note(WrongCounts, found.Records)
		note(WrongCounts, found.Counts)
		note(WrongBounds, found.Bounds)
		wrongly := len(f.Damage) > 0
		note(WrongPartition, found.Partition)
		// If the size is wrong along with anything else, this may well be another file than the one that was committed.
		if wrongly && (sizes == "" || len(f.Damage) == 1 || found.Recognised) {
			f.Corrected = &found.Corrected
		}
	}
	return nil
}

// decode returns nil for a file that it cannot decode, or has no time left for.
func (c *checker) decode(ctx context.Context, e table.Entry, size int64) (*native.Examination, error) {
	e.Size = size
	key := decodedKey{maphash.String(c.seed, e.Path), c.fileKey(&e.File)}
	c.mu.Lock()
	found, known := c.decoded[key]
	c.mu.Unlock()
	if !known && !c.yield() {
		spec, err := c.table.Spec(e.SpecID)
		if err != nil {
			spec = &manifest.Spec{}
		}
		examination, err := c.decoder.Examine(ctx, spec, &e)
		if err != nil && !outcome.IsUnsupported(err) {
			return nil, err
		}
		known = err == nil
		if examination.Any() {
			found = &examination
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !known {
		c.checked.Undecoded++
		return nil, nil
	}
	c.checked.Decoded++
	c.decoded[key] = found
	return cmp.Or(found, &native.Examination{Corrected: e.File}), nil
}
