package spill

import (
	"iter"
	"sync"
)

// Buckets are streams of bytes that share a File. Add is safe for concurrent use.
type Buckets struct {
	file    *File
	block   int
	buckets []bucket
}

type bucket struct {
	mu      sync.Mutex
	open    []byte
	extents []Extent
	size    int64
}

// NewBuckets returns n buckets, each of which keeps about a block in memory.
func (f *File) NewBuckets(n, block int) *Buckets {
	return &Buckets{file: f, block: block, buckets: make([]bucket, n)}
}

// Add appends bytes, which Blocks will not split.
func (b *Buckets) Add(i int, data []byte) error {
	to := &b.buckets[i]
	to.mu.Lock()
	defer to.mu.Unlock()
	if to.open, to.size = append(to.open, data...), to.size+int64(len(data)); len(to.open) < b.block {
		return nil
	}
	at, err := b.file.Append(to.open)
	to.open, to.extents = to.open[:0], append(to.extents, at)
	return err
}

// Size is how many bytes a bucket has.
func (b *Buckets) Size(i int) int64 { return b.buckets[i].size }

// Blocks yields a bucket's bytes in the order of their adding. Each block is valid until the next.
func (b *Buckets) Blocks(i int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var block []byte
		for _, at := range b.buckets[i].extents {
			var err error
			if block, err = b.file.Read(at, block); !yield(block, err) || err != nil {
				return
			}
		}
		yield(b.buckets[i].open, nil)
	}
}
