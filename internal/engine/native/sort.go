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

func (j *job) sort(ctx context.Context, done func(files, bytes int64)) (err error) {
	s := &sorter{job: j, sorting: *j.group.Sorting, firstRows: map[*manifest.Entry]int64{}, progress: done}
	for _, leaf := range j.layout.leaves {
		s.leaves = append(s.leaves, leaf.leaf)
	}
	s.leaves = append(s.leaves, parquet.Leaf{Type: format.Int64, Width: 8})
	s.loaded, s.written = make([]atomic.Uint64, len(s.leaves)), make([]atomic.Uint64, len(s.leaves))
	s.unlike, s.footprint = make([]bool, len(s.leaves)), sortFootprint(j.group, len(s.leaves))
	var rows int64
	for _, input := range j.group.Inputs {
		s.firstRows[input], rows = rows, rows+input.Records
	}
	if s.fields, err = j.layout.keyFields(j.order.Fields); err != nil {
		return err
	}
	if err = s.parts.prepare(s); err != nil {
		return err
	}
	if err = j.loadDeletes(ctx); err != nil {
		return err
	}
	if curved := j.operation == engine.ZOrder || j.operation == engine.Hilbert; curved && len(s.fields) > 1 {
		if s.curve, err = s.findCurve(ctx); err != nil {
			return err
		}
		s.curve.hilbert = j.operation == engine.Hilbert
	}
	s.scratch = j.table.Resources.scratch.NewFile()
	s.scratch.Hold = j.table.Resources.heldBytes(j.group)
	defer s.scratch.Close()
	if err = s.load(ctx); err != nil {
		return err
	}
	if err = s.write(ctx); err != nil {
		return err
	}
	return s.checkRows()
}

// keeps reports whether buffers of some size may stay idle, which they may not if they have grown for unusual rows.
func (s *sorter) keeps(bytes, usual int64) bool { return bytes <= min(usual, s.footprint) }

// checkRows shows that every value is still in the row that it came in.
func (s *sorter) checkRows() error {
	for i := range s.leaves {
		if s.loaded[i].Load() == s.written[i].Load() {
			continue
		} else if i == len(s.layout.leaves) {
			return s.group.CheckFailed("the sorted rows are not the ones that were read")
		}
		return s.group.CheckFailed("after sorting, the values of column %s are not in the rows in which they were read", s.layout.leaves[i].fullName)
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
