// Package control turns triggers into tasks, and tasks into runs: tick, expand, commit, dispatch,
// work, settle and reconcile. Each is one pass that can be repeated; entrances supply the loops.
package control

import (
	"context"
	"iter"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// Lister finds a catalog's tables.
type Lister interface {
	// Tables lists the Iceberg tables in a namespace and those below it, in bounded memory.
	// A nil namespace is the whole catalog, and an empty cursor its start. A missing namespace is empty.
	Tables(ctx context.Context, access policy.Access, namespace []string, cursor string) iter.Seq2[name.Listed, error]
	// Locate is the table's current metadata location.
	Locate(ctx context.Context, access policy.Access, table name.Table) (string, error)
}

// Runner is a runner.Runner, whatever its tables.
type Runner interface {
	Run(ctx context.Context, a runner.Assignment) error
	Specs() []policy.Spec
	Properties(ctx context.Context, access policy.Access, table name.Table) (map[string]string, error)
	Inspect(ctx context.Context, pass maintenance.Pass, table name.Table, steps []run.TaskStep) (runner.Inspection, error)
}

// Cluster runs Spark jobs: EMR Serverless, or a local spark-submit.
type Cluster interface {
	// Unreachable says why a job could not reach the catalog, or returns "".
	Unreachable(catalog policy.Catalog) string
	// Prepare sizes a job and builds the request that Submit repeats unchanged.
	Prepare(ctx context.Context, spec run.JobSpec) (run.Request, error)
	// Submit starts the job, or finds the one that this request started before. Its error is
	// ErrBusy, ErrRejected, or any other when the result is not known.
	Submit(ctx context.Context, request run.Request) (jobID string, err error)
	Status(ctx context.Context, jobID string) (run.JobStatus, error)
	Cancel(ctx context.Context, jobID string) error
}
