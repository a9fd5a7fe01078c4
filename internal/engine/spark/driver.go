package spark

import (
	"context"
	"errors"

	"icetender/internal/engine/spark/draft"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// Driver is a Spark session, which runs Iceberg's procedures and the native engine's tasks.
type Driver interface {
	draft.Driver
	// Width is how many tasks the cluster can run at once.
	Width(ctx context.Context) (int, error)
	// Run returns what each task of a stage has reported, in order. If there are ranges, their reports come first, and
	// those of the stage follow in any order.
	Run(ctx context.Context, stage Stage) (reports [][]byte, err error)
}

// Stage is tasks for Spark to run. The driver looks inside none of them.
type Stage struct {
	// Title is for Spark's UI.
	Title string `json:"title"`
	// Access is a task.Access, and holds secrets. Each of Tasks is a task.Task.
	Access []byte   `json:"access"`
	Tasks  [][]byte `json:"tasks"`
	// Collect, if there are Ranges, is the task that is run for each of them, with what the Tasks have sent to it.
	Collect []byte `json:"collect,omitempty"`
	Ranges  int    `json:"ranges,omitempty"`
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

// Width implements Driver.
func (NoDriver) Width(context.Context) (int, error) { return 0, errNoDriver }

// Run implements Driver.
func (NoDriver) Run(context.Context, Stage) ([][]byte, error) { return nil, errNoDriver }
