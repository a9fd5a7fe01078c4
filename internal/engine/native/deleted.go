package native

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/iceberg/manifest"
)

// Deleted is the rows that deletes remove from some data files. The caller closes it.
type Deleted struct {
	reader            *Rewriter
	byPosition, byKey *rowStore
	// loosely has the rows whose keys match only if all nulls of a nested key count as one.
	loosely *rowStore
	stop    func() bool

	mu     sync.Mutex
	faults map[string]*engine.FileFault
	// unfinished are the data files that there was no time for.
	unfinished map[*manifest.Entry]bool
}

var errStopped = errors.New("the time is up")

func (r *Rewriter) newDeleted(stop func() bool) *Deleted {
	resources := r.table.Resources
	return &Deleted{
		reader: r, byPosition: resources.newRowStore(), byKey: resources.newRowStore(), loosely: resources.newRowStore(), stop: stop,
		faults: map[string]*engine.FileFault{}, unfinished: map[*manifest.Entry]bool{},
	}
}

// Close frees the scratch space.
func (d *Deleted) Close() {
	for _, store := range []*rowStore{d.byPosition, d.byKey, d.loosely} {
		store.file.Close()
	}
}

// partitionsAtOnce hides the time that a store takes to answer for small partitions.
const partitionsAtOnce = 16

// FindDeleted reads each delete file once, and the key columns of the data files that their keys may be in. There is one
// group for each partition. It goes on past a file that is at fault, and starts no more work once stop is true.
func FindDeleted(ctx context.Context, table Table, groups []Group, stop func() bool) (_ *Deleted, err error) {
	r, err := newReader(table, positionFields)
	if err != nil {
		return nil, err
	}
	d, jobs, resources := r.newDeleted(stop), make([]*job, len(groups)), r.table.Resources
	var all Group
	for i, g := range groups {
		if jobs[i], err = r.newJob(g); err != nil {
			return nil, err
		}
		if all.Inputs = append(all.Inputs, g.Inputs...); len(g.Global) > len(all.Global) {
			all.Global = g.Global
		}
	}
	within := func(ctx context.Context, g Group, work func() error) error {
		release, err := resources.reserve(ctx, 1<<20+resources.deletesFootprint(g)+min(g.bytes(), 2*windowBytes))
		if err != nil {
			return err
		}
		defer release()
		if err = errStopped; !stop() {
			err = work()
		}
		return d.leave(g.Inputs, err)
	}
	tasks, work := errgroup.WithContext(ctx)
	tasks.SetLimit(partitionsAtOnce)
	if len(all.Global) > 0 {
		tasks.Go(func() error { return within(work, all, func() error { return d.findKeys(work, all.Global, jobs) }) })
	}
	for _, j := range jobs {
		own := Group{Inputs: j.group.Inputs, Deletes: j.group.Deletes}
		tasks.Go(func() error { return within(work, own, func() error { return d.findOwn(work, j) }) })
	}
	if err := tasks.Wait(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// findOwn applies the deletes of a group's own partition.
func (d *Deleted) findOwn(ctx context.Context, j *job) error {
	if err := d.findPositions(ctx, j.group.Inputs, j.group.Deletes); err != nil {
		return err
	}
	return d.findKeys(ctx, slices.DeleteFunc(slices.Clone(j.group.Deletes), func(e *manifest.Entry) bool { return e.Content != manifest.EqualityDeletes }), []*job{j})
}

func (d *Deleted) leave(files []*manifest.Entry, err error) error {
	if !errors.Is(err, errStopped) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, file := range files {
		d.unfinished[file] = true
	}
	return nil
}

// excuse notes an error that one file is the cause of, and returns any other.
func (d *Deleted) excuse(err error) error {
	fault, is := errors.AsType[*engine.FileFault](err)
	if !is {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults[fault.Path] = cmp.Or(d.faults[fault.Path], fault)
	return nil
}

func (d *Deleted) atFault(file *manifest.Entry) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.faults[file.Path] != nil
}

// Finished reports whether there was time for a data file.
func (d *Deleted) Finished(data *manifest.Entry) bool { return !d.unfinished[data] }

// Of returns a data file's deleted rows. It fails with an engine.FileFault if that file, or one of the delete files that
// may apply to it, is at fault.
func (d *Deleted) Of(data *manifest.Entry, deletes func(*manifest.Entry) []*manifest.Entry) (rows Rows, err error) {
	if len(d.faults) > 0 {
		for _, e := range append([]*manifest.Entry{data}, deletes(data)...) {
			if fault := d.faults[e.Path]; fault != nil {
				return rows, fault
			}
		}
	}
	if rows.ByPosition, err = d.byPosition.get(data); err != nil {
		return rows, err
	}
	if rows.All, err = d.byKey.get(data); err != nil {
		return rows, err
	}
	rows.All.Or(rows.ByPosition)
	disputed, err := d.loosely.get(data)
	if err == nil && !roaring.AndNot(disputed, rows.All).IsEmpty() {
		err = reading(data.Path, disagreement("an equality delete has a null in a nested key, and a row of this file has a null at another level of that key, "+
			"such as s = NULL against s = {k: NULL}. Iceberg's Java library keeps such a row, and engines that compare only the key's value delete it"))
	}
	return rows, err
}

// Rows are the deleted rows of one data file: those that position deletes name, and those together with the rows that
// equality deletes match.
type Rows struct{ ByPosition, All *roaring.Bitmap }

// Pack returns the rows as plain data.
func (r Rows) Pack() engine.DeletedRows {
	return engine.DeletedRows{ByPosition: pack(r.ByPosition), All: pack(r.All)}
}

func unpackRows(packed engine.DeletedRows) (r Rows, err error) {
	if r.ByPosition, err = unpack(packed.ByPosition); err == nil {
		r.All, err = unpack(packed.All)
	}
	return r, err
}

// loadDeletes gives the job each input's deleted rows, and their digest. The caller has reserved the memory.
func (j *job) loadDeletes(ctx context.Context) (err error) {
	g := j.group
	rows := make([]Rows, len(g.Inputs))
	if g.Deleted != nil {
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i], err = unpackRows(g.Deleted[i])
		}
	} else if len(g.Deletes)+len(g.Global) > 0 {
		err = j.findDeleted(ctx, rows)
	}
	if err != nil {
		return err
	}
	j.deleted, j.result.Deleted = map[*manifest.Entry]*roaring.Bitmap{}, make([]engine.DeletedRows, len(rows))
	for i, input := range g.Inputs {
		if rows[i].All == nil || rows[i].All.IsEmpty() {
			continue
		}
		j.deleted[input], j.result.Deleted[i] = rows[i].All, rows[i].Pack()
		file := pathDigest(input.Path)
		for position := range roaring.Values(rows[i].All) {
			j.due.add(file, int64(position))
		}
	}
	j.result.RowsDeleted = j.due.rows
	return nil
}

