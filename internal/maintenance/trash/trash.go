// Package trash keeps the files that maintenance deletes, so that they can be put back.
//
// A table's trash is a hidden folder in its own location. It has a bin for each step that deleted something, and needs
// nothing from the state. A file leaves its path only once its copy and its receipt are durable.
package trash

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"icetender/internal/iceberg/storage"
)

// Folder is the name of the trash within a table's location.
const Folder = "_icetender_trash/"

// format is the version of the receipts' contents. The version of their names is that of the folders below.
const (
	format         = 1
	receiptsFolder = "v1/receipts/"
	filesFolder    = "v1/files/"
	receiptSuffix  = ".json.gz"
)

// A receipt's name says enough that one listing shows what the trash holds. A bin's name is its run, its type, the times
// at which it was filled and may be emptied, and a random word. A batch's receipt adds its number, files and bytes.
var (
	receiptName = regexp.MustCompile(`^(([\w-]+)\.([a-z-]+)\.(\d+)\.(\d+)\.[a-z0-9]+)\.(?:cover|\d+-(\d+)-(\d+))\.json\.gz$`)
	holdName    = regexp.MustCompile(`^([\w-]+)\.undone\.(\d+)\.json\.gz$`)
)

// Trash is one table's, as it was when it was listed.
type Trash struct {
	// Bins and Holds are oldest first.
	Bins  []*Bin
	Holds []Hold

	files    storage.FS
	folder   string
	archives archives
}

// Hold records that a run was undone. No file is deleted from the table until a person has resumed it.
type Hold struct {
	Run  string    `json:"run"`
	At   time.Time `json:"at"`
	path string
}

// List reads the names of the receipts in the trash of the table at a location. It ignores any other file.
func List(ctx context.Context, files storage.FS, location string) (*Trash, error) {
	t := &Trash{files: files, folder: strings.TrimRight(location, "/") + "/" + Folder}
	bins := map[string]*Bin{}
	for object, err := range files.List(ctx, t.folder+receiptsFolder) {
		if err != nil {
			return nil, fmt.Errorf("listing the trash in %s: %w", t.folder, err)
		}
		name := strings.TrimPrefix(object.Path, t.folder+receiptsFolder)
		if m := holdName.FindStringSubmatch(name); m != nil {
			t.Holds = append(t.Holds, Hold{m[1], moment(m[2]), object.Path})
		} else if m := receiptName.FindStringSubmatch(name); m != nil {
			b := bins[m[1]]
			if b == nil {
				b = &Bin{Run: m[2], Type: m[3], At: moment(m[4]), Until: moment(m[5]), trash: t, name: m[1]}
				bins[b.name], t.Bins = b, append(t.Bins, b)
			}
			if m[6] != "" {
				b.Files, b.Bytes, b.batches = b.Files+number(m[6]), b.Bytes+number(m[7]), append(b.batches, object.Path)
			}
		}
	}
	t.sort()
	return t, nil
}

func (t *Trash) sort() {
	slices.SortFunc(t.Bins, func(a, b *Bin) int { return cmp.Or(a.At.Compare(b.At), strings.Compare(a.name, b.name)) })
	slices.SortFunc(t.Holds, func(a, b Hold) int { return a.At.Compare(b.At) })
}

func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func moment(milliseconds string) time.Time { return time.UnixMilli(number(milliseconds)).UTC() }

// NewBin names a bin for a step, and writes nothing yet.
func (t *Trash) NewBin(run, stepType string, at time.Time, keep time.Duration) *Bin {
	b := &Bin{Run: run, Type: stepType, At: at, Until: at.Add(keep), trash: t}
	b.name = fmt.Sprintf("%s.%s.%d.%d.%s", run, stepType, b.At.UnixMilli(), b.Until.UnixMilli(), strings.ToLower(rand.Text()[:6]))
	return b
}

// Hold stops deletions from the table, because a run is being undone.
func (t *Trash) Hold(ctx context.Context, run string, at time.Time) error {
	return t.write(ctx, fmt.Sprintf("%s%s%s.undone.%d%s", t.folder, receiptsFolder, run, at.UnixMilli(), receiptSuffix), Hold{Run: run, At: at})
}

// Release removes holds that no longer apply.
func (t *Trash) Release(ctx context.Context, holds []Hold) error {
	var paths []string
	for _, hold := range holds {
		paths = append(paths, hold.path)
	}
	return t.files.Delete(ctx, paths)
}

// stored is the contents of a receipt.
type stored[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

func (t *Trash) write(ctx context.Context, path string, value any) error {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	encoder := json.NewEncoder(zipped)
	encoder.SetEscapeHTML(false)
	err := cmp.Or(encoder.Encode(stored[any]{format, value}), zipped.Close())
	if err == nil {
		err = t.files.Write(ctx, path, data.Bytes())
	}
	if err != nil {
		return fmt.Errorf("writing a receipt to the trash: %w", err)
	}
	return nil
}

func read[T any](ctx context.Context, files storage.FS, path string) (value T, err error) {
	data, err := files.Read(ctx, path)
	if err != nil {
		return value, fmt.Errorf("reading a receipt in the trash: %w", err)
	}
	var receipt stored[json.RawMessage]
	zipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(zipped)
	}
	if err == nil {
		err = json.Unmarshal(data, &receipt)
	}
	if err == nil && receipt.Format != format {
		err = fmt.Errorf("it has format version %d", receipt.Format)
	}
	if err == nil {
		err = json.Unmarshal(receipt.Value, &value)
	}
	if err != nil {
		return value, fmt.Errorf("%w %s: %w", ErrBadReceipt, path, err)
	}
	return value, nil
}

// ErrBadReceipt marks a receipt that is damaged, or that a later release wrote.
var ErrBadReceipt = errors.New("this version of icetender cannot read the receipt")
