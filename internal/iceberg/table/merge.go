package table

import (
	"context"
	"maps"
	"slices"

	"icetender/internal/iceberg/manifest"
)

// MergeMemory bounds the bytes of entries that MergeManifests keeps in memory. It reads more in several passes.
var MergeMemory int64 = 128 << 20

// entryBytes is about what an entry takes in memory, besides its path and metrics.
const entryBytes = 400

// MergeManifests writes the live entries of some manifests into new ones of the target size, in the order of their
// partitions. The manifests must be of one kind and one partition spec. It commits nothing, and if it fails it
// removes what it wrote.
func (t *Table) MergeManifests(ctx context.Context, list []Manifest, target int64) (merged []Manifest, err error) {
	w := t.NewWriter(NewSnapshotID())
	w.Target = target
	if err = t.byPartition(ctx, list, func(e *Entry) error { return w.Add(ctx, manifest.Existing, e) }); err == nil {
		merged, err = w.Finish(ctx)
	}
	if err != nil {
		w.Discard(ctx)
	}
	return merged, err
}

// byPartition yields the live entries of the manifests, in the order of their partitions.
func (t *Table) byPartition(ctx context.Context, list []Manifest, yield func(*Entry) error) error {
	sizes, held := map[manifest.Partition]int64{}, map[manifest.Partition][]*Entry{}
	var total int64
	err := t.ScanManifests(ctx, list, func(e *Entry) error {
		size := int64(entryBytes + len(e.Path) + len(e.Metrics))
		sizes[e.Partition] += size
		if total += size; total <= MergeMemory {
			held[e.Partition] = append(held[e.Partition], e)
		} else {
			held = nil
		}
		return nil
	})
	if err != nil {
		return err
	}
	order := slices.Collect(maps.Keys(sizes))
	manifest.SortPartitions(order)
	if held != nil {
		return drain(order, held, yield)
	}
	// The entries do not fit in memory, so the manifests are read several times. Each reading streams one partition,
	// which may be of any size, and buffers as many of the following ones as fit.
	for len(order) > 0 {
		held = map[manifest.Partition][]*Entry{}
		n := 1
		for room := MergeMemory; n < len(order) && sizes[order[n]] <= room; n++ {
			held[order[n]], room = nil, room-sizes[order[n]]
		}
		err := t.ScanManifests(ctx, list, func(e *Entry) error {
			if e.Partition == order[0] {
				return yield(e)
			}
			if entries, wanted := held[e.Partition]; wanted {
				held[e.Partition] = append(entries, e)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := drain(order[1:n], held, yield); err != nil {
			return err
		}
		order = order[n:]
	}
	return nil
}

func drain(order []manifest.Partition, held map[manifest.Partition][]*Entry, yield func(*Entry) error) error {
	for _, partition := range order {
		for _, e := range held[partition] {
			if err := yield(e); err != nil {
				return err
			}
		}
	}
	return nil
}
