package native

import (
	"crypto/sha256"
	"math/bits"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

// witness matches a sample of a join's keys a second time, in the plainest way: by their bytes, in a map, with the
// files' own sequence numbers. It takes every key of a small join. It is safe for concurrent use.
type witness struct {
	// mask picks the sample by hash, so two keys that share a hash are in it together.
	mask uint64
	mu   sync.Mutex
	// deletedAt is the highest sequence number at which each key was deleted.
	deletedAt map[string]int64
	// expected are the rows of the sample that the witness finds deleted, and found those that the join does.
	expected, found map[*manifest.Entry]*roaring.Bitmap
}

// witnessed is about the most keys and rows in a sample.
const witnessed = 1 << 16

func newWitness(records int64) *witness {
	return &witness{
		mask: 1<<bits.Len64(uint64(records/witnessed)) - 1, deletedAt: map[string]int64{},
		expected: map[*manifest.Entry]*roaring.Bitmap{}, found: map[*manifest.Entry]*roaring.Bitmap{},
	}
}

func (w *witness) samples(r record) bool { return r.high&w.mask == 0 }

func shortened(key []byte) string {
	if len(key) <= 2*sha256.Size {
		return string(key)
	}
	sum := sha256.Sum256(key)
	return string(key[:sha256.Size+1]) + string(sum[:])
}

func (w *witness) addKey(key []byte, sequence int64) {
	short := shortened(key)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deletedAt[short] = max(w.deletedAt[short], sequence)
}

// addRow comes after every addKey.
func (w *witness) addRow(key []byte, file *manifest.Entry, row uint32) {
	if w.deletedAt[shortened(key)] > file.Sequence {
		w.note(w.expected, file, row)
	}
}

func (w *witness) addHits(hits []record, files []*manifest.Entry) {
	for _, r := range hits {
		if r.file&loose == 0 && w.samples(r) {
			w.note(w.found, files[r.file], r.row)
		}
	}
}

func (w *witness) note(in map[*manifest.Entry]*roaring.Bitmap, file *manifest.Entry, row uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if in[file] == nil {
		in[file] = roaring.New()
	}
	in[file].Add(row)
}

// check compares the two results.
func (w *witness) check(files []*manifest.Entry) error {
	for _, file := range files {
		if expected, found := w.expected[file], w.found[file]; expected != found && (expected == nil || found == nil || !expected.Equals(found)) {
			return outcome.Fail(outcome.CodeRewriteCheckFailed, "two ways of matching equality deletes found different rows of %s, so the result was not committed", file.Path)
		}
	}
	return nil
}
