package native

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
)

// Screen rewrites each of a group's inputs alone, without its deletes and without storing the result, and returns the
// faults of those that fail. The caller has reserved the group's memory.
func (e Executor) Screen(ctx context.Context, base *table.Table, plan engine.Plan, g engine.Group, _ policy.Access) (faults []*engine.FileFault, err error) {
	described, err := Describe(base)
	if err != nil {
		return nil, err
	}
	described.Files, described.Resources = unwritten{described.Files}, e.Resources
	r, err := New(described, engine.Plan{Sizes: plan.Sizes, Reencode: true})
	if err != nil {
		return nil, err
	}
	group, err := Bind(base, g)
	if err != nil {
		return nil, err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	if tasks.SetLimit(columnsAtOnce); slices.ContainsFunc(g.Inputs, func(e *manifest.Entry) bool { return e.Size > wholeFileBytes }) {
		tasks.SetLimit(1)
	}
	var mu sync.Mutex
	for _, input := range g.Inputs {
		tasks.Go(func() error {
			alone := Group{Spec: group.Spec, Partition: group.Partition, Inputs: []*manifest.Entry{input}}
			_, err := r.Rewrite(ctx, alone, func(_, _ int64) {})
			fault, is := errors.AsType[*engine.FileFault](err)
			if !is {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			faults = append(faults, fault)
			return nil
		})
	}
	return faults, tasks.Wait()
}

// unwritten reads a table's files, and throws away what is written.
type unwritten struct{ storage.FS }

func (unwritten) Create(context.Context, string) (storage.Writer, error) { return discarded{}, nil }

func (unwritten) Delete(context.Context, []string) error { return nil }

type discarded struct{}

func (discarded) Write(p []byte) (int, error) { return len(p), nil }
func (discarded) Close() error                { return nil }
func (discarded) Abort()                      {}
