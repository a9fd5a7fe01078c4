package trash

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/maintenance"
)

// Finder is a table's files as they would be if every missing one that has a copy were put back. It restores nothing,
// and remembers which copies were needed. It is safe for concurrent use.
type Finder struct {
	storage.FS
	ids drivers.Identities
	// shelves are searched in order, and each is read when it is first needed.
	shelves []func(context.Context) shelf

	mu    sync.Mutex
	found map[string]*Copy
	// rejected counts the copies of each path that have turned out to be no good.
	rejected map[string]int
	troubles []error
}

// shelf has the items of some trashes by the identity of their paths, newest first.
type shelf map[string][]Item

// Source gives some trashes, and says why it could not give others.
type Source func(context.Context) ([]*Trash, []error)

// Source gives t itself.
func (t *Trash) Source(context.Context) ([]*Trash, []error) { return []*Trash{t}, nil }

// NewFinder looks in the sources in order, and then among the versions in the file's bucket.
func NewFinder(files storage.FS, sources ...Source) *Finder {
	f := &Finder{FS: files, found: map[string]*Copy{}, rejected: map[string]int{}}
	for _, source := range sources {
		var once sync.Once
		var read shelf
		f.shelves = append(f.shelves, func(ctx context.Context) shelf {
			once.Do(func() { read = f.readShelf(ctx, source) })
			return read
		})
	}
	return f
}

func (f *Finder) readShelf(ctx context.Context, source Source) shelf {
	trashes, troubles := source(ctx)
	for _, err := range troubles {
		f.trouble(err)
	}
	var bins []*Bin
	for _, t := range trashes {
		bins = append(bins, t.Bins...)
	}
	s := shelf{}
	var mu sync.Mutex
	f.trouble(maintenance.Each(ctx, bins, inFlight, func(ctx context.Context, b **Bin) error {
		items, err := (*b).Items(ctx)
		f.trouble(err)
		mu.Lock()
		defer mu.Unlock()
		for _, item := range items {
			id := f.ids.Of(item.Path)
			s[id] = append(s[id], item)
		}
		return nil
	}))
	for _, items := range s {
		slices.SortFunc(items, func(a, b Item) int { return b.bin.At.Compare(a.bin.At) })
	}
	return s
}

func (f *Finder) trouble(err error) {
	if f.mu.Lock(); err != nil {
		f.troubles = append(f.troubles, err)
	}
	f.mu.Unlock()
}

// Troubles say where the Finder could not look.
func (f *Finder) Troubles() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.troubles)
}

// Found are the copies that have stood in for missing files, in the order of their paths.
func (f *Finder) Found() (copies []Copy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(f.found)) {
		if c := f.found[path]; c != nil {
			copies = append(copies, *c)
		}
	}
	return copies
}

// StandsIn reports whether a copy has been taken for a missing file.
func (f *Finder) StandsIn(path string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.found[path] != nil
}

// Reject passes on to the next copy of a file, because this one has turned out to be no good.
func (f *Finder) Reject(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.found, path)
	f.rejected[path]++
}

// find fails with the error that said that the file is missing, if it has no copy.
func (f *Finder) find(ctx context.Context, path string, missing error) (*Copy, error) {
	f.mu.Lock()
	c, known := f.found[path]
	skip := f.rejected[path]
	f.mu.Unlock()
	if !known {
		var err error
		if c, err = f.search(ctx, path, skip); err != nil {
			return nil, err
		}
		f.mu.Lock()
		f.found[path] = c
		f.mu.Unlock()
	}
	if c == nil {
		return nil, missing
	}
	return c, nil
}

func (f *Finder) search(ctx context.Context, path string, skip int) (*Copy, error) {
	id := f.ids.Of(path)
	for _, shelf := range f.shelves {
		for _, item := range shelf(ctx)[id] {
			c := item.Copy()
			if err := c.check(ctx); errors.Is(err, fs.ErrNotExist) {
				continue
			} else if skip--; skip < 0 || err != nil {
				return &c, err
			}
		}
	}
	versions, err := f.Versions(ctx, path)
	if f.trouble(err); skip >= len(versions) {
		return nil, ctx.Err()
	}
	return &Copy{
		Item: Item{File: maintenance.File{Path: path, Size: versions[skip].Size}}, Source: "the bucket's old versions", Contested: len(versions) > 1,
		files: f.FS, holder: versions[skip],
	}, nil
}

// Stat implements storage.FS.
func (f *Finder) Stat(ctx context.Context, path string) (storage.Object, error) {
	object, err := f.FS.Stat(ctx, path)
	if !errors.Is(err, fs.ErrNotExist) {
		return object, err
	}
	c, err := f.find(ctx, path, err)
	if err != nil {
		return object, err
	}
	return storage.Object{Path: path, Size: c.Size}, nil
}

// Open implements storage.FS.
func (f *Finder) Open(ctx context.Context, path string) (storage.File, error) {
	file, err := f.FS.Open(ctx, path)
	return f.orCopy(ctx, path, file, err)
}

func (f *Finder) orCopy(ctx context.Context, path string, file storage.File, err error) (storage.File, error) {
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	c, err := f.find(ctx, path, err)
	if err != nil {
		return nil, err
	}
	return c.Open(ctx)
}

// Read implements storage.FS.
func (f *Finder) Read(ctx context.Context, path string) ([]byte, error) {
	data, err := f.FS.Read(ctx, path)
	if err == nil {
		return data, nil
	}
	file, err := f.orCopy(ctx, path, nil, err)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data = make([]byte, file.Size())
	_, err = io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data)
	return data, err
}
