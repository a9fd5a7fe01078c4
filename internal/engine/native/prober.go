package native

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/bitpack/unsafecast"

	"icetender/internal/engine/spill"
)

// record is the hash of a delete's key or of a row's, with the rank of its file. A row's also says where the row is.
type record struct {
	high      uint64
	low, rank uint32
	file, row uint32
}

const recordBytes = 24

// keyTable has the highest rank of each key. It must never be full.
type keyTable []keySlot

// keySlot is empty if its rank is 0.
type keySlot struct {
	high      uint64
	low, rank uint32
}

const keySlotBytes = 16

// slotsFor leaves a third of the table empty.
func slotsFor(keys int64) int64 { return keys + keys/2 + 1 }

func (t keyTable) find(r *record) *keySlot {
	for at := uint64(r.low) * uint64(len(t)) >> 32; ; {
		if s := &t[at]; s.rank == 0 || s.high == r.high && s.low == r.low {
			return s
		}
		if at++; at == uint64(len(t)) {
			at = 0
		}
	}
}

// warm reads the first slot of each record. Those reads do not wait for each other, as the searches would.
func (t keyTable) warm(records []record) (sum uint32) {
	for i := range records {
		sum += t[uint64(records[i].low)*uint64(len(t))>>32].rank
	}
	return sum
}

// warmed keeps the compiler from leaving out those reads.
var warmed atomic.Uint32

func (t keyTable) add(keys []record) {
	warmed.Store(t.warm(keys))
	for i := range keys {
		r := &keys[i]
		s := t.find(r)
		*s = keySlot{r.high, r.low, max(s.rank, r.rank)}
	}
}

// deleted returns those of the rows that are deleted, in their memory.
func (t keyTable) deleted(rows []record) []record {
	warmed.Store(t.warm(rows))
	hits := rows[:0]
	for i := range rows {
		if t.find(&rows[i]).rank > rows[i].rank {
			hits = append(hits, rows[i])
		}
	}
	return hits
}

// matchRows is a variable so that a test can show that a wrong match is caught.
var matchRows = keyTable.deleted

// prober is given all keys and then all rows, and passes on the rows that are deleted. If the keys do not fit in memory,
// both sides are spilled to buckets by their hashes, and matched a bucket at a time. Adding is safe for concurrent use.
type prober struct {
	hit func([]record) error
	// room is how many keys a table may have.
	room  int64
	mu    sync.Mutex
	table keyTable

	scratch    *spill.File
	keys, rows *spill.Buckets
	buckets    uint64
	// filter is a Bloom filter of the spilled keys, which keeps most rows that stay from being spilled.
	filter []uint64
}

const (
	// A bucket is meant for bucketKeys, whose table is quicker than a larger one.
	bucketKeys  = 1 << 20
	mostBuckets = 512
)

func newProber(r *Resources, keys int64, hit func([]record) error) *prober {
	m := &prober{hit: hit, room: max(16, r.keyBytes()/keySlotBytes*2/3), scratch: r.scratch.NewFile()}
	if keys <= m.room {
		m.table = make(keyTable, slotsFor(keys))
		return m
	}
	n := int(min(keys/min(m.room/2, bucketKeys)+1, mostBuckets))
	block := int(min(64<<10, r.keyBytes()/8/int64(n)))
	m.buckets, m.keys, m.rows = uint64(n), m.scratch.NewBuckets(n, block), m.scratch.NewBuckets(n, block)
	m.filter = make([]uint64, min(keys/4, r.keyBytes()/16)+1)
	return m
}

func (m *prober) close() { m.scratch.Close() }

func (m *prober) filterBits(r *record) (word *uint64, mask uint64) {
	return &m.filter[uint64(r.low)*uint64(len(m.filter))>>32], 1<<(r.high>>16&63) | 1<<(r.high>>22&63) | 1<<(r.high>>28&63)
}

func (m *prober) addKeys(keys []record) error {
	m.mu.Lock()
	if m.keys == nil {
		defer m.mu.Unlock()
		m.table.add(keys)
		return nil
	}
	for i := range keys {
		word, mask := m.filterBits(&keys[i])
		*word |= mask
	}
	m.mu.Unlock()
	return m.spread(m.keys, keys)
}

// addRows may change the records.
func (m *prober) addRows(rows []record) error {
	if m.keys == nil {
		return m.hit(matchRows(m.table, rows))
	}
	likely := rows[:0]
	for i := range rows {
		if word, mask := m.filterBits(&rows[i]); *word&mask == mask {
			likely = append(likely, rows[i])
		}
	}
	return m.spread(m.rows, likely)
}

func (m *prober) spread(to *spill.Buckets, records []record) error {
	for i := range records {
		bucket, _ := bits.Mul64(records[i].high, m.buckets)
		if err := to.Add(int(bucket), unsafecast.Slice[byte](records[i:i+1])); err != nil {
			return err
		}
	}
	return nil
}

// finish matches what was spilled. A bucket that has too many keys is matched in parts.
func (m *prober) finish(ctx context.Context) error {
	m.filter = nil
	for bucket := range int(m.buckets) {
		room, held := min(m.room, m.keys.Size(bucket)/recordBytes), int64(0)
		m.table = slices.Grow(m.table[:0], int(slotsFor(room)))[:slotsFor(room)]
		clear(m.table)
		for block, err := range m.keys.Blocks(bucket) {
			for keys := unsafecast.Slice[record](block); err == nil && len(keys) > 0; {
				if held == room {
					held, err = 0, m.matchBucket(bucket)
					clear(m.table)
				}
				n := min(room-held, int64(len(keys)))
				m.table.add(keys[:n])
				keys, held = keys[n:], held+n
			}
			if err != nil {
				return err
			}
		}
		if err := cmp.Or(m.matchBucket(bucket), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (m *prober) matchBucket(bucket int) error {
	var rows []record
	for block, err := range m.rows.Blocks(bucket) {
		if rows = append(rows[:0], unsafecast.Slice[record](block)...); err == nil {
			err = m.hit(matchRows(m.table, rows))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
