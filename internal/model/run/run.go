// Package run describes the work on a table: the task that asks for it, the run that carries it out, and the run's
// states, steps, progress and cost.
package run

import (
	"encoding/json"
	"strconv"
	"time"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// State is where a run stands.
type State string

// The states. The first four are open.
const (
	Claimed   State = "claimed"
	Waiting   State = "waiting"
	Submitted State = "submitted"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Open reports whether the run has yet to end, and so still locks its table.
func (s State) Open() bool { return s != Succeeded && s != Failed && s != Cancelled }

// Run is one execution of a task on one table. Its JSON is a stored format; Report is what users read.
type Run struct {
	ID    string     `json:"id"`
	Table name.Table `json:"table"`
	Task  Task       `json:"task"`
	State State      `json:"state"`
	// Attempt is raised by every job that starts. With ID it is the fence.
	Attempt int `json:"attempt"`
	// JobID is the native worker's or the Spark job's id.
	JobID string `json:"jobId,omitempty"`
	// UUID is the table's, from the run's first sample on. It shows if the table is replaced during the run.
	UUID       string    `json:"uuid,omitempty"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	Error      string    `json:"error,omitempty"`
	Steps      []Step    `json:"steps"`
	// Waits says why a run is waiting for its Spark job to start.
	Waits string `json:"waits,omitempty"`
	// Request is set once the run has been handed to Spark.
	Request *Request `json:"request,omitempty"`
	Logs    string   `json:"logs,omitempty"`
	Cost    Cost     `json:"cost,omitzero"`
	// Progress is the latest report of an open run.
	Progress *Progress `json:"progress,omitempty"`
	// Cancelling is set when a user has asked the run to stop.
	Cancelling bool `json:"cancelling,omitempty"`
	// Parked is set when this run's failure parked its table.
	Parked bool `json:"parked,omitempty"`
}

// Step is the part of a run that carries out one policy.
type Step struct {
	Type   string        `json:"type"`
	Policy string        `json:"policy"`
	Engine policy.Engine `json:"engine,omitempty"`
	// EngineReason says why that engine was chosen.
	EngineReason string          `json:"engineReason,omitempty"`
	Outcome      outcome.Outcome `json:"outcome"`
	outcome.Reason
	// Plan lists what a cure does, and what it cannot.
	Plan []string `json:"plan,omitempty"`
	// Result says what the work did.
	Result           string           `json:"result,omitempty"`
	Figures          map[string]int64 `json:"figures,omitempty"`
	BeforeSnapshotID int64            `json:"beforeSnapshotId,string,omitempty"`
	AfterSnapshotID  int64            `json:"afterSnapshotId,string,omitempty"`
	Before           *sample.Counts   `json:"before,omitempty"`
	After            *sample.Counts   `json:"after,omitempty"`
	// Pruning is set for a step that rewrote files of a table which has sort columns.
	Pruning   []sample.PruningChange `json:"pruning,omitempty"`
	Deletions *Deletions             `json:"deletions,omitempty"`
	// Estimate is what a dry run's plan would cost.
	Estimate *Cost `json:"estimate,omitempty"`
}

// Deletions is where a step's deletion plan is stored, and how large it is.
type Deletions struct {
	Key   string `json:"key"`
	Files int64  `json:"files"`
	Bytes int64  `json:"bytes"`
}

// Request is a Spark job's exact request. It is stored before it is sent, and holds no secret.
type Request struct {
	Token string `json:"token"`
	VCPUs int    `json:"vcpus"`
	// Retries counts the jobs that were started from it and found no room.
	Retries int `json:"retries,omitempty"`
	// Body is in a format that only the cluster's adapter knows.
	Body json.RawMessage `json:"body"`
}

// Name is that of the request's next job, and makes repeating the request find the same job.
func (r Request) Name() string {
	if r.Retries == 0 {
		return r.Token
	}
	return r.Token + "." + strconv.Itoa(r.Retries)
}

// Cost is compute at list prices.
type Cost struct {
	USD float64 `json:"usd"`
	// Estimated is false when the figure comes from billed resources.
	Estimated bool `json:"estimated"`
}
