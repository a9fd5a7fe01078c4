package trash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// Restored says what became of some copies. Each list has paths.
type Restored struct {
	Files, Bytes int64
	// Taken already had a file, which was left alone. Lost had a copy that is gone.
	Taken, Lost []string
	// Unfinished counts those that were not tried, because the deadline is near.
	Unfinished int
}

// wholePack is how many files must be wanted from one archive for it to be fetched whole.
const wholePack = 8

// Restore puts copies back at their paths, and replaces no file. It checks the fence before each batch.
func Restore(ctx context.Context, copies []Copy, job maintenance.Job) (r Restored, err error) {
	copies = slices.Clone(copies)
	slices.SortFunc(copies, func(a, b Copy) int {
		return cmp.Or(cmp.Compare(a.holder.Path, b.holder.Path), cmp.Compare(a.Offset, b.Offset))
	})
	var mu sync.Mutex
	total := run.Figure{Total: int64(len(copies))}
	for len(copies) > 0 {
		if job.Yield() {
			r.Unfinished = len(copies)
			break
		}
		if err := job.Fence(ctx); err != nil {
			return r, err
		}
		batch := nextBatch(copies)
		copies = copies[len(batch):]
		archive := sync.OnceValues(func() ([]byte, error) { return batch[0].files.Read(ctx, batch[0].holder.Path) })
		if len(batch) < wholePack || batch[0].holder.Path != batch[len(batch)-1].holder.Path {
			archive = nil
		}
		err := maintenance.Each(ctx, batch, inFlight, func(ctx context.Context, c *Copy) error {
			err := c.restore(ctx, archive)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				r.Files, r.Bytes = r.Files+1, r.Bytes+c.Size
			case errors.Is(err, fs.ErrExist):
				r.Taken = append(r.Taken, c.Path)
			case errors.Is(err, fs.ErrNotExist):
				r.Lost = append(r.Lost, c.Path)
			default:
				return fmt.Errorf("putting %s back from %s: %w", c.Path, c.Source, err)
			}
			total.Done++
			job.Report("restoring", total, run.Figure{Done: r.Bytes})
			return nil
		})
		if err != nil {
			return r, err
		}
	}
	slices.Sort(r.Taken)
	slices.Sort(r.Lost)
	return r, nil
}

// nextBatch is all the copies in the first one's archive, if there are many, or else a few of any kind.
func nextBatch(copies []Copy) []Copy {
	const few = 4 * inFlight
	shared := func(from int) (n int) {
		for from+n < len(copies) && copies[from+n].holder.Path == copies[from].holder.Path {
			n++
		}
		return n
	}
	n := shared(0)
	if n >= wholePack {
		return copies[:n]
	}
	for n < min(few, len(copies)) && shared(n) < wholePack {
		n += shared(n)
	}
	return copies[:n]
}
