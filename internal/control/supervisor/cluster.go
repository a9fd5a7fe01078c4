package supervisor

import (
	"context"
	"errors"

	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// Cluster runs Spark jobs: EMR Serverless, or a local spark-submit.
type Cluster interface {
	// Unreachable says why a job could not reach the catalog, or returns "".
	Unreachable(catalog policy.Catalog) string
	// Prepare sizes a job and builds the request that Submit repeats unchanged.
	Prepare(ctx context.Context, spec run.JobSpec) (run.Request, error)
	// Submit starts the job, or finds the one that this request started before. Its error is
	// run.ErrBusy, run.ErrRejected, or any other when the result is not known.
	Submit(ctx context.Context, request run.Request) (jobID string, err error)
	Status(ctx context.Context, jobID string) (run.JobStatus, error)
	Cancel(ctx context.Context, jobID string) error
}

// NoSpark is the Cluster of an installation without Spark. A run can still be waiting for Spark there, if Spark was
// taken away after the run was handed over.
type NoSpark struct{}

var errNoSpark = errors.New("the run was handed to Spark, which is no longer set up here")

// Unreachable implements Cluster.
func (NoSpark) Unreachable(policy.Catalog) string { return run.NoSpark }

// Prepare implements Cluster.
func (NoSpark) Prepare(context.Context, run.JobSpec) (run.Request, error) {
	return run.Request{}, errNoSpark
}

// Submit implements Cluster.
func (NoSpark) Submit(context.Context, run.Request) (string, error) { return "", errNoSpark }

// Status implements Cluster.
func (NoSpark) Status(context.Context, string) (run.JobStatus, error) {
	return run.JobStatus{Ended: true, Error: errNoSpark.Error()}, nil
}

// Cancel implements Cluster.
func (NoSpark) Cancel(context.Context, string) error { return nil }
