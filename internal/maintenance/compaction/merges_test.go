package compaction

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"icetender/internal/engine"
	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/policy"
)

// model is a partition whose rows are numbers of one byte each. It carries out the planner's groups as the engine would.
type model struct {
	*testing.T
	partition
	settings          settings
	keys              map[*manifest.Entry][]uint64
	now               time.Time
	ingested, written int64
	limit             int64
}

func newModel(t *testing.T, target int, strategy string) *model {
	s := settingsFor(policy.Options{keyStrategy: strategy, keySortOrder: map[string]string{"sort": "id", "hilbert": "id, day"}[strategy], keyTarget: fmt.Sprint(target)})
	// Runs of equal size are taken in the order of their ids.
	uuid.SetRand(rand.NewChaCha8([32]byte{}))
	t.Cleanup(func() { uuid.SetRand(nil) })
	return &model{T: t, partition: partition{spec: &manifest.Spec{}}, settings: s, keys: map[*manifest.Entry][]uint64{}, now: time.Unix(1e9, 0)}
}

func (m *model) add(keys []uint64, name engine.SortedFile) {
	f := fileOf(int64(len(keys)))
	if f.Records, f.name, m.keys[f.Entry] = f.Size, name, keys; !m.settings.order.curved() {
		f.ranges = []keyrange.Range{{Lo: keyrange.OfNumber(slices.Min(keys)), Hi: keyrange.OfNumber(slices.Max(keys))}}
	}
	m.files = append(m.files, f)
}

// ingest adds a file of random keys from a range.
func (m *model) ingest(random *rand.Rand, rows int, lo, hi uint64) {
	keys := make([]uint64, rows)
	for i := range keys {
		keys[i] = lo + random.Uint64N(hi-lo)
	}
	m.add(keys, engine.SortedFile{Written: m.now.Unix()})
	m.ingested += int64(rows)
}

func (m *model) rewrite(g group) {
	var keys []uint64
	for _, f := range g.files {
		if m.keys[f.Entry] == nil {
			m.Fatal("a file is in two groups")
		}
		keys = append(keys, m.keys[f.Entry]...)
		delete(m.keys, f.Entry)
	}
	m.files = slices.DeleteFunc(slices.Clone(m.files), func(f file) bool { return m.keys[f.Entry] == nil })
	slices.Sort(keys)
	m.written += int64(len(keys))
	cut := slices.IndexFunc(keys, func(key uint64) bool {
		return len(g.sorting.Cut) > 0 && keyrange.OfNumber(key) >= string(g.sorting.Cut)
	})
	if cut < 0 {
		cut = len(keys)
	}
	for i, part := range [][]uint64{keys[:cut], keys[cut:]} {
		run := []string{g.sorting.Run, g.sorting.Tail}[i]
		if len(part) == 0 {
			continue
		}
		name := engine.SortedFile{Run: run, Written: g.sorting.Written, Series: part[0], Curve: g.sorting.Curve, End: part[len(part)-1]}
		for some := range slices.Chunk(part, (len(part)-1)/int(m.settings.sizes.Files(int64(len(part))))+1) {
			name.From, name.Number = some[0], name.Number+1
			m.add(some, name)
		}
	}
}

// settle plans and rewrites until nothing is left to do, and returns how many rounds had work.
func (m *model) settle() (rounds int) {
	for ; ; rounds++ {
		c := choose([]*partition{&m.partition}, m.settings, m.now, m.limit, 0)
		if _, bytes := c.totals(); m.limit > 0 && bytes > m.limit || rounds > 500 || len(c.groups) == 0 && c.deferred > 0 {
			m.Fatalf("round %d has %d bytes, and defers %d", rounds, bytes, c.deferred)
		} else if len(c.groups) == 0 {
			return rounds
		}
		for _, g := range c.groups {
			m.rewrite(g)
		}
	}
}

