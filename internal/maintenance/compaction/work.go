package compaction

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine/native"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

const (
	// maxPasses bounds the rounds of planning in one run. A later round takes the groups that lost a race,
	// and outputs that came out so much smaller than their inputs that the next run would merge them.
	maxPasses = 4
	// nativeGroups may be in flight. Those that memory has no room for wait.
	nativeGroups = 32
)

// engine writes one group's outputs, and removes them itself if it fails.
type engine struct {
	rewrite func(ctx context.Context, g native.Group, done func(files, bytes int64)) (native.Result, error)
	// parallel is how many groups it takes at once.
	parallel int
	// reserve, unless nil, waits until there is memory for a group.
	reserve func(ctx context.Context, g native.Group) (release func(), err error)
	// keepGoing lets the other groups run and commit after one has failed.
	keepGoing bool
}

// Work implements maintenance.Plan.
func (p *plan) Work(ctx context.Context, job maintenance.Job) (maintenance.Result, error) {
	if job.Spark != nil {
		return p.workOnSpark(ctx, job)
	}
	return p.binPack(ctx, job, func(pass *plan) (engine, error) {
		r, err := pass.newRewriter()
		if err != nil {
			return engine{}, err
		}
		return engine{rewrite: r.Rewrite, parallel: nativeGroups, reserve: native.Reserve}, nil
	})
}

// binPack carries out the plan, and then whatever a second run would find in the same partitions.
func (p *plan) binPack(ctx context.Context, job maintenance.Job, engineFor func(*plan) (engine, error)) (maintenance.Result, error) {
	t := newTally(p, job)
	if len(p.groups) == 0 {
		err := t.commit(ctx, p, nil)
		return t.result(), err
	}
	for pass, n := p, 1; ; n++ {
		e, err := engineFor(pass)
		if err == nil {
			err = t.carryOut(ctx, pass, e)
		}
		if err != nil {
			return t.result(), err
		}
		if n == maxPasses || t.yielded || p.deferred > 0 || p.unplanned > 0 || t.latest == nil || job.Yield() {
			break
		}
		if pass, err = t.replan(ctx, pass); err != nil {
			return t.result(), err
		}
		if len(pass.groups) == 0 {
			if p.limit == 0 {
				t.conflicts = nil
			}
			break
		}
	}
	return t.finish()
}

// replan looks again at the partitions whose groups were committed or lost a race.
func (t *tally) replan(ctx context.Context, last *plan) (*plan, error) {
	next := *last
	next.groups, next.settings.quiet = nil, 0
	room := int64(0)
	if last.limit > 0 {
		if room = last.limit - t.bytesIn; room <= 0 {
			return &next, nil
		}
	}
	var err error
	if next.survey, err = newSurvey(ctx, t.latest, next.settings, t.touched); err != nil {
		return nil, err
	}
	// What was appended since the run began is for the next one, or a busy table would never be finished.
	for _, p := range next.partitions {
		kept := p.files[:0]
		for _, f := range p.files {
			if t.known[f.Path] {
				kept = append(kept, f)
			}
		}
		p.files = kept
	}
	next.groups = choose(next.partitions, next.settings, time.Time{}, room).groups
	return &next, nil
}

// finished is a group whose outputs are written.
type finished struct {
	group  group
	inputs native.Group
	native.Result
}

// carryOut rewrites the groups in parallel, and commits them in batches as they finish. After an error
// it commits nothing more, unless the engine keeps going.
func (t *tally) carryOut(ctx context.Context, p *plan, e engine) error {
	t.begin(p)
	work, stop := context.WithCancel(ctx)
	defer stop()
	tasks := new(errgroup.Group)
	if !e.keepGoing {
		tasks, work = errgroup.WithContext(work)
	}
	tasks.SetLimit(e.parallel)
	done := make(chan finished, len(p.groups))
	var failure error
	go func() {
		defer close(done)
		t.start(work, p, e, tasks, done)
		failure = tasks.Wait()
	}()

	var batch []finished
	var err error
	due := time.Now().Add(batchInterval)
	for f := range done {
		batch = append(batch, f)
		if work.Err() == nil && len(done) == 0 && (time.Now().After(due) || full(batch) || t.job.Yield()) {
			if err = t.commit(ctx, p, batch); err != nil {
				stop()
			}
			batch, due = nil, time.Now().Add(batchInterval)
		}
	}
	if err == nil && !e.keepGoing {
		err = failure
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil && len(batch) > 0 {
		return cmp.Or(t.commit(ctx, p, batch), failure)
	}
	for _, f := range batch {
		native.Remove(ctx, p.table.Files, f.paths())
	}
	return cmp.Or(err, failure)
}

// start begins each group once there is memory for it, unless the deadline is near by then.
func (t *tally) start(ctx context.Context, p *plan, e engine, tasks *errgroup.Group, done chan<- finished) {
	for _, g := range p.groups {
		inputs := p.inputs(g)
		release, err := func() {}, ctx.Err()
		if err == nil && e.reserve != nil {
			release, err = e.reserve(ctx, inputs)
		}
		if err != nil {
			return
		}
		tasks.Go(func() error {
			defer release()
			if t.yield() {
				return nil
			}
			result, err := e.rewrite(ctx, inputs, t.progress.add)
			if err == nil {
				done <- finished{g, inputs, result}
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

func (f finished) paths() (paths []string) {
	for _, file := range f.Files {
		paths = append(paths, file.Path)
	}
	return paths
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
