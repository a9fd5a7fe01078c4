package native

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/manifest"
)

// join finds the rows that equality deletes on one list of columns remove. It compares hashes of 96 bits under a new
// seed each time, so its memory does not depend on how long a key is. A witness checks a sample by the keys themselves.
type join struct {
	found   *Deleted
	fields  []*field
	deletes []*manifest.Entry
	// sequences are the deletes' distinct sequence numbers, in order. A key's rank is its place among them, from 1.
	sequences []int64
	seed      uint64
	ranges    *keyRanges
	witness   *witness
	// files are the data files to scan, and jobs their partitions.
	files []*manifest.Entry
	jobs  map[*manifest.Entry]*job
	// withNaN has the files of either side in whose keys a NaN was met.
	withNaN sync.Map
}

// findKeys applies equality deletes to the inputs of the jobs.
func (d *Deleted) findKeys(ctx context.Context, deletes []*manifest.Entry, jobs []*job) error {
	byColumns := map[string][]*manifest.Entry{}
	for _, e := range deletes {
		columns := fmt.Sprint(slices.Sorted(slices.Values(e.EqualityIDs)))
		byColumns[columns] = append(byColumns[columns], e)
	}
	for _, columns := range slices.Sorted(maps.Keys(byColumns)) {
		same := byColumns[columns]
		fields, err := d.reader.keyFields(slices.Sorted(slices.Values(same[0].EqualityIDs)))
		if err != nil {
			for _, e := range same {
				_ = d.excuse(reading(e.Path, err)) // A refusal is always the file's fault.
			}
		} else if err := (&join{found: d, fields: fields, deletes: same, seed: rand.Uint64()}).run(ctx, jobs); err != nil {
			return err
		}
	}
	return nil
}

func (n *join) run(ctx context.Context, jobs []*job) error {
	keys, rows := n.prepare(jobs)
	if len(n.files) == 0 {
		return nil
	}
	n.ranges, n.witness = newKeyRanges(n.fields, n.deletes), newWitness(keys+rows)
	m := newProber(n.found.reader.table.Resources, keys, n.hit)
	defer m.close()
	if err := n.scan(ctx, n.deletes, n.ranges.add, n.keysOf(m)); err != nil {
		return err
	}
	n.ranges.merge()
	n.files = slices.DeleteFunc(n.files, func(e *manifest.Entry) bool { return !n.ranges.touchFile(e) })
	if err := n.scan(ctx, n.files, n.ranges.touch, n.rowsOf(m)); err != nil {
		return err
	}
	if err := m.finish(ctx); err != nil {
		return err
	}
	// What was read of a file that is at fault is never used.
	n.files = slices.DeleteFunc(n.files, n.found.atFault)
	if !slices.ContainsFunc(n.deletes, n.found.atFault) {
		if err := n.witness.check(n.files); err != nil {
			return err
		}
	}
	return n.refuseOverlooked()
}

// prepare finds the data files that are old enough, and counts the most records that each side can make.
func (n *join) prepare(jobs []*job) (keys, rows int64) {
	n.jobs = map[*manifest.Entry]*job{}
	for _, e := range n.deletes {
		// A delete file of an unpartitioned spec takes no value from a partition.
		if n.jobs[e] = jobs[0]; e.SpecID != jobs[0].group.Spec.ID {
			n.jobs[e] = &job{Rewriter: n.found.reader, group: Group{Spec: &manifest.Spec{}}}
		}
		keys, n.sequences = keys+e.Records, append(n.sequences, e.Sequence)
	}
	slices.Sort(n.sequences)
	n.sequences = slices.Compact(n.sequences)
	for _, j := range jobs {
		for _, e := range j.group.Inputs {
			if e.Sequence < n.sequences[len(n.sequences)-1] {
				n.files, n.jobs[e], rows = append(n.files, e), j, rows+e.Records
			}
		}
	}
	if slices.ContainsFunc(n.fields, func(f *field) bool { return len(f.path) > 1 }) {
		keys *= 2
	}
	return keys, rows
}

// rank counts the deletes' sequence numbers up to a file's. A key deletes a row if its rank is above that of the row's file.
func (n *join) rank(file *manifest.Entry) uint32 {
	rank, _ := slices.BinarySearch(n.sequences, file.Sequence+1)
	return uint32(rank)
}

