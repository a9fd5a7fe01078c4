package simulation

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"icetender/internal/record"
)

// store is a record.Store in memory.
type store struct {
	*clock
	partitions map[string]map[string]record.Item
	indexes    map[string]map[record.Key]record.Item
	version    int
	// written sees each item before it is stored, and may change it.
	written func(*record.Item)
	// beforeSwap, if set, runs once, between a writer's reads and its write.
	beforeSwap func()
	// units counts DynamoDB's write units: one for each KB of an item, and two in a transaction.
	units int
}

func (s *store) Now(ctx context.Context) (time.Time, error) {
	if p, ok := ctx.Value(processKey{}).(*process); ok {
		return s.now.Add(p.skew), nil
	}
	return s.now, nil
}

func (s *store) Get(ctx context.Context, key record.Key) (record.Item, error) {
	if err := s.call(ctx, "read"); err != nil {
		return record.Item{}, err
	}
	item := s.partitions[key.Partition][key.Sort]
	item.Key = key
	return item, nil
}

func (s *store) Swap(ctx context.Context, writes ...record.Write) error {
	if err := s.call(ctx, "write"); err != nil {
		return err
	}
	if rival := s.beforeSwap; rival != nil {
		s.beforeSwap = nil
		rival()
	}
	for _, w := range writes {
		if s.partitions[w.Partition][w.Sort].Version != w.Version {
			return record.ErrConflict
		}
	}
	for _, w := range writes {
		delete(s.indexes[s.partitions[w.Partition][w.Sort].Index], w.Key)
		delete(s.partitions[w.Partition], w.Sort)
		if w.Delete {
			continue
		}
		s.units += (len(w.Body) + 200 + 1023) / 1024 * min(len(writes), 2)
		s.version++
		w.Version = strconv.Itoa(s.version)
		if s.written != nil {
			s.written(&w.Item)
		}
		put(s.partitions, w.Partition, w.Sort, w.Item)
		if w.Index != "" {
			put(s.indexes, w.Index, w.Key, w.Item)
		}
	}
	// A retry inside an SDK can meet its own first attempt.
	if err := s.reply(); err != nil && s.chance(0.5) {
		return record.ErrConflict
	} else if err != nil {
		return err
	}
	return nil
}

func put[K comparable](into map[string]map[K]record.Item, in string, key K, item record.Item) {
	if into[in] == nil {
		into[in] = map[K]record.Item{}
	}
	into[in][key] = item
}

func (s *store) List(ctx context.Context, r record.Range) ([]record.Item, error) {
	if err := s.call(ctx, "list"); err != nil {
		return nil, err
	}
	return choose(s.partitions[r.In], r, func(item record.Item) string { return item.Sort }), nil
}

// Lookup lags: under faults it misses some items, and its answer is old by the time that it arrives.
func (s *store) Lookup(ctx context.Context, r record.Range) ([]record.Item, error) {
	items := choose(s.indexes[r.In], r, func(item record.Item) string { return item.Rank })
	items = slices.DeleteFunc(items, func(record.Item) bool { return s.chance(s.faults.delay) })
	return items, s.call(ctx, "lookup")
}

func choose[K comparable](from map[K]record.Item, r record.Range, by func(record.Item) string) (items []record.Item) {
	for _, item := range from {
		if by(item) >= r.From && (r.To == "" || by(item) < r.To) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b record.Item) int { return cmp.Compare(by(a), by(b)) })
	if r.Descending {
		slices.Reverse(items)
	}
	if r.Limit > 0 && len(items) > r.Limit {
		return items[:r.Limit]
	}
	return items
}