func (j *job) findDeleted(ctx context.Context, rows []Rows) error {
	d := j.newDeleted(func() bool { return false })
	defer d.Close()
	if err := d.findOwn(ctx, j); err != nil {
		return err
	}
	err := d.findKeys(ctx, j.group.Global, []*job{j})
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i], err = d.Of(j.group.Inputs[i], func(*manifest.Entry) []*manifest.Entry { return slices.Concat(j.group.Deletes, j.group.Global) })
	}
	return err
}

// mark gives a segment the mask of its deleted rows.
func (j *job) mark(s *segment) {
	rows := j.deleted[s.entry]
	if rows == nil {
		return
	}
	start, it := s.first+s.lo, rows.Iterator()
	for it.AdvanceIfNeeded(uint32(start)); it.HasNext() && int64(it.PeekNext()) < start+s.rows(); {
		s.drop(int64(it.Next()) - start)
	}
}

// rowDigest is a checksum of a set of rows, with which the masks are checked against the rows that they were made from.
type rowDigest struct {
	rows int64
	sum  uint64
}

var digestSeed = maphash.MakeSeed()

// pathDigest is what add needs to know of a row's file.
func pathDigest(path string) uint64 { return maphash.String(digestSeed, path) }

func (d *rowDigest) add(file uint64, position int64) {
	mixed := (file + uint64(position)) * 0x9E3779B97F4A7C15
	d.rows, d.sum = d.rows+1, d.sum+(mixed^mixed>>29)*0xBF58476D1CE4E5B9
}

func (d rowDigest) plus(other rowDigest) rowDigest {
	return rowDigest{d.rows + other.rows, d.sum + other.sum}
}
