package compaction

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
)

// found is the deleted rows of the partitions that are due. A nil one has none.
type found struct {
	deleted *native.Deleted
	deletes *table.Deletes
	// counts has how many rows are deleted from each file whose deletes could be read.
	counts map[*table.Entry]int64
	// rewritten are the files that need no deletes any more.
	rewritten map[*table.Entry]bool
}

func (f *found) close() {
	if f != nil {
		f.deleted.Close()
	}
}

// searcher is the job's executor, or else this process.
func (t *tally) searcher() native.Searcher {
	if searcher, is := t.job.Executor.(native.Searcher); is {
		return searcher
	}
	return native.Executor{}
}

// findDeleted finds the deleted rows of the partitions that are due, and picks the files to rewrite again, by their
// true counts.
func (t *tally) findDeleted(ctx context.Context, p *plan) error {
	if len(p.due) == 0 {
		return nil
	}
	t.progress.tell("finding deleted rows", 0, 0)
	groups := make([]engine.Group, len(p.due))
	for i, due := range p.due {
		groups[i] = p.inputs(group{partition: due, files: due.deletes.files})
	}
	deleted, err := t.searcher().FindDeleted(ctx, p.table, groups, t.job.Access, t.yield)
	if err != nil {
		return err
	}
	f := &found{deleted: deleted, deletes: p.deletes, counts: map[*table.Entry]int64{}, rewritten: map[*table.Entry]bool{}}
	for _, g := range groups {
		for _, e := range g.Inputs {
			if err := t.countDeleted(p, f, e); err != nil {
				f.close()
				return err
			}
		}
	}
	p.found = f
	return p.chooseAgain(t.job.Executor)
}

func (t *tally) countDeleted(p *plan, f *found, e *table.Entry) error {
	if !f.deleted.Finished(e) {
		t.unsearched++
		return nil
	}
	rows, err := f.deleted.Of(e, p.deletes.For)
	fault, faulty := errors.AsType[*engine.FileFault](err)
	switch {
	case err == nil:
		f.counts[e] = int64(rows.All.GetCardinality())
	case !faulty:
		return err
	case !outcome.IsUnsupported(err) || !p.rewrites(e):
		p.aside.add(e.Path, fault)
	}
	return nil
}

func (p *plan) rewrites(e *table.Entry) bool {
	return slices.ContainsFunc(p.groups, func(g group) bool {
		return slices.ContainsFunc(g.files, func(f file) bool { return f.Entry == e })
	})
}

// chooseAgain keeps the old groups if the executor, which was chosen for those, cannot write the new ones. The next run
// then finds the true counts in the manifests.
func (p *plan) chooseAgain(executor engine.Executor) error {
	for _, partition := range p.due {
		partition.files = slices.DeleteFunc(partition.files, func(f file) bool { return p.aside.has(f.Path) })
		for i := range partition.files {
			if n, counted := p.found.counts[partition.files[i].Entry]; counted {
				partition.files[i].deletedRows = float64(n)
			}
		}
	}
	groups, deferred := p.groups, p.deferred
	c := choose(p.partitions, p.settings, p.now, p.limit, p.spent)
	p.groups, p.deferred = c.groups, c.deferred
	if len(p.groups) == 0 {
		return nil
	}
	err := p.check(executor)
	if outcome.IsUnsupported(err) {
		p.groups, p.deferred, err = groups, deferred, nil
	}
	return err
}

// packed is an engine.Group's Deleted. It is nil unless the deleted rows of all the files are known.
func (f *found) packed(files []file) (all []engine.DeletedRows, err error) {
	if f == nil {
		return nil, nil
	}
	all = make([]engine.DeletedRows, len(files))
	for i, file := range files {
		if _, counted := f.counts[file.Entry]; counted {
			rows, err := f.deleted.Of(file.Entry, f.deletes.For)
			if err != nil {
				return nil, err
			}
			all[i] = rows.Pack()
		} else if len(f.deletes.For(file.Entry)) > 0 {
			return nil, nil
		}
	}
	return all, nil
}

func (f *found) forget(files []file) {
	for i := 0; f != nil && i < len(files); i++ {
		f.rewritten[files[i].Entry] = true
	}
}

// The deletes of up to restatedFiles data files, with restatedRows deleted rows, are written and committed together.
const (
	restatedFiles = 256
	restatedRows  = 4 << 20
)

// restate writes the deletes of the files that were searched and not rewritten. After an error it has removed them.
func (t *tally) restate(ctx context.Context, p *plan) (groups []table.Group, err error) {
	if p.found == nil {
		return nil, nil
	}
	var mu sync.Mutex
	tasks, work := errgroup.WithContext(ctx)
	tasks.SetLimit(8)
	for _, partition := range p.due {
		for files := range p.found.staying(partition) {
			tasks.Go(func() error {
				g, err := p.restateFiles(work, partition, files)
				mu.Lock()
				defer mu.Unlock()
				groups = append(groups, g)
				return err
			})
		}
	}
	if err := tasks.Wait(); err != nil {
		for _, g := range groups {
			storage.Discard(ctx, p.table.Files, engine.Result{Files: g.Outputs}.Paths())
		}
		return nil, err
	}
	return groups, nil
}

// staying yields a partition's files that are to be restated, some at a time.
func (f *found) staying(p *partition) iter.Seq[[]*table.Entry] {
	return func(yield func([]*table.Entry) bool) {
		var some []*table.Entry
		var rows int64
		for _, file := range p.deletes.files {
			n, counted := f.counts[file.Entry]
			if !counted || f.rewritten[file.Entry] {
				continue
			}
			if some, rows = append(some, file.Entry), rows+n; len(some) == restatedFiles || rows >= restatedRows {
				if !yield(some) {
					return
				}
				some, rows = nil, 0
			}
		}
		if len(some) > 0 {
			yield(some)
		}
	}
}

func (p *plan) restateFiles(ctx context.Context, partition *partition, files []*table.Entry) (g table.Group, err error) {
	g = table.Group{Restates: true, Inputs: files}
	var deletions []native.Deletion
	for _, e := range files {
		rows, err := p.found.deleted.Of(e, p.deletes.For)
		if err != nil {
			return g, err
		}
		switch had := p.deletes.Positions(e); {
		case rows.All.IsEmpty():
		case len(had) == 1 && !p.deletes.Shared(had[0]) && rows.All.Equals(rows.ByPosition) && had[0].Records == int64(rows.All.GetCardinality()):
			g.Keeps = append(g.Keeps, had[0])
		default:
			deletions = append(deletions, native.Deletion{Data: e.File, Rows: rows.All})
		}
	}
	g.Outputs, err = p.writer.Write(ctx, partition.spec, deletions)
	return g, err
}
