package native

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/manifest"
)

// sorter is the transform that orders a group's rows. It loads them in batches, sorts each in memory, and stores it as a
// chain of blocks in scratch space. It then merges the chains' keys, and gathers the rows of each new row group from the blocks.
type sorter struct {
	*job
	sorting engine.Sorting
	// leaves are the layout's, and then that of each row's number among all the rows of the group's inputs.
	leaves []parquet.Leaf
	// firstRows has the number of each input's first row.
	firstRows map[*manifest.Entry]int64
	fields    []keyField
	curve     *curve
	parts     partList
	scratch   *spill.File
	// loaded and written are the digests of the leaves, in which a row's weight comes from its number.
	loaded, written []atomic.Uint64
	// unordered is set if the order is that of SQL and not quite that of Iceberg. See keyField.append.
	unordered atomic.Bool
	progress  func(files, bytes int64)
	footprint int64

	mu     sync.Mutex
	chains []*chain
	// packedBytes is the size of all blocks, and cursorBytes the most that merging the chains holds of them.
	packedBytes, cursorBytes int64
	// unlike marks the columns that have cause to grow, as in storedAlike.
	unlike []bool
	// reported is the bytes of progress that loading has reported.
	reported int64
}

// newSorter numbers the rows of the group's inputs from first on. The caller closes its scratch file.
func (j *job) newSorter(first int64, done func(files, bytes int64)) (s *sorter, err error) {
	s = &sorter{job: j, sorting: *j.group.Sorting, firstRows: map[*manifest.Entry]int64{}, progress: done}
	for _, leaf := range j.layout.leaves {
		s.leaves = append(s.leaves, leaf.leaf)
	}
	s.leaves = append(s.leaves, parquet.Leaf{Type: format.Int64, Width: 8})
	s.loaded, s.written = make([]atomic.Uint64, len(s.leaves)), make([]atomic.Uint64, len(s.leaves))
	s.unlike, s.footprint = make([]bool, len(s.leaves)), sortFootprint(j.group, len(s.leaves))
	for _, input := range j.group.Inputs {
		s.firstRows[input], first = first, first+input.Records
	}
	if s.fields, err = j.layout.keyFields(j.order.Fields); err != nil {
		return nil, err
	}
	s.scratch = j.table.Resources.scratch.NewFile()
	s.scratch.Hold = j.table.Resources.heldBytes(j.group)
	return s, s.parts.prepare(s)
}

func (j *job) sort(ctx context.Context, done func(files, bytes int64)) error {
	s, err := j.newSorter(0, done)
	if err != nil {
		return err
	}
	defer s.scratch.Close()
	if err = j.loadDeletes(ctx); err != nil {
		return err
	}
	if s.curved() {
		c, err := s.findCurve(ctx)
		if err != nil {
			return err
		}
		s.follow(c)
	}
	if err = s.load(ctx, s.store); err != nil {
		return err
	}
	if err = s.write(ctx); err != nil {
		return err
	}
	return j.checkRows(sums(s.loaded), sums(s.written))
}

// curved is false for a curve of one column, which is a plain sort.
func (r *Rewriter) curved() bool {
	return (r.operation == engine.ZOrder || r.operation == engine.Hilbert) && len(r.order.Fields) > 1
}

// follow has the rows ordered on a curve, unless that is nil.
func (s *sorter) follow(c *curve) {
	if s.curve = c; c != nil {
		c.hilbert = s.operation == engine.Hilbert
	}
}

// keeps reports whether buffers of some size may stay idle, which they may not if they have grown for unusual rows.
func (s *sorter) keeps(bytes, usual int64) bool { return bytes <= min(usual, s.footprint) }

func sums(digests []atomic.Uint64) []uint64 {
	all := make([]uint64, len(digests))
	for i := range digests {
		all[i] = digests[i].Load()
	}
	return all
}

// checkRows shows from a sorter's digests that every value is still in the row that it came in.
func (j *job) checkRows(loaded, written []uint64) error {
	for i := range loaded {
		if loaded[i] == written[i] {
			continue
		} else if i == len(j.layout.leaves) {
			return j.group.CheckFailed("the sorted rows are not the ones that were read")
		}
		return j.group.CheckFailed("after sorting, the values of column %s are not in the rows in which they were read", j.layout.leaves[i].fullName)
	}
	return nil
}

// appendWeights appends what parquet.Digest needs for rows with the given numbers.
func appendWeights(weights []uint64, numbers *parquet.Page) []uint64 {
	weights = slices.Grow(weights, len(numbers.Def))
	for data := numbers.Values.Data; len(data) >= 8; data = data[8:] {
		mixed := (le.Uint64(data) + 1) * 0x9E3779B97F4A7C15
		mixed = (mixed ^ mixed>>29) * 0xBF58476D1CE4E5B9
		weights = append(weights, mixed^mixed>>32|1)
	}
	return weights
}

// idle keeps buffers for the next task of one sort. Unlike a sync.Pool, it frees them all with the sort.
type idle[T any] struct {
	mu    sync.Mutex
	items []*T
}

func (l *idle[T]) get() *T {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.items) == 0 {
		return new(T)
	}
	item := l.items[len(l.items)-1]
	l.items = l.items[:len(l.items)-1]
	return item
}

func (l *idle[T]) put(item *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}