// depth is the most files over one key, by their true keys.
func (m *model) depth() (most int) {
	for _, at := range m.keys {
		n := 0
		for _, keys := range m.keys {
			if keys[0] <= at[0] && at[0] <= keys[len(keys)-1] {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}

func (m *model) amplification() float64 { return float64(m.written) / float64(m.ingested) }

const anyKey = 1 << 60

func TestRandomKeysAreRewrittenAFewTimes(t *testing.T) {
	for _, c := range []struct {
		strategy        string
		batches, uneven int
		most            float64
	}{{"sort", 100, 0, 5}, {"sort", 1000, 0, 7}, {"hilbert", 1000, 0, 7}, {"sort", 1000, 200, 8}} {
		m, random := newModel(t, 2000, c.strategy), rand.New(rand.NewPCG(1, 2))
		for batch := range c.batches {
			m.ingest(random, 128-c.uneven/2+random.IntN(c.uneven+1), 0, anyKey)
			if rounds := m.settle(); rounds != 1 || m.depth() > mostRuns {
				t.Fatalf("%+v: batch %d took %d rounds, and left %d files over a key", c, batch, rounds, m.depth())
			}
		}
		if t.Logf("%+v: %.2f bytes written for each ingested", c, m.amplification()); m.amplification() > c.most {
			t.Fail()
		}
	}
}

func TestATimeOrderedKeyIsWrittenOnce(t *testing.T) {
	for _, late := range []uint64{0, 300} {
		m, random := newModel(t, 100, "sort"), rand.New(rand.NewPCG(1, 2))
		for batch := range uint64(200) {
			m.ingest(random, 100, 1000+1000*batch-late, 2000+1000*batch)
			m.now = m.now.Add(time.Hour)
			m.settle()
		}
		m.now = m.now.Add(100 * time.Hour)
		if m.settle(); m.amplification() != 1 {
			t.Errorf("with rows up to %d late, %.2f bytes were written for each", late, m.amplification())
		}
	}
}

func TestSmallSortedFilesAreJoinedOnceTheyAreOld(t *testing.T) {
	m, random := newModel(t, 2000, "sort"), rand.New(rand.NewPCG(1, 2))
	for batch := range uint64(1000) {
		m.ingest(random, 10, 1000*batch, 1000+1000*batch)
		if m.settle(); batch == 23 && m.amplification() != 1 {
			t.Errorf("in the first day, %.2f bytes were written for each", m.amplification())
		}
		m.now = m.now.Add(time.Hour)
	}
	if len(m.files) > 45 || m.amplification() > 5 || m.depth() != 1 {
		t.Errorf("%d files are left, %d deep, after %.2f bytes were written for each", len(m.files), m.depth(), m.amplification())
	}
}

func TestAQuietPartitionBecomesOneRunIfThatPays(t *testing.T) {
	for _, c := range []struct {
		batches []int
		depth   int
	}{{[]int{1000, 1000, 1000}, 1}, {[]int{5000, 1000}, 1}, {[]int{5000, 50, 50}, 2}, {[]int{5000, 50}, 2}} {
		m, random := newModel(t, 500, "sort"), rand.New(rand.NewPCG(1, 2))
		for _, rows := range c.batches {
			m.ingest(random, rows, 0, anyKey)
			m.settle()
		}
		wake := choose([]*partition{&m.partition}, m.settings, m.now, 0, 0).wake
		if want := m.now.Add(defaultSettle); wake.Equal(want) != (c.depth < len(c.batches)) || m.depth() != len(c.batches) {
			t.Errorf("%v: it is %d deep, and is to be looked at again at %s", c.batches, m.depth(), wake)
		}
		m.now = m.now.Add(defaultSettle)
		if m.settle(); m.depth() != c.depth {
			t.Errorf("%v: it is %d deep when quiet, want %d", c.batches, m.depth(), c.depth)
		}
	}
}

func TestMergesLargerThanALimitGoOnByKeyRange(t *testing.T) {
	for strategy, most := range map[string]float64{"sort": 9, "hilbert": 20} {
		for seed := range uint64(3) {
			m, random := newModel(t, 100, strategy), rand.New(rand.NewPCG(seed, 2))
			m.limit = 600 + 800*int64(seed)
			longest := 0
			for batch := range 100 {
				m.ingest(random, 50+random.IntN(200), 0, anyKey)
				if longest = max(longest, m.settle()); m.depth() > mostRuns && strategy == "sort" {
					t.Fatalf("seed %d: batch %d left %d files over a key", seed, batch, m.depth())
				}
				m.now = m.now.Add(time.Minute)
			}
			m.now = m.now.Add(defaultSettle)
			m.settle()
			t.Logf("%s, %d at a time: up to %d rounds, %.2f bytes for each, and %d deep when quiet", strategy, m.limit, longest, m.amplification(), m.depth())
			if longest < 3 || m.depth() > 3 || m.limit >= 1200 && m.amplification() > most {
				t.Fail()
			}
		}
	}
}
