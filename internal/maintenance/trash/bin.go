package trash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"icetender/internal/iceberg/document"
	"icetender/internal/maintenance"
	"icetender/internal/model/name"
)

// inFlight is how many files are copied or fetched at once.
const inFlight = 48

// Bin is what one step of one run deleted.
type Bin struct {
	Run  string    `json:"run"`
	Type string    `json:"type"`
	At   time.Time `json:"at"`
	// Until is how long its policy meant to keep it.
	Until time.Time `json:"until"`
	Files int64     `json:"files"`
	Bytes int64     `json:"bytes"`

	trash *Trash
	name  string
	// batches are the paths of its receipts, other than its cover.
	batches []string
	filling
}

// Cover is a bin's first receipt, written before the step changes anything.
type Cover struct {
	Table name.Table `json:"table"`
	UUID  string     `json:"uuid"`
	// MetadataLocation is the table's before the step, and Removed what the step's commit takes out of it.
	MetadataLocation string           `json:"metadataLocation"`
	Removed          document.Removed `json:"removed,omitzero"`
}

// Item is one file in a bin. It is either a version that the bucket keeps, or is in the bin's numbered file.
type Item struct {
	maintenance.File
	Version string `json:"version,omitempty"`
	Number  int64  `json:"number,omitempty"`
	// Offset is where the file's bytes start in a tar archive, and CRC their CRC-32. Offset is 0 for a file that has
	// the numbered file to itself.
	Offset int64  `json:"offset,omitempty"`
	CRC    uint32 `json:"crc,omitempty"`

	bin *Bin
	// rename is set while the file has yet to be moved into the bin.
	rename bool
}

func (b *Bin) receipt(part string) string {
	return b.trash.folder + receiptsFolder + b.name + "." + part + receiptSuffix
}

func (b *Bin) folder() string { return b.trash.folder + filesFolder + b.name + "/" }

func (b *Bin) file(number int64) string { return b.folder() + strconv.FormatInt(number, 10) }

// WriteCover must come first, because a bin is found by its receipts. It may be repeated with another cover.
func (b *Bin) WriteCover(ctx context.Context, cover Cover) error {
	return b.trash.write(ctx, b.receipt("cover"), cover)
}

// Cover reads the bin's cover.
func (b *Bin) Cover(ctx context.Context) (Cover, error) {
	return read[Cover](ctx, b.trash.files, b.receipt("cover"))
}

// Items reads the receipts of the bin's files.
func (b *Bin) Items(ctx context.Context) (all []Item, err error) {
	for _, path := range b.batches {
		items, err := read[[]Item](ctx, b.trash.files, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, item := range items {
			item.bin = b
			all = append(all, item)
		}
	}
	return all, nil
}

// Empty deletes the bin for good. The receipts go last, so that a later call finishes what an earlier one began. It
// leaves the versions in a bucket to that bucket's lifecycle rules.
func (b *Bin) Empty(ctx context.Context) error {
	files := b.trash.files
	var paths []string
	for object, err := range files.List(ctx, b.folder()) {
		if err != nil {
			return fmt.Errorf("listing %s: %w", b.folder(), err)
		}
		paths = append(paths, object.Path)
	}
	for _, paths := range [][]string{paths, b.batches, {b.receipt("cover")}} {
		if err := files.Delete(ctx, paths); err != nil {
			return fmt.Errorf("emptying the trash of run %s: %w", b.Run, err)
		}
	}
	if _, err := files.Stat(ctx, b.folder()); err == nil {
		// Only a disk has the folder itself, and it does no harm if it stays.
		_ = files.Delete(ctx, []string{b.folder()})
	}
	return nil
}
