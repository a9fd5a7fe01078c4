// Package control turns triggers into tasks, and tasks into runs: tick, expand, commit, dispatch,
// work, settle and reconcile. Each is one pass that can be repeated; entrances supply the loops.
package control

import (
	"context"
	"errors"
	"iter"
	"time"

	"icetender/internal/chain"
	"icetender/internal/name"
	"icetender/internal/policy"
	"icetender/internal/run"
	"icetender/internal/task"
)

// Queue names one FIFO queue.
type Queue string

// The queues. Cron and commit stay apart, so that a nightly flood never delays a commit.
const (
	ExpandQueue     Queue = "expand"
	CronQueue       Queue = "cron"
	CommitQueue     Queue = "commit"
	CronWorkQueue   Queue = "cron-work"
	CommitWorkQueue Queue = "commit-work"
)

// Message is one queue entry. Group and ID are at most 128 ASCII characters.
type Message struct {
	Group string
	// ID deduplicates.
	ID   string
	Body string
}

// Sender puts messages on queues.
type Sender interface {
	Send(ctx context.Context, queue Queue, messages ...Message) error
}

// ErrMalformed marks a message that no retry will make readable. It belongs in the dead-letter queue.
var ErrMalformed = errors.New("malformed message")

// Listed is one table of a listing.
type Listed struct {
	Table name.Table
	// MetadataLocation is empty where the catalog's listing does not give it.
	MetadataLocation string
	// Cursor resumes the listing after this table.
	Cursor string
}

// Lister finds a catalog's tables.
type Lister interface {
	// Tables lists the Iceberg tables in a namespace and those below it, in bounded memory.
	// A nil namespace is the whole catalog, and an empty cursor its start. A missing namespace is empty.
	Tables(ctx context.Context, access task.Access, namespace []string, cursor string) iter.Seq2[Listed, error]
	// Locate is the table's current metadata location.
	Locate(ctx context.Context, access task.Access, table name.Table) (string, error)
}

// Runner is a chain.Runner, whatever its tables.
type Runner interface {
	Run(ctx context.Context, a chain.Assignment) error
	Specs() []policy.Spec
	Properties(ctx context.Context, access task.Access, table name.Table) (map[string]string, error)
	Inspect(ctx context.Context, pass chain.Pass, table name.Table, steps []task.Step) (chain.Inspection, error)
}

// Cluster runs Spark jobs: EMR Serverless, or a local spark-submit.
type Cluster interface {
	// Unreachable says why a job could not reach the catalog, or returns "".
	Unreachable(catalog policy.Catalog) string
	// Prepare sizes a job and builds the request that Submit repeats unchanged.
	Prepare(ctx context.Context, spec JobSpec) (run.Request, error)
	// Submit starts the job, or finds the one that this request started before. Its error is
	// ErrBusy, ErrRejected, or any other when the result is not known.
	Submit(ctx context.Context, request run.Request) (jobID string, err error)
	Status(ctx context.Context, jobID string) (JobStatus, error)
	Cancel(ctx context.Context, jobID string) error
}

// Errors of Cluster.Submit.
var (
	// ErrBusy is throttling or a quota: no job started, and a later try may.
	ErrBusy = errors.New("no capacity for a Spark job now")
	// ErrRejected is a definite refusal.
	ErrRejected = errors.New("the Spark job was rejected")
)

// JobSpec is what a Spark job is built from.
type JobSpec struct {
	Ticket Ticket
	// Token is the client token and the job's name. It comes from the task and the attempt.
	Token string
	Task  task.Task
	// Files and Bytes size the job. They are 0 when no plan has been made yet.
	Files, Bytes int64
	// MaxVCPUs is the most that the job may ask for.
	MaxVCPUs int
	Timeout  time.Duration
}

// Ticket is all that a job's parameters need to hold: where to find its runs.
type Ticket struct {
	// Run is the first run of the task. The others follow from it.
	Run     string `json:"run"`
	Attempt int    `json:"attempt"`
}

// JobStatus is what the cluster says of a job.
type JobStatus struct {
	// Ended is true once the job will do nothing more. A job that the cluster does not know has ended.
	Ended bool
	// Error is the job's own error, or why it was stopped. It is empty after a success.
	Error string
	// Logs says where the job's logs are.
	Logs string
	// Cost is from the billed resources. It is set once the job has ended.
	Cost run.Cost
}
