package main

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// An object is one file of the folder or, if it was written since the start, some files in the spool.
type object struct {
	parts    []part
	modified time.Time
}

type part struct {
	path string
	size int64
}

func (o object) size() (size int64) {
	for _, p := range o.parts {
		size += p.size
	}
	return size
}

// send writes length bytes of the object from start on.
func (o object) send(w io.Writer, start, length int64) error {
	for _, p := range o.parts {
		if start >= p.size {
			start -= p.size
			continue
		}
		if length == 0 {
			break
		}
		file, err := os.Open(p.path)
		if err != nil {
			return err
		}
		share := min(length, p.size-start)
		if _, err = file.Seek(start, io.SeekStart); err == nil {
			_, err = io.CopyN(w, file, share)
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		start, length = 0, length-share
	}
	return nil
}

type bucket struct {
	folder, spool string

	mu      sync.Mutex
	objects map[string]object
	sorted  []string // nil after a change
	changed map[string]bool
}

func openBucket(folder string) (*bucket, error) {
	spool, err := os.MkdirTemp(filepath.Dir(folder), "spool")
	if err != nil {
		return nil, err
	}
	b := &bucket{folder: folder, spool: spool, objects: map[string]object{}, changed: map[string]bool{}}
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			b.objects[path[len(folder)+1:]] = object{[]part{{path, info.Size()}}, info.ModTime()}
		}
		return err
	})
	b.sorted = slices.Sorted(maps.Keys(b.objects))
	return b, err
}

func (b *bucket) receive(body io.Reader) (part, error) {
	file, err := os.CreateTemp(b.spool, "")
	if err != nil {
		return part{}, err
	}
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, body, make([]byte, 256<<10))
	return part{file.Name(), size}, errors.Join(err, file.Close())
}

func (b *bucket) get(key string) (object, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	found, ok := b.objects[key]
	return found, ok
}

// put with no parts deletes.
func (b *bucket) put(key string, parts ...part) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed[key], b.sorted = true, nil
	if b.objects[key] = (object{parts, time.Now()}); len(parts) == 0 {
		delete(b.objects, key)
	}
}

// keys are the first keys with the prefix that sort after the given one.
func (b *bucket) keys(prefix, after string, limit int) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sorted == nil {
		b.sorted = slices.Sorted(maps.Keys(b.objects))
	}
	start, _ := slices.BinarySearch(b.sorted, max(prefix, after+"\x00"))
	end := start
	for end < min(len(b.sorted), start+limit) && strings.HasPrefix(b.sorted[end], prefix) {
		end++
	}
	return b.sorted[start:end]
}

// flush makes the folder hold what the bucket holds.
func (b *bucket) flush() error {
	root, err := os.OpenRoot(b.folder)
	if err != nil {
		return err
	}
	defer root.Close()
	// A copy reads from the file of its source, so deleted objects go last.
	changed := slices.Collect(maps.Keys(b.changed))
	slices.SortFunc(changed, func(x, y string) int { return len(b.objects[y].parts) - len(b.objects[x].parts) })
	for _, key := range changed {
		// The old file may be a hard link to the original table's, so it is never written over.
		if err := root.Remove(key); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		written, kept := b.objects[key]
		if !kept {
			continue
		}
		if err := root.MkdirAll(filepath.Dir(key), 0o755); err != nil {
			return err
		}
		file, err := root.Create(key)
		if err != nil {
			return err
		}
		if err := errors.Join(written.send(file, 0, written.size()), file.Close()); err != nil {
			return err
		}
	}
	return os.RemoveAll(b.spool)
}
