package table

import (
	"context"
	"slices"
	"sync"
)

// cacheBytes bounds the manifests that a run keeps in memory. Measuring, planning, committing and validating all read
// the same ones from first to last, so keeping the earliest gives more hits than evicting them would.
const cacheBytes = 32 << 20

// cachedLists is enough for the snapshot that a commit was planned on, its parent and the commit itself.
const cachedLists = 3

// cache has files as they were read from storage. It never has one that was only written, so a check reads that back.
type cache struct {
	mu    sync.Mutex
	files map[string][]byte
	size  int
	// lists are the latest heads' manifest lists, oldest first.
	lists []cachedList
}

type cachedList struct {
	path      string
	manifests []Manifest
}

func (c *cache) manifest(path string) (data []byte, kept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	data, kept = c.files[path]
	return data, kept
}

func (t *Table) readManifest(ctx context.Context, path string) ([]byte, error) {
	c := &t.catalog.cache
	if data, kept := c.manifest(path); kept {
		return data, nil
	}
	data, err := t.Files.Read(ctx, path)
	if err != nil {
		return nil, t.reading(path, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		c.files = map[string][]byte{}
	}
	if c.size+cap(data) <= cacheBytes {
		c.files[path], c.size = data, c.size+cap(data)
	}
	return data, nil
}

// list returns a manifest list, which is shared. It calls read unless the list is among the latest.
func (c *cache) list(path string, read func() ([]Manifest, error)) ([]Manifest, error) {
	c.mu.Lock()
	lists := c.lists
	c.mu.Unlock()
	if i := slices.IndexFunc(lists, func(l cachedList) bool { return l.path == path }); i >= 0 {
		return lists[i].manifests, nil
	}
	manifests, err := read()
	if err == nil && path != "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lists = slices.Concat(c.lists[max(0, len(c.lists)+1-cachedLists):], []cachedList{{path, manifests}})
	}
	return manifests, err
}
