package native

import (
	"context"
	"slices"

	"icetender/internal/engine"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
)

// Executor is the engine.Executor that works in this process.
type Executor struct {
	// Resources are nil for those that the whole process shares.
	Resources *Resources
}

// Searcher is an executor that can also read files without writing any. Executor's methods say what these do.
type Searcher interface {
	Screen(ctx context.Context, base *table.Table, plan engine.Plan, g engine.Group, access policy.Access) ([]*engine.FileFault, error)
	FindDeleted(ctx context.Context, base *table.Table, groups []engine.Group, access policy.Access, stop func() bool) (*Deleted, error)
}

// Capabilities implements engine.Executor. Of the groups in flight, those that do not fit in memory wait in Reserve.
func (e Executor) Capabilities() engine.Capabilities {
	return engine.Capabilities{Parallel: 32, SortBytes: e.Resources.orDefault().sortBytes(), SharedCurves: true}
}

// Check implements engine.Executor.
func (e Executor) Check(base *table.Table, plan engine.Plan) error {
	if _, err := e.Start(base, plan, policy.Access{}); err != nil {
		return err
	}
	global := 0
	for _, g := range plan.Groups {
		// Each group's Global ends as the others do.
		unseen := g.Global[:max(0, len(g.Global)-global)]
		global += len(unseen)
		for _, entry := range slices.Concat(g.Deletes, unseen, g.Inputs) {
			if err := Readable(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// Start implements engine.Executor.
func (e Executor) Start(base *table.Table, plan engine.Plan, _ policy.Access) (engine.Writer, error) {
	if plan.Operation == engine.RewriteManifests {
		return manifestWriter{base, plan.Sizes.Target}, nil
	}
	rewriter, err := e.Rewriter(base, plan)
	return dataWriter{base, rewriter}, err
}

// Rewriter prepares to write a plan's data files.
func (e Executor) Rewriter(base *table.Table, plan engine.Plan) (*Rewriter, error) {
	described, err := Describe(base)
	if err != nil {
		return nil, err
	}
	described.Resources = e.Resources
	rewriter, err := New(described, plan)
	if err == nil {
		_, err = rewriter.layout.keyFields(plan.Order.Fields)
	}
	return rewriter, err
}

// FindDeleted is the function of that name, for planned groups.
func (e Executor) FindDeleted(ctx context.Context, base *table.Table, groups []engine.Group, _ policy.Access, stop func() bool) (*Deleted, error) {
	described, err := Describe(base)
	bound := make([]Group, len(groups))
	for i := 0; i < len(groups) && err == nil; i++ {
		bound[i], err = Bind(base, groups[i])
	}
	if err != nil {
		return nil, err
	}
	described.Resources = e.Resources
	return FindDeleted(ctx, described, bound, stop)
}

// Describe gathers what a rewrite needs to know of a table.
func Describe(t *table.Table) (Table, error) {
	m := t.Metadata
	written, err := t.Document.Schemas()
	described := Table{
		Files: t.Files, Location: m.Location(), Properties: m.Properties(),
		Schema: m.CurrentSchema(), History: m.Schemas(), Written: written, Lineage: m.Version() >= 3,
	}
	for _, f := range m.SortOrder().Fields() {
		if f.Transform.PreservesOrder() {
			described.SortedBy = append(described.SortedBy, f.SourceID())
		}
	}
	return described, err
}

// Bind looks up a planned group's partition spec in its table.
func Bind(t *table.Table, g engine.Group) (Group, error) {
	spec, err := t.Spec(g.SpecID)
	bound := Group{Spec: spec, Partition: g.Partition, Inputs: g.Inputs, Deletes: g.Deletes, Global: g.Global, Deleted: g.Deleted, Sorting: g.Sorting}
	if err == nil && g.Sorting != nil && g.Sorting.IntoSpec != nil {
		bound.Into, err = t.Spec(*g.Sorting.IntoSpec)
	}
	return bound, err
}

type dataWriter struct {
	base     *table.Table
	rewriter *Rewriter
}

func (w dataWriter) Reserve(ctx context.Context, g engine.Group) (func(), error) {
	return w.rewriter.Reserve(ctx, Group{Inputs: g.Inputs, Deletes: g.Deletes, Global: g.Global, Sorting: g.Sorting})
}

func (w dataWriter) Close() { w.rewriter.Close() }

func (w dataWriter) Write(ctx context.Context, g engine.Group, done func(files, bytes int64)) (engine.Result, error) {
	bound, err := Bind(w.base, g)
	if err != nil {
		return engine.Result{}, err
	}
	return w.rewriter.Rewrite(ctx, bound, done)
}

type manifestWriter struct {
	base   *table.Table
	target int64
}

func (manifestWriter) Close() {}

// Reserve need not wait, because MergeManifests bounds its own memory.
func (manifestWriter) Reserve(context.Context, engine.Group) (func(), error) { return func() {}, nil }

func (w manifestWriter) Write(ctx context.Context, g engine.Group, done func(files, bytes int64)) (engine.Result, error) {
	merged, err := w.base.MergeManifests(ctx, g.Manifests, w.target)
	if err == nil {
		done(int64(len(g.Manifests)), 0)
	}
	return engine.Result{Manifests: merged}, err
}
