package table

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/sample"
)

// scope is one partition of one spec.
type scope struct {
	spec      int
	partition manifest.Partition
}

func scopeOf(f *manifest.File) scope { return scope{f.SpecID, f.Partition} }

// Sample measures the table's health from its manifests. With zero sizes it uses the table's own target. Its memory
// grows with the partitions, not with the files.
func (t *Table) Sample(ctx context.Context, sizes sample.FileSizes) (sample.Sample, error) {
	if sizes.TargetFileBytes == 0 {
		sizes.TargetFileBytes = t.size(table.WriteTargetFileSizeBytesKey, table.WriteTargetFileSizeBytesDefault)
	}
	s, err := t.sample.get(func() (sample.Sample, error) { return t.measure(ctx, sizes) })
	if err == nil && s.FileSizes != sizes {
		return t.measure(ctx, sizes)
	}
	return s, err
}

func (t *Table) measure(ctx context.Context, sizes sample.FileSizes) (sample.Sample, error) {
	s := sample.Sample{Version: t.Version(), FormatVersion: t.Metadata.Version(), FileSizes: sizes}
	for _, snapshot := range t.Metadata.Snapshots() {
		at := time.UnixMilli(snapshot.TimestampMs).UTC()
		if s.Snapshots++; s.Snapshots == 1 || at.Before(s.OldestSnapshot) {
			s.OldestSnapshot = at
		}
		if at.After(s.NewestSnapshot) {
			s.NewestSnapshot = at
		}
	}
	list, err := t.Manifests(ctx)
	if err != nil {
		return s, err
	}
	s.Manifests = int64(len(list))
	partitions := map[scope]*sample.Partition{}
	counted, err := t.counted(ctx, list)
	if err != nil {
		return s, err
	}
	pruning := t.newPruning(sizes.Columns(), liveFiles(counted))
	err = t.eachOutline(ctx, list, sizes, pruning, func(m *Manifest, o *outline) error {
		for _, part := range o.Parts {
			key := scope{m.SpecID, part.Partition}
			p := partitions[key]
			if p == nil {
				if _, err := t.Spec(m.SpecID); err != nil {
					return err
				}
				p = &sample.Partition{}
				partitions[key] = p
			}
			p.DataFiles, p.DeleteFiles = p.DataFiles+part.DataFiles, p.DeleteFiles+part.DeleteFiles
			p.SmallFiles, p.Bytes = p.SmallFiles+part.SmallFiles, p.Bytes+part.Bytes
		}
		s.Records, s.DeleteRecords = s.Records+o.Records, s.DeleteRecords+o.DeleteRecords
		for bucket, files := range o.Histogram {
			s.Histogram[bucket] += files
		}
		pruning.files = append(pruning.files, o.Pruned...)
		return nil
	})
	if err != nil {
		return s, err
	}
	t.summarize(&s, partitions)
	s.Pruning = pruning.shares()
	return s, nil
}

func (t *Table) summarize(s *sample.Sample, partitions map[scope]*sample.Partition) {
	excess := map[scope]int64{}
	for key, p := range partitions {
		s.DataFiles += p.DataFiles
		s.DeleteFiles += p.DeleteFiles
		s.SmallFiles += p.SmallFiles
		s.Bytes += p.Bytes
		var fewest int64
		if p.DataFiles > 0 {
			s.Partitions++
			fewest = (p.Bytes-1)/s.TargetFileBytes + 1
		}
		if n := max(0, p.DataFiles-fewest) + p.DeleteFiles; n > 0 {
			excess[key] = n
			s.ExcessFiles += n
		}
	}
	worst := slices.SortedFunc(maps.Keys(excess), func(a, b scope) int {
		return cmp.Or(cmp.Compare(excess[b], excess[a]), cmp.Compare(a.spec, b.spec), cmp.Compare(a.partition, b.partition))
	})
	for _, key := range worst[:min(len(worst), sample.MaxWorst)] {
		p := partitions[key]
		p.Path = t.specs()[key.spec].Path(key.partition)
		s.Worst = append(s.Worst, *p)
	}
}

// size reads a table property that is a positive number of bytes.
func (t *Table) size(key string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(t.Properties()[key], 10, 64); err == nil && n > 0 {
		return n
	}
	return otherwise
}
