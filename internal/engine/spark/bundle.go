package spark

import (
	"context"
	"sync"
	"time"

	"icetender/internal/engine"
	"icetender/internal/engine/spark/task"
)

// A task takes some tenths of a second to start, so up to bundleGroups small groups share one. A group is small if it
// weighs less than smallBytes, with fileBytes for each file. A bundle that is not full leaves after bundleWait.
const (
	bundleGroups = 16
	smallBytes   = 8 << 20
	fileBytes    = 64 << 10
	bundleWait   = 20 * time.Millisecond
)

func weightOf(g engine.Group) int64 { return g.Bytes() + fileBytes*int64(len(g.Inputs)+len(g.Deletes)) }

// placesFor is how much of the gate a group takes.
func placesFor(g engine.Group) int64 {
	if weightOf(g) < smallBytes {
		return 1
	}
	return bundleGroups
}

// bundle is the groups of one task. Its reports and its error are set when done is closed.
type bundle struct {
	groups     []engine.Group
	full, done chan struct{}
	reports    []task.Report
	err        error
}

// bundler gathers the groups that are being written at the same time into tasks.
type bundler struct {
	mu   sync.Mutex
	open *bundle
}

// rewrite has a group rewritten in a task. The first group of a bundle sends it, so all must have the same context.
func (b *bundler) rewrite(ctx context.Context, d *dispatcher, g engine.Group) (task.Report, error) {
	own, at := &bundle{groups: []engine.Group{g}, done: make(chan struct{})}, 0
	if placesFor(g) < bundleGroups {
		own, at = b.join(g)
	}
	if at == 0 {
		own.reports, own.err = d.run(ctx, []task.Task{d.task(task.Rewrite, own.groups...)}, nil)
		close(own.done)
	}
	if <-own.done; own.err != nil {
		return task.Report{}, own.err
	}
	return own.reports[at], nil
}

// join returns a group's bundle and its place there. For the first, it returns when no more can join.
func (b *bundler) join(g engine.Group) (*bundle, int) {
	b.mu.Lock()
	if b.open == nil {
		b.open = &bundle{full: make(chan struct{}), done: make(chan struct{})}
	}
	own, at := b.open, len(b.open.groups)
	if own.groups = append(own.groups, g); len(own.groups) == bundleGroups {
		b.open = nil
		close(own.full)
	}
	b.mu.Unlock()
	if at > 0 {
		return own, at
	}
	select {
	case <-own.full:
	case <-time.After(bundleWait):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == own {
		b.open = nil
	}
	return own, 0
}
