package simulation

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"icetender/internal/control/store"
)

// memoryStore is a store.Store in memory.
type memoryStore struct {
	*clock
	partitions map[string]map[string]store.Item
	indexes    map[string]map[store.Key]store.Item
	version    int
	// written sees each item before it is stored, and may change it.
	written func(*store.Item)
	// beforeSwap, if set, runs once, between a writer's reads and its write.
	beforeSwap func()
}

func (s *memoryStore) Now(ctx context.Context) (time.Time, error) {
	if p, ok := ctx.Value(processKey{}).(*process); ok {
		return s.now.Add(p.skew), nil
	}
	return s.now, nil
}

func (s *memoryStore) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := s.call(ctx, "read"); err != nil {
		return store.Item{}, err
	}
	item := s.partitions[key.Partition][key.Sort]
	item.Key = key
	return item, nil
}

func (s *memoryStore) Swap(ctx context.Context, writes ...store.Write) error {
	if err := s.call(ctx, "write"); err != nil {
		return err
	}
	if rival := s.beforeSwap; rival != nil {
		s.beforeSwap = nil
		rival()
	}
	for _, w := range writes {
		if s.partitions[w.Partition][w.Sort].Version != w.Version && !w.Blind {
			return store.ErrConflict
		}
	}
	for _, w := range writes {
		delete(s.indexes[s.partitions[w.Partition][w.Sort].Index], w.Key)
		delete(s.partitions[w.Partition], w.Sort)
		if w.Delete {
			continue
		}
		s.version++
		w.Version = cmp.Or(w.Next, strconv.Itoa(s.version))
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
		return store.ErrConflict
	} else if err != nil {
		return err
	}
	return nil
}

func put[K comparable](into map[string]map[K]store.Item, in string, key K, item store.Item) {
	if into[in] == nil {
		into[in] = map[K]store.Item{}
	}
	into[in][key] = item
}

func (s *memoryStore) List(ctx context.Context, r store.Range) ([]store.Item, error) {
	if err := s.call(ctx, "list"); err != nil {
		return nil, err
	}
	return choose(s.partitions[r.In], r, func(item store.Item) string { return item.Sort }), nil
}

// Lookup lags: under faults it misses some items, and its answer is old by the time that it arrives.
func (s *memoryStore) Lookup(ctx context.Context, r store.Range) ([]store.Item, error) {
	items := choose(s.indexes[r.In], r, func(item store.Item) string { return item.Rank })
	items = slices.DeleteFunc(items, func(store.Item) bool { return s.chance(s.faults.delay) })
	return items, s.call(ctx, "lookup")
}

func choose[K comparable](from map[K]store.Item, r store.Range, by func(store.Item) string) (items []store.Item) {
	for _, item := range from {
		if by(item) >= r.From && (r.To == "" || by(item) < r.To) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b store.Item) int { return cmp.Compare(by(a), by(b)) })
	if r.Descending {
		slices.Reverse(items)
	}
	if r.Limit > 0 && len(items) > r.Limit {
		return items[:r.Limit]
	}
	return items
}
