package verify

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
)

// statsBeforeListing is how many files are asked for one by one before the table's location is listed instead.
const statsBeforeListing = 256

// Sizes finds out how large files are. It is safe for concurrent use.
type Sizes struct {
	seed  maphash.Seed
	asked atomic.Int64
	list  sync.Once
	// listed is keyed by a hash of the path.
	listed map[uint64]int64
}

// NewSizes is for the files of one table.
func NewSizes() *Sizes { return &Sizes{seed: maphash.MakeSeed()} }

// Of fails with fs.ErrNotExist for a missing file. The listing only saves requests: a file that it lacks is asked for.
func (s *Sizes) Of(ctx context.Context, t *table.Table, path string) (int64, error) {
	if s.asked.Add(1) > statsBeforeListing {
		s.list.Do(func() {
			s.listed = map[uint64]int64{}
			for object, err := range t.Files.List(ctx, storage.AsFolder(t.Metadata.Location())) {
				if err == nil {
					s.listed[maphash.String(s.seed, object.Path)] = object.Size
				}
			}
		})
		if size, listed := s.listed[maphash.String(s.seed, path)]; listed {
			return size, nil
		}
	}
	object, err := t.Files.Stat(ctx, path)
	return object.Size, err
}
