package run

import (
	"errors"
	"time"
)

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
	Task  Task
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
	Cost Cost
}
