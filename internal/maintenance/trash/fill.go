package trash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"

	"icetender/internal/iceberg/storage"
	"icetender/internal/maintenance"
)

// packBelow is about the size at which a copy on the server, which S3 bills as a write, costs less than the function's
// time to fetch a file and send it back.
const packBelow = 4 << 20

// filling is the state of a bin that a step is filling. The step calls Keep and Remove one at a time.
type filling struct {
	numbers atomic.Int64
	// stores has the retention of each bucket or disk, by its storage.Root.
	stores map[string]storage.Retention
}

// Keep makes sure that the files can be put back, in the cheapest way that their store has, and leaves them where they
// are. A file that is gone already gets no item.
func (b *Bin) Keep(ctx context.Context, files []maintenance.File) ([]Item, error) {
	items := make([]Item, len(files))
	for i, file := range files {
		items[i] = Item{File: file, bin: b}
		b.learn(ctx, file.Path)
	}
	p := &packer{bin: b}
	err := maintenance.Each(ctx, items, inFlight, func(ctx context.Context, item *Item) error {
		switch err := b.keep(ctx, item, p); {
		case errors.Is(err, errGone):
			item.bin = nil
		case err != nil:
			return fmt.Errorf("could not put %s in the trash, so it was not deleted: %w", item.Path, err)
		}
		return nil
	})
	if err == nil {
		err = p.finish(ctx)
	}
	return slices.DeleteFunc(items, func(item Item) bool { return item.bin == nil }), err
}

// learn asks once about a path's store. One that will not tell is taken to keep nothing, which only costs copies.
func (b *Bin) learn(ctx context.Context, path string) {
	if b.stores == nil {
		b.stores = map[string]storage.Retention{}
	}
	if _, known := b.stores[storage.Root(path)]; !known {
		retention, err := b.trash.files.Retention(ctx, path)
		if err != nil {
			retention = storage.Retention{}
		}
		b.stores[storage.Root(path)] = retention
	}
}

var errGone = errors.New("the file is gone already")

// gone tells a missing source from anything else that is missing, which must not pass for success.
func gone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errGone
	}
	return err
}

func (b *Bin) keep(ctx context.Context, item *Item, p *packer) error {
	store := b.stores[storage.Root(item.Path)]
	versioned := store.KeepsVersion(item.Path, b.Until.Sub(b.At))
	if store.Renames || versioned || item.Size >= packBelow {
		object, err := b.trash.files.Stat(ctx, item.Path)
		if item.Size = object.Size; err != nil {
			return gone(err)
		}
		switch {
		case store.Renames:
			item.Number, item.rename = b.numbers.Add(1), true
			return nil
		case versioned && object.Version != "":
			item.Version = object.Version
			return nil
		case item.Size >= packBelow:
			item.Number = b.numbers.Add(1)
			return b.copy(ctx, item)
		}
	}
	data, err := b.trash.files.Read(ctx, item.Path)
	if err != nil {
		return gone(err)
	}
	return p.add(ctx, item, data)
}

func (b *Bin) copy(ctx context.Context, item *Item) error {
	err := storage.Copy(ctx, b.trash.files, storage.Object{Path: item.Path, Size: item.Size}, b.file(item.Number))
	if errors.Is(err, fs.ErrExist) {
		// No one else knows the name, so the request was sent twice.
		return nil
	}
	return err
}

// Remove writes the receipt of some kept files, and then takes them from their paths.
func (b *Bin) Remove(ctx context.Context, items []Item) error {
	if len(items) == 0 {
		return nil
	}
	var bytes int64
	for _, item := range items {
		bytes += item.Size
	}
	receipt := b.receipt(fmt.Sprintf("%d-%d-%d", len(b.batches)+1, len(items), bytes))
	if err := b.trash.write(ctx, receipt, items); err != nil {
		return err
	}
	b.Files, b.Bytes, b.batches = b.Files+int64(len(items)), b.Bytes+bytes, append(b.batches, receipt)
	var copied []string
	for i := range items {
		item := &items[i]
		if item.rename {
			err := b.trash.files.Rename(ctx, item.Path, b.file(item.Number))
			if errors.Is(err, errors.ErrUnsupported) {
				item.rename, err = false, b.copy(ctx, item)
			} else if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return fmt.Errorf("could not move %s to the trash: %w", item.Path, err)
			}
		}
		if !item.rename {
			copied = append(copied, item.Path)
		}
	}
	return b.trash.files.Delete(ctx, copied)
}
