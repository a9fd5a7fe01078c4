package run

import (
	"strconv"
	"time"

	"icetender/internal/model/policy"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// Report is a run as programs read it. What is not known yet is null.
type Report struct {
	ID         string       `json:"id"`
	Table      string       `json:"table"`
	Trigger    Trigger      `json:"trigger"`
	State      State        `json:"state"`
	JobID      *string      `json:"jobId"`
	StartedAt  time.Time    `json:"startedAt"`
	FinishedAt *time.Time   `json:"finishedAt"`
	Error      *string      `json:"error"`
	Steps      []StepReport `json:"steps"`
	Attempt    int          `json:"attempt"`
	Waits      *string      `json:"waits"`
	Logs       *string      `json:"logs"`
	Cost       *Cost        `json:"cost"`
	Progress   *Progress    `json:"progress"`
	Parked     bool         `json:"parked"`
}

// StepReport is a step as programs read it. Snapshot ids are strings, since they do not fit a double.
type StepReport struct {
	Type             string           `json:"type"`
	Policy           string           `json:"policy"`
	Engine           *policy.Engine   `json:"engine"`
	Outcome          outcome.Outcome  `json:"outcome"`
	ReasonCode       *string          `json:"reasonCode"`
	Reason           *string          `json:"reason"`
	BeforeSnapshotID *string          `json:"beforeSnapshotId"`
	AfterSnapshotID  *string          `json:"afterSnapshotId"`
	Before           *sample.Counts   `json:"before"`
	After            *sample.Counts   `json:"after"`
	EngineReason     *string          `json:"engineReason"`
	Result           *string          `json:"result"`
	Figures          map[string]int64 `json:"figures"`
	Deletions        *Deletions       `json:"deletions"`
	Estimate         *Cost            `json:"estimate"`
	Plan             []string         `json:"plan,omitempty"`
}

// Report converts the run to the form that programs read.
func (r Run) Report() Report {
	report := Report{
		ID: r.ID, Table: r.Table.String(), Trigger: r.Task.Trigger, State: r.State, JobID: orNil(r.JobID),
		StartedAt: second(r.StartedAt), FinishedAt: orNil(second(r.FinishedAt)), Error: orNil(r.Error),
		Steps: make([]StepReport, len(r.Steps)), Attempt: r.Attempt, Waits: orNil(r.Waits), Logs: orNil(r.Logs),
		Progress: r.Progress, Parked: r.Parked,
	}
	if !r.State.Open() {
		report.Cost = &r.Cost
	}
	for i, s := range r.Steps {
		report.Steps[i] = StepReport{
			Type: s.Type, Policy: s.Policy, Engine: orNil(s.Engine), Outcome: s.Outcome,
			ReasonCode: orNil(s.Code), Reason: orNil(s.Text),
			BeforeSnapshotID: snapshot(s.BeforeSnapshotID), AfterSnapshotID: snapshot(s.AfterSnapshotID),
			Before: s.Before, After: s.After, EngineReason: orNil(s.EngineReason), Result: orNil(s.Result),
			Figures: s.Figures, Deletions: s.Deletions, Estimate: s.Estimate, Plan: s.Plan,
		}
	}
	return report
}

// ExitCode is 1 if a run failed, else 3 if something was left undone, else 0.
func ExitCode(runs ...Run) int {
	code := 0
	for _, r := range runs {
		if r.State == Failed {
			return 1
		}
		if r.State != Succeeded || r.Ended(outcome.Refused, outcome.Drifted, outcome.Partial, outcome.Skipped) {
			code = 3
		}
	}
	return code
}

func second(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func snapshot(id int64) *string {
	if id == 0 {
		return nil
	}
	return new(strconv.FormatInt(id, 10))
}

func orNil[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
