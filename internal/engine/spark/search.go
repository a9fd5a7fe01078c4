package spark

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/engine/spark/task"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
)

// This file has tasks read files without writing any.

// A task searches or screens at most about readBytes of data files. Every task of a partition reads all its equality
// deletes, so it gets at least keysPay times their size to search.
const (
	readBytes = 2 << 30
	keysPay   = 8
)

// FindDeleted implements native.Searcher.
func (e Executor) FindDeleted(ctx context.Context, base *table.Table, groups []engine.Group, access policy.Access, stop func() bool) (*native.Deleted, error) {
	d, err := e.dispatcher(base, engine.Plan{}, access)
	if err != nil {
		return nil, err
	}
	searches, err := d.searches(ctx, groups)
	if err != nil {
		return nil, err
	}
	found := native.Unsearched(engine.Inputs(groups))
	tasks, work := errgroup.WithContext(ctx)
	for _, some := range searches {
		leave, err := d.gate.enter(work, bundleGroups)
		if err != nil || stop() {
			break
		}
		tasks.Go(func() error {
			defer leave()
			reports, err := d.runAll(work, []task.Task{d.task(task.Search, some...)})
			if err != nil {
				return err
			}
			faults, err := d.faultsIn(work, reports[0])
			if err != nil {
				return err
			}
			return found.Import(engine.Inputs(some), reports[0].Found, faults)
		})
	}
	if err = tasks.Wait(); err == nil {
		err = ctx.Err()
	}
	if err != nil {
		found.Close()
		return nil, err
	}
	return found, nil
}

// searches returns the groups of each task. A large partition is divided, and small ones share a task.
func (d *dispatcher) searches(ctx context.Context, groups []engine.Group) (all [][]engine.Group, err error) {
	width, err := d.driver.Width(ctx)
	if err != nil {
		return nil, err
	}
	var total, filled int64
	for _, g := range groups {
		total += weightOf(g)
	}
	even := min(total/int64(max(1, width))+1, readBytes)
	for _, g := range groups {
		keys := slices.DeleteFunc(slices.Concat(g.Deletes, g.Global), func(e *manifest.Entry) bool { return e.Content != manifest.EqualityDeletes })
		ideal := max(even, keysPay*engine.Group{Inputs: keys}.Bytes())
		shares, err := d.shares(ctx, g, (weightOf(g)+ideal/2)/ideal)
		if err != nil {
			return nil, err
		}
		for _, share := range shares {
			if filled += weightOf(share); len(all) == 0 || filled > ideal {
				all, filled = append(all, nil), weightOf(share)
			}
			all[len(all)-1] = append(all[len(all)-1], share)
		}
	}
	return all, nil
}

// Screen implements native.Searcher.
func (e Executor) Screen(ctx context.Context, base *table.Table, plan engine.Plan, g engine.Group, access policy.Access) (faults []*engine.FileFault, err error) {
	d, err := e.dispatcher(base, plan, access)
	if err != nil {
		return nil, err
	}
	shares, err := d.shares(ctx, engine.Group{SpecID: g.SpecID, Partition: g.Partition, Inputs: g.Inputs}, g.Bytes()/readBytes+1)
	if err != nil {
		return nil, err
	}
	var tasks []task.Task
	for _, share := range shares {
		tasks = append(tasks, d.task(task.Screen, share))
	}
	reports, err := d.runAll(ctx, tasks)
	for i := 0; i < len(reports) && err == nil; i++ {
		var some []*engine.FileFault
		some, err = d.faultsIn(ctx, reports[i])
		faults = append(faults, some...)
	}
	return faults, err
}