var idleKeyReaders = sync.Pool{New: func() any { return new(keyReader) }}

// A segmentReader is given a segment of the i-th file, and a function that visits its keys.
type segmentReader func(i int, s segment, each func(visit func(row uint32, key, nested []byte) error) error) error

// scan reads the wanted segments of some files, in parallel.
func (n *join) scan(ctx context.Context, files []*manifest.Entry, wanted func(segment) bool, read segmentReader) error {
	table := n.found.reader.table
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(table.Resources.taskCount)
	start := func(i int, s segment) {
		s.users.Add(1)
		tasks.Go(func() error {
			defer s.release()
			t := table.Resources.newTask(ctx)
			defer t.end()
			if err := t.occupy(); err != nil {
				return err
			}
			keys := idleKeyReaders.Get().(*keyReader)
			err := read(i, s, func(visit func(uint32, []byte, []byte) error) error { return keys.each(n.jobs[s.entry], t, s, visit) })
			if keys.metNaN {
				n.withNaN.Store(s.entry, true)
			}
			if t.held == 0 {
				idleKeyReaders.Put(keys)
			}
			return n.found.excuse(err)
		})
	}
	i := 0
	for file, err := range prefetch(ctx, table.Files, files) {
		if err == nil {
			if err = n.jobs[file.entry].bindKeys(file, n.fields); err == nil {
				for _, s := range file.segments() {
					if wanted(s) {
						start(i, s)
					}
				}
			}
			file.release()
		}
		if err = n.found.excuse(err); err == nil && n.found.stop() {
			err = errStopped
		}
		if i++; err != nil {
			tasks.Go(func() error { return err })
			break
		}
	}
	return tasks.Wait()
}

// batchRecords go to the prober at once, so that the processor can fetch their slots side by side.
const batchRecords = 2048

func (n *join) record(key []byte, rank uint32) record {
	hash := xxh3.Hash128Seed(key, n.seed)
	return record{high: hash.Hi, low: uint32(hash.Lo), rank: rank}
}

func (n *join) keysOf(m *prober) segmentReader {
	return func(_ int, s segment, each func(func(uint32, []byte, []byte) error) error) error {
		batch, rank := make([]record, 0, min(s.rows(), batchRecords)+1), n.rank(s.entry)
		add := func(key []byte) {
			r := n.record(key, rank)
			if batch = append(batch, r); n.witness.samples(r) {
				n.witness.addKey(key, s.entry.Sequence)
			}
		}
		err := each(func(_ uint32, key, nested []byte) error {
			if add(key); nested != nil {
				add(nested)
			}
			if len(batch) < batchRecords {
				return nil
			}
			defer func() { batch = batch[:0] }()
			return m.addKeys(batch)
		})
		if err != nil {
			return err
		}
		return m.addKeys(batch)
	}
}

// loose, in a record's file, marks the first spelling of a key that has two.
const loose = 1 << 31

func (n *join) rowsOf(m *prober) segmentReader {
	return func(i int, s segment, each func(func(uint32, []byte, []byte) error) error) error {
		batch, rank := make([]record, 0, min(s.rows(), batchRecords)+1), n.rank(s.entry)
		add := func(key []byte, file, row uint32) {
			r := n.record(key, rank)
			r.file, r.row = file, row
			if batch = append(batch, r); file&loose == 0 && n.witness.samples(r) {
				n.witness.addRow(key, s.entry, row)
			}
		}
		err := each(func(row uint32, key, nested []byte) error {
			if nested != nil {
				add(key, uint32(i)|loose, row)
				key = nested
			}
			if add(key, uint32(i), row); len(batch) < batchRecords {
				return nil
			}
			full := batch
			batch = batch[:0]
			return m.addRows(full)
		})
		if err != nil {
			return err
		}
		return m.addRows(batch)
	}
}

// hit takes the records of rows that are deleted.
func (n *join) hit(records []record) error {
	rows := make([]uint32, 0, len(records))
	for i, r := range records {
		if rows = append(rows, r.row); i+1 < len(records) && records[i+1].file == r.file {
			continue
		}
		store, file := n.found.byKey, n.files[r.file&^loose]
		if r.file&loose != 0 {
			store = n.found.loosely
		}
		if err := store.add(file, rows); err != nil {
			return err
		}
		rows = rows[:0]
	}
	n.witness.addHits(records, n.files)
	return nil
}
