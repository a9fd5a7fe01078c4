package spark

import (
	"slices"

	"icetender/internal/config/secret"
	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// Executor is the engine.Executor that has Spark run the native engine on a plan's groups, as tasks. It leaves to
// Procedures the manifests, and the groups that the native engine cannot read.
type Executor struct {
	driver  Driver
	secrets *secret.Resolver
}

// NewExecutor sends its work to a driver.
func NewExecutor(driver Driver) Executor { return Executor{driver, secret.NewResolver()} }

// Capabilities implements engine.Executor. It is Reserve that holds groups back, by the size of the cluster. A Spark job
// is costly to repeat, so one group's failure does not stop the rest.
func (Executor) Capabilities() engine.Capabilities {
	return engine.Capabilities{Parallel: mostTasks * bundleGroups, KeepGoing: true, SortBytes: run.MaxSortBytes, SharedCurves: true}
}

// Check implements engine.Executor.
func (Executor) Check(base *table.Table, plan engine.Plan) error {
	if plan.Operation != engine.RewriteManifests {
		if err := (native.Executor{}).Check(base, plan); !outcome.IsUnsupported(err) {
			return err
		}
		if _, err := (native.Executor{}).Rewriter(base, plan); err == nil {
			plan.Groups = slices.DeleteFunc(slices.Clone(plan.Groups), readable)
		}
	}
	return Procedures{}.Check(base, plan)
}

// readable reports whether the native engine can read all of a group's files, as far as metadata tells.
func readable(g engine.Group) bool {
	foreign := func(e *manifest.Entry) bool { return native.Readable(e) != nil }
	return !slices.ContainsFunc(g.Inputs, foreign) && !slices.ContainsFunc(g.Deletes, foreign) && !slices.ContainsFunc(g.Global, foreign)
}

// Start implements engine.Executor.
func (e Executor) Start(base *table.Table, plan engine.Plan, access policy.Access) (engine.Writer, error) {
	procedures := newProcedureWriter(e.driver, base, plan, access)
	if plan.Operation == engine.RewriteManifests {
		return procedures, nil
	}
	rewriter, err := native.Executor{}.Rewriter(base, plan)
	if outcome.IsUnsupported(err) {
		return procedures, nil
	} else if err != nil {
		return nil, err
	}
	tasks, err := e.dispatcher(base, plan, access)
	return &taskWriter{dispatcher: tasks, rewriter: rewriter, procedures: procedures}, err
}
