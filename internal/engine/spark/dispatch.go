package spark

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"icetender/internal/engine"
	"icetender/internal/engine/spark/task"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/model/version"
	"icetender/internal/outcome"
)

// accessLasts is how long tasks are given the same credentials, so that those that a catalog vends are nearly new.
const accessLasts = 5 * time.Minute

// dispatcher sends the tasks of one plan to Spark, and reads their reports. It is safe for concurrent use.
type dispatcher struct {
	Executor
	base     *table.Table
	metadata []byte
	plan     engine.Plan
	catalog  policy.Access
	gate     *gate

	mu       sync.Mutex
	access   []byte
	resolved time.Time
}

func (e Executor) dispatcher(base *table.Table, plan engine.Plan, access policy.Access) (*dispatcher, error) {
	metadata, err := base.Document.WithoutHistory()
	plan.Groups = nil
	return &dispatcher{Executor: e, base: base, metadata: metadata, plan: plan, catalog: access, gate: newGate(e.driver)}, err
}

func (d *dispatcher) task(kind task.Kind, groups ...engine.Group) task.Task {
	t := task.Task{Build: version.String(), Kind: kind, Table: d.metadata, Plan: d.plan}
	for _, g := range groups {
		if g.Deleted != nil {
			g.Deletes, g.Global = nil, nil
		}
		t.Plan.Groups = append(t.Plan.Groups, g)
	}
	return t
}

func (d *dispatcher) currentAccess(ctx context.Context) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.access == nil || time.Since(d.resolved) > accessLasts {
		access, err := task.NewAccess(ctx, d.base, d.catalog, d.secrets)
		if err != nil {
			return nil, err
		}
		if d.access, err = json.Marshal(access); err != nil {
			return nil, err
		}
		d.resolved = time.Now()
	}
	return d.access, nil
}

// run returns the reports of some tasks, one after another. If collect is not nil, it is run for each range that the
// tasks scatter rows to, and the reports are in the order that Driver.Run describes.
func (d *dispatcher) run(ctx context.Context, tasks []task.Task, collect *task.Task) (all []task.Report, err error) {
	stage, files, expected := Stage{Tasks: make([][]byte, len(tasks))}, 0, len(tasks)
	if stage.Access, err = d.currentAccess(ctx); err != nil {
		return nil, err
	}
	for i, t := range tasks {
		if stage.Tasks[i], err = json.Marshal(t); err != nil {
			return nil, err
		}
		for _, g := range t.Plan.Groups {
			files += len(g.Inputs)
		}
		if t.Kind == task.Rewrite {
			expected += len(t.Plan.Groups) - 1
		}
	}
	if collect != nil {
		if stage.Collect, err = json.Marshal(collect); err != nil {
			return nil, err
		}
		stage.Ranges = len(collect.Division.Bounds) + 1
	}
	stage.Title = fmt.Sprintf("%s %s of %s", tasks[0].Kind, units.Count(files, "file"), d.base.Name)
	bodies, err := d.driver.Run(ctx, stage)
	if err != nil {
		return nil, err
	}
	for _, body := range bodies {
		var reports []task.Report
		if err := json.Unmarshal(body, &reports); err != nil {
			return nil, fmt.Errorf("reading the report of a Spark task: %w", err)
		}
		all = append(all, reports...)
	}
	if expected += stage.Ranges; len(all) != expected {
		return nil, outcome.Fail(outcome.CodeRewriteCheckFailed, "Spark returned %s where %d were due, so its tasks' work was not committed", units.Count(len(all), "report"), expected)
	}
	return all, nil
}

// runAll is run for tasks that write nothing, and that must all succeed.
func (d *dispatcher) runAll(ctx context.Context, tasks []task.Task) ([]task.Report, error) {
	reports, err := d.run(ctx, tasks, nil)
	if err != nil {
		return nil, err
	}
	return reports, d.firstFailure(ctx, reports)
}

func (d *dispatcher) firstFailure(ctx context.Context, reports []task.Report) error {
	if i := slices.IndexFunc(reports, func(r task.Report) bool { return r.Failure != nil }); i >= 0 {
		return d.errorOf(ctx, reports[i].Failure)
	}
	return nil
}

// sameFiles ends the messages for executors that see other files than the driver does.
const sameFiles = "Spark's executors must reach the same files as its driver, so a table on a disk must be mounted at the same path on every machine"

// errorOf does not take a task's word that a file is missing, since the user would then be told to repair a sound table.
func (d *dispatcher) errorOf(ctx context.Context, f *task.Failure) error {
	err := f.Err(d.secrets.Redact)
	switch outcome.CodeOf(err) {
	case outcome.CodeMissingFile:
		if _, missing := d.base.Files.Stat(ctx, f.Path); missing == nil {
			return fmt.Errorf("a Spark task cannot find %s, which exists. %s", f.Path, sameFiles)
		}
	case outcome.CodeNoScratchSpace:
		return outcome.Fail(outcome.CodeNoScratchSpace, "a Spark task ran out of scratch space. The table has lost nothing. Give the executors more disk, or lower the target file size")
	}
	return err
}

// faultsIn returns the faults that a search or a screening has met.
func (d *dispatcher) faultsIn(ctx context.Context, r task.Report) (faults []*engine.FileFault, err error) {
	for _, failure := range r.Faults {
		err := d.errorOf(ctx, failure)
		fault, is := errors.AsType[*engine.FileFault](err)
		if !is {
			return nil, err
		}
		faults = append(faults, fault)
	}
	return faults, nil
}

// shares divides a group's inputs into about so many groups of neighbours. A share goes without the position deletes that
// are known to be for the others alone.
func (d *dispatcher) shares(ctx context.Context, g engine.Group, count int64) (all []engine.Group, err error) {
	if count <= 1 {
		return []engine.Group{g}, nil
	}
	deletes, err := d.base.Deletes(ctx)
	if err != nil {
		return nil, err
	}
	applying := func(inputs []*manifest.Entry) map[table.Identity]bool {
		found := map[table.Identity]bool{}
		for _, input := range inputs {
			for _, e := range deletes.Positions(input) {
				found[table.IdentityOf(e)] = true
			}
		}
		return found
	}
	toAny, each := applying(g.Inputs), g.Bytes()/count
	var size int64
	for from, i := 0, 0; i < len(g.Inputs); i++ {
		if size += g.Inputs[i].Size; size < each*int64(len(all)+1) && i < len(g.Inputs)-1 {
			continue
		}
		share := g
		if share.Inputs = g.Inputs[from : i+1]; g.Deleted != nil {
			share.Deleted = g.Deleted[from : i+1]
		}
		toShare := applying(share.Inputs)
		share.Deletes = slices.DeleteFunc(slices.Clone(g.Deletes), func(e *manifest.Entry) bool {
			return toAny[table.IdentityOf(e)] && !toShare[table.IdentityOf(e)]
		})
		all, from = append(all, share), i+1
	}
	return all, nil
}
