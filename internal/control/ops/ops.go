// Package ops is what an operator can ask for, whether from the command line or from a program.
package ops

import (
	"context"
	"log/slog"

	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/control/supervisor"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// Operator has the commands that change the state: apply, run, cancel, release, pause and resume.
type Operator struct {
	state      *state.State
	configs    *state.ConfigCache
	sender     queue.Sender
	supervisor *supervisor.Supervisor
	log        *slog.Logger
}

// NewOperator makes an operator whose runs go to the workers behind sender.
func NewOperator(st *state.State, configs *state.ConfigCache, sender queue.Sender, runs *supervisor.Supervisor, log *slog.Logger) *Operator {
	return &Operator{state: st, configs: configs, sender: sender, supervisor: runs, log: log}
}

// Adviser is the part of runner.Runner that only reads.
type Adviser interface {
	Specs() []policy.Spec
	Properties(ctx context.Context, access policy.Access, table name.Table) (map[string]string, error)
	Inspect(ctx context.Context, pass maintenance.Pass, table name.Table, steps []run.TaskStep) (runner.Inspection, error)
}

// Inspector has the commands that only read: finding, inspecting and explaining tables.
type Inspector struct {
	lister Lister
	runner Adviser
}

// NewInspector needs no state, so that a command which only reads tables does not create one.
func NewInspector(lister Lister, adviser Adviser) *Inspector {
	return &Inspector{lister: lister, runner: adviser}
}
