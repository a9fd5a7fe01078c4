package run

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// The errors of supervisor.Cluster's Submit.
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

// Ticket tells a worker or a Spark job where to find its runs in the state.
type Ticket struct {
	// Run is the id of the task's first run. That run holds the task, from which the other ids can be computed.
	Run     string `json:"run"`
	Attempt int    `json:"attempt"`
}

// JobStatus is what the cluster says of a job.
type JobStatus struct {
	// Ended is true once the job will do nothing more. A job that the cluster does not know has ended.
	Ended bool
	// Error is the job's own error, or why it was stopped. It is empty after a success.
	Error string
	// Crowded is set if it failed because the account's quota, or the cluster, had no room for it.
	Crowded bool
	// Lasted is how long it ran, if the cluster says.
	Lasted time.Duration
	// Logs says where the job's logs are.
	Logs string
	// Cost is from the billed resources. It is set once the job has ended.
	Cost Cost
}

// MaxSortBytes is the most data that is sorted at once, as in Iceberg's own procedure. A Spark job's disks are sized
// for it.
const MaxSortBytes = 100 << 30

// Ticket leads a worker or a Spark job to the runs of r's task.
func (r Run) Ticket() Ticket { return Ticket{Run: ID(r.Task, r.Task.Tables[0]), Attempt: r.Attempt} }

// Token is a Spark job's client token and its name.
func (t Ticket) Token() string { return t.Run + "." + strconv.Itoa(t.Attempt) }

// OfToken extracts a run's id from a Spark job's name. It reports false for a job that is not icetender's.
func OfToken(token string) (id string, ok bool) {
	id, _, _ = strings.Cut(token, ".")
	_, ok = HomeOf(id)
	return id, ok
}

// NoSpark is the reason why no catalog can be reached from Spark, where Spark has not been set up.
const NoSpark = "no Spark is set up here"
