package spark

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// Executor is the engine.Executor that has Iceberg's Spark procedures write the files.
type Executor struct{ driver draft.Driver }

// NewExecutor sends its procedures to a driver.
func NewExecutor(driver draft.Driver) Executor { return Executor{driver} }

// Capabilities implements engine.Executor. A Spark job is costly to repeat, so one group's failure does not stop the rest.
func (Executor) Capabilities() engine.Capabilities {
	return engine.Capabilities{Parallel: 32, KeepGoing: true, SortBytes: run.MaxSortBytes}
}

// Check implements engine.Executor.
func (Executor) Check(base *table.Table, plan engine.Plan) error {
	if plan.Operation == engine.RewriteManifests && base.Metadata.Version() >= 3 {
		return outcome.Unsupported(outcome.CodeUnsupportedFormat, "Spark cannot rewrite the manifests of a table in format version 3 or later, because Iceberg 1.10 drops the files' first row ids")
	}
	if why := cannotArrange(base.Metadata.CurrentSchema(), plan); why != "" {
		return outcome.Unsupported(outcome.CodeBadSortOrder, "Spark cannot %s", why)
	}
	// The native reader checks what Spark writes, so a table that it refuses outright is refused here too.
	if err := (native.Executor{}).Check(base, plan); !outcome.IsUnsupported(err) {
		return err
	}
	return nil
}

// Start implements engine.Executor.
func (e Executor) Start(base *table.Table, plan engine.Plan, access policy.Access) (engine.Writer, error) {
	return &writer{driver: e.driver, access: access, base: base, plan: plan, disk: semaphore.NewWeighted(run.MaxSortBytes)}, nil
}

// NoDriver stands in for the driver outside a Spark job. There an Executor is only asked what it can do, and a run
// that needs it is handed over to a job.
type NoDriver struct{}

var errNoDriver = errors.New("this process is not part of a Spark job")

// Rewrite implements draft.Driver.
func (NoDriver) Rewrite(context.Context, policy.Access, draft.Procedure) (string, error) {
	return "", errNoDriver
}

// Count implements draft.Driver.
func (NoDriver) Count(context.Context, policy.Access, name.Table, string) (int64, error) {
	return 0, errNoDriver
}
