package manifests

import (
	"context"
	"maps"
	"slices"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// sortBytes bounds the entries that are held in memory to be sorted. More are read in several passes.
var sortBytes int64 = 128 << 20

// entryBytes is about what an entry takes in memory, besides its path and metrics.
const entryBytes = 400

// write makes the new manifests, and commits nothing. After an error it has removed them.
func (p *plan) write(ctx context.Context, job maintenance.Job) (fresh []table.Manifest, err error) {
	w := p.table.NewWriter(table.NewSnapshotID())
	w.Target = p.settings.target
	progress := run.Figure{Total: int64(len(p.picked))}
	job.Report("rewriting", progress, run.Figure{})
	for _, shelf := range shelves(p.picked) {
		if err = cluster(ctx, p.table, shelf, func(e *table.Entry) error { return w.Add(ctx, manifest.Existing, e) }); err == nil {
			fresh, err = w.Finish(ctx)
		}
		if err != nil {
			w.Discard(ctx)
			return nil, err
		}
		progress.Done += int64(len(shelf))
		job.Report("rewriting", progress, run.Figure{})
	}
	return fresh, nil
}

// cluster yields the live entries of one shelf, in the order of their partitions.
func cluster(ctx context.Context, t *table.Table, shelf []table.Manifest, yield func(*table.Entry) error) error {
	sizes, held := map[manifest.Partition]int64{}, map[manifest.Partition][]*table.Entry{}
	var total int64
	err := t.ScanManifests(ctx, shelf, func(e *table.Entry) error {
		size := int64(entryBytes + len(e.Path) + len(e.Metrics))
		sizes[e.Partition] += size
		if total += size; total <= sortBytes {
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
	// A pass streams its first partition, which may be of any size, and holds as many after it as fit.
	for len(order) > 0 {
		held = map[manifest.Partition][]*table.Entry{}
		n := 1
		for room := sortBytes; n < len(order) && sizes[order[n]] <= room; n++ {
			held[order[n]], room = nil, room-sizes[order[n]]
		}
		err := t.ScanManifests(ctx, shelf, func(e *table.Entry) error {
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

func drain(order []manifest.Partition, held map[manifest.Partition][]*table.Entry, yield func(*table.Entry) error) error {
	for _, partition := range order {
		for _, e := range held[partition] {
			if err := yield(e); err != nil {
				return err
			}
		}
	}
	return nil
}
