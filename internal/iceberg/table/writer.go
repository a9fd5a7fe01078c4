package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// DefaultManifestBytes is Iceberg's target size of a manifest.
const DefaultManifestBytes = 8 << 20

// NewSnapshotID draws an id for a snapshot.
func NewSnapshotID() int64 { return 1 + rand.Int64N(math.MaxInt64-1) }

// Writer writes entries into manifests of a target size, with separate manifests for each kind and partition spec.
type Writer struct {
	// Target is the size at which a manifest is closed. It starts as the table's.
	Target int64

	// mixed lets deleted entries share a manifest with live ones, which saves a file in a small commit.
	mixed      bool
	table      *Table
	snapshotID int64
	open       map[manifestKey]*manifest.Writer
	written    []Manifest
	// paths are those of every write that was begun.
	paths []string
}

// manifestKey is the same for entries that may share a manifest. Deleted entries get manifests of their own, so that
// the next commit can drop those whole.
type manifestKey struct {
	kind    manifest.Kind
	spec    int
	deleted bool
}

// NewWriter writes manifests for the snapshot with the given id.
func (t *Table) NewWriter(snapshotID int64) *Writer {
	return &Writer{
		Target: t.size(table.ManifestTargetSizeBytesKey, DefaultManifestBytes),
		table:  t, snapshotID: snapshotID, open: map[manifestKey]*manifest.Writer{},
	}
}

// Add appends an entry.
func (w *Writer) Add(ctx context.Context, status manifest.Status, e *Entry) error {
	key := manifestKey{DataManifests, e.SpecID, !w.mixed && status == manifest.Deleted}
	if e.Content != manifest.Data {
		key.kind = DeleteManifests
	}
	out := w.open[key]
	if out == nil {
		spec, err := w.table.Spec(e.SpecID)
		if err != nil {
			return err
		}
		block := int(min(max(w.Target/8, 1<<10), 256<<10))
		if out, err = manifest.NewWriter(w.table.Metadata.Version(), spec, key.kind, w.snapshotID, block); err != nil {
			return outcome.Refuse(outcome.CodeUnwritableSpec, "icetender cannot write a manifest: %v", err)
		}
		w.open[key] = out
	}
	if err := out.Add(status, e); err != nil {
		return outcome.Refuse(outcome.CodeUnwritableSpec, "icetender cannot write a manifest: %v", err)
	}
	// A wide table's header may be larger than the target.
	if out.Size() < w.Target || out.Size()-out.HeaderSize() < w.Target-w.Target/2 {
		return nil
	}
	return w.close(ctx, key)
}

func (w *Writer) close(ctx context.Context, key manifestKey) error {
	data, m := w.open[key].Finish(w.table.MetadataPath(fmt.Sprintf("%s-m%d.avro", uuid.New(), len(w.paths))))
	delete(w.open, key)
	w.paths = append(w.paths, m.Path)
	if err := w.table.Files.Write(ctx, m.Path, data); err != nil {
		return fmt.Errorf("writing %s: %w", m.Path, err)
	}
	w.written = append(w.written, m)
	return nil
}

// Finish closes the open manifests, and returns all that have been written. More may be added afterwards.
func (w *Writer) Finish(ctx context.Context) ([]Manifest, error) {
	for _, key := range slices.SortedFunc(maps.Keys(w.open), func(a, b manifestKey) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.spec, b.spec))
	}) {
		if err := w.close(ctx, key); err != nil {
			return nil, err
		}
	}
	return w.written, nil
}

// Discard removes what was written. No commit may have been given it.
func (w *Writer) Discard(ctx context.Context) { storage.Discard(ctx, w.table.Files, w.paths) }
