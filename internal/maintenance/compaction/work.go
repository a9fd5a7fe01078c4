package compaction

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// maxRounds bounds how often one run plans. A later round takes the groups that conflicted with another writer, and the
// outputs that came out so small that the next run would merge them again. A round that takes a step of a large merge does
// not count.
const maxRounds = 4

// Work implements maintenance.Action. It also does whatever a second run would find in the same partitions.
func (p *plan) Work(ctx context.Context, job maintenance.Job) (maintenance.Result, error) {
	t := newTally(p, job)
	if len(p.groups)+len(p.due) == 0 {
		err := t.commit(ctx, p, nil, nil)
		return t.result(), err
	}
	for round, n := p, 1; ; n++ {
		committed := t.filesIn
		err := t.carryOut(ctx, round)
		if err != nil {
			return t.result(), err
		}
		stepped := p.settings.sorts() && round.deferred > 0 && t.filesIn > committed && len(t.conflicts) == 0
		if stepped {
			n--
			t.yield()
		}
		if n == maxRounds || t.yielded || round.deferred > 0 && !p.settings.sorts() || p.unplanned > 0 || t.latest == nil || job.Yield() {
			break
		}
		if round, err = t.replan(ctx, round); err != nil {
			return t.result(), err
		}
		if len(round.groups)+len(round.due) == 0 {
			if p.limit == 0 {
				t.conflicts = nil
			}
			break
		}
	}
	return t.finish()
}

// replan looks again at the partitions whose groups were committed, or conflicted with another writer.
func (t *tally) replan(ctx context.Context, last *plan) (*plan, error) {
	next := *last
	next.groups, next.due, next.found, next.settings.quiet = nil, nil, nil, 0
	// Later equality deletes are left for the next run, like later files.
	next.settings.keysUpTo = t.plan.table.Metadata.LastSequenceNumber()
	if next.spent = t.bytesIn; next.limit > 0 && next.spent >= next.limit {
		return &next, nil
	}
	// A sort looks again at all that it has had no room for.
	if next.settings.sorts() {
		for _, p := range last.waiting {
			t.touched[partitionKey{p.spec.ID, p.tuple}] = true
		}
	}
	var err error
	if next.survey, err = newSurvey(ctx, t.latest, next.settings, t.touched); err != nil {
		return nil, err
	}
	next.aside = last.aside
	// Files that were appended since the run began are left for the next run, or a run on a busy table would never end.
	for _, p := range next.partitions {
		kept := p.files[:0]
		for _, f := range p.files {
			if t.known[f.Path] && !last.aside.has(f.Path) {
				kept = append(kept, f)
			}
		}
		p.files, p.deletes.due = kept, p.deletes.due && last.aside.count() == 0
	}
	if next.take(choose(next.partitions, next.settings, next.now, next.limit, next.spent)); next.settings.sorts() {
		t.plan.deferred = next.deferred
	}
	return &next, nil
}

// finished is a group whose outputs are written.
type finished struct {
	group  group
	inputs engine.Group
	engine.Result
}

// carryOut rewrites the groups in parallel, and commits them in batches as they finish. After an error
// that is no one file's fault, it commits nothing more, unless the executor keeps going.
func (t *tally) carryOut(ctx context.Context, p *plan) error {
	err := t.findDeleted(ctx, p)
	if err != nil {
		return err
	}
	defer p.found.close()
	rewrite, can := p.rewrite(), t.job.Executor.Capabilities()
	var writer engine.Writer
	if len(p.groups) > 0 {
		if writer, err = t.job.Executor.Start(p.table, rewrite, t.job.Access); err != nil {
			return err
		}
		defer writer.Close()
	}
	t.begin(p)
	work, stop := context.WithCancel(ctx)
	defer stop()
	tasks := new(errgroup.Group)
	if !can.KeepGoing {
		tasks, work = errgroup.WithContext(work)
	}
	tasks.SetLimit(can.Parallel)
	done := make(chan finished, len(p.groups))
	var failure error
	go func() {
		defer close(done)
		t.start(work, p, rewrite, writer, tasks, done)
		failure = tasks.Wait()
	}()

	var batch []finished
	due := time.Now().Add(batchInterval)
	for f := range done {
		if !p.gained(f) {
			storage.Discard(ctx, p.table.Files, f.Paths())
			continue
		}
		batch = append(batch, f)
		p.found.forget(f.group.files)
		if work.Err() == nil && len(done) == 0 && (time.Now().After(due) || full(batch) || t.job.Yield()) {
			if err = t.commit(ctx, p, batch, nil); err != nil {
				stop()
			}
			batch, due = nil, time.Now().Add(batchInterval)
		}
	}
	if err == nil && !can.KeepGoing {
		err = failure
	}
	if err == nil {
		err = ctx.Err()
	}
	// The deletes go in the last commit, since an equality delete can be dropped only once every file is dealt with.
	var restated []table.Group
	if err == nil {
		restated, err = t.restate(ctx, p)
	}
	if err == nil && len(batch)+len(restated) > 0 {
		return cmp.Or(t.commit(ctx, p, batch, restated), failure)
	}
	for _, f := range batch {
		storage.Discard(ctx, p.table.Files, f.Paths())
	}
	return cmp.Or(err, failure)
}

// start begins each group once there is memory for it, unless the deadline is near by then.
func (t *tally) start(ctx context.Context, p *plan, rewrite engine.Plan, writer engine.Writer, tasks *errgroup.Group, done chan<- finished) {
	for i, inputs := range rewrite.Groups {
		if ctx.Err() != nil {
			return
		}
		release, err := writer.Reserve(ctx, inputs)
		if err != nil {
			return
		}
		tasks.Go(func() error {
			defer release()
			if t.yield() {
				return nil
			}
			f, err := t.write(ctx, p, writer, rewrite, i)
			if f != nil {
				done <- *f
			}
			return err
		})
	}
}

// A batch is committed when it holds batchBytes or batchGroups, or batchInterval after the last.
const (
	batchInterval = time.Minute
	batchBytes    = 8 << 30
	batchGroups   = 1000
)

func full(batch []finished) bool {
	var bytes int64
	for _, f := range batch {
		bytes += sizeOf(f.group.files)
	}
	return bytes >= batchBytes || len(batch) >= batchGroups
}

// progress counts the inputs that have been rewritten.
type progress struct {
	mu           sync.Mutex
	files, bytes run.Figure
	report       func(phase string, files, bytes run.Figure)
}

func (p *progress) add(files, bytes int64) { p.tell("rewriting", files, bytes) }

func (p *progress) tell(phase string, files, bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.files.Done += files
	p.bytes.Done += bytes
	p.report(phase, p.files, p.bytes)
}
