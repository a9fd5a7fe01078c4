package trash

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"sync"

	"icetender/internal/iceberg/storage"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// Copy is a deleted file's contents, wherever they are kept: in a bin, or as a version in a bucket.
type Copy struct {
	Item
	// Source says where, for a person.
	Source string
	files  storage.FS
	// holder is the file or version that has the contents.
	holder storage.Object
}

// Copy is where the item's contents are.
func (item Item) Copy() Copy {
	c := Copy{Item: item, Source: "the trash of run " + item.bin.Run, files: item.bin.trash.files}
	c.holder = storage.Object{Path: item.Path, Size: item.Size, Version: item.Version}
	if item.Version == "" {
		c.holder.Path = item.bin.file(item.Number)
	}
	return c
}

// errAltered is also fs.ErrNotExist: a copy that has changed is as good as none.
var errAltered = fmt.Errorf("its copy in the trash has been altered: %w", fs.ErrNotExist)

// Open fails with fs.ErrNotExist if the contents are gone after all.
func (c Copy) Open(ctx context.Context) (storage.File, error) {
	file, err := storage.OpenObject(ctx, c.files, c.holder)
	if err != nil {
		return nil, err
	}
	if c.Offset == 0 && file.Size() == c.Size {
		return file, nil
	}
	defer file.Close()
	data, err := c.unpack(file)
	return inMemory{bytes.NewReader(data)}, err
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

func (c Copy) unpack(archive storage.File) ([]byte, error) {
	if c.Offset == 0 || c.Size < 0 || c.Offset+c.Size > archive.Size() {
		return nil, errAltered
	}
	data := make([]byte, c.Size)
	if _, err := io.ReadFull(io.NewSectionReader(archive, c.Offset, c.Size), data); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(data) != c.CRC {
		return nil, errAltered
	}
	return data, nil
}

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

func (c Copy) restore(ctx context.Context, archive func() ([]byte, error)) error {
	if c.Offset == 0 {
		// A copy in parts goes by the size, which must therefore be the true one.
		if c.holder.Version == "" {
			if held, err := c.files.Stat(ctx, c.holder.Path); err != nil || held.Size != c.Size {
				return cmp.Or(err, errAltered)
			}
		}
		return storage.Copy(ctx, c.files, c.holder, c.Path)
	}
	var data []byte
	file, err := c.openArchive(ctx, archive)
	if err == nil {
		defer file.Close()
		data, err = c.unpack(file)
	}
	if err != nil {
		return err
	}
	return storage.PutNew(ctx, c.files, c.Path, bytes.NewReader(data))
}

func (c Copy) openArchive(ctx context.Context, whole func() ([]byte, error)) (storage.File, error) {
	if whole == nil {
		return c.files.Open(ctx, c.holder.Path)
	}
	data, err := whole()
	return inMemory{bytes.NewReader(data)}, err
}

// Differs reports whether the file now at the copy's path is known to have other contents. It compares their sizes and
// their ends, where the footers of data files are.
func (c Copy) Differs(ctx context.Context) (bool, error) {
	var ends [2][]byte
	for i, open := range []func() (storage.File, error){
		func() (storage.File, error) { return c.Open(ctx) },
		func() (storage.File, error) { return c.files.Open(ctx, c.Path) },
	} {
		file, err := open()
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer file.Close()
		if file.Size() != c.Size {
			return true, nil
		}
		ends[i] = make([]byte, min(c.Size, storage.TailSize))
		if _, err := io.ReadFull(io.NewSectionReader(file, c.Size-int64(len(ends[i])), c.Size), ends[i]); err != nil {
			return false, err
		}
	}
	return !bytes.Equal(ends[0], ends[1]), nil
}
