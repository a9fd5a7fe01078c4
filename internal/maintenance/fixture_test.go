package maintenance_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"icetender/internal/chain"
	"icetender/internal/lake"
	"icetender/internal/laketest"
	"icetender/internal/maintenance"
	"icetender/internal/ownership"
	"icetender/internal/policy"
	"icetender/internal/run"
	"icetender/internal/storage"
	"icetender/internal/task"
)

// maintainer runs all the types on a table through the real chain, and remembers between runs what a store would.
type maintainer struct {
	t       *testing.T
	table   *laketest.Table
	runner  *chain.Runner[*lake.Table]
	options map[string]policy.Options
	// ahead is how far the store's clock is past the table's.
	ahead time.Duration
	// dead, once it is true, keeps a run from storing anything.
	dead func() bool

	runs     int
	steps    []run.Step
	memories map[int]run.Memory
}

func newMaintainer(t *testing.T, table *laketest.Table) *maintainer {
	return &maintainer{t: t, table: table, dead: func() bool { return false }, memories: map[int]run.Memory{}, runner: &chain.Runner[*lake.Table]{
		Types: maintenance.Types(ownership.NewIndex(nil, nil)), Archive: storage.NewArchive(t.TempDir()),
		Open: func(context.Context, task.Access) (chain.Catalog[*lake.Table], error) { return table.Open(), nil },
	}}
}

func (m *maintainer) run() ([]run.Step, error) {
	m.runs++
	r := run.Run{ID: fmt.Sprint("r-", m.runs), Attempt: 1, Table: m.table.Name, Task: task.Task{Path: task.Manual}}
	m.steps = nil
	for _, spec := range maintenance.Specs() {
		r.Task.Steps = append(r.Task.Steps, task.Step{Type: spec.Name, Engine: policy.Native, Options: m.options[spec.Name]})
		m.steps = append(m.steps, run.Step{Type: spec.Name, Outcome: run.Pending})
	}
	r.Steps = append(r.Steps, m.steps...)
	err := m.runner.Run(m.t.Context(), chain.Assignment{Run: r, Journal: m, Yield: func() bool { return false }})
	return m.steps, err
}

// mustRun returns the last step, once all have ended well.
func (m *maintainer) mustRun() run.Step {
	m.t.Helper()
	steps, err := m.run()
	if err != nil {
		m.t.Fatal(err)
	}
	for _, s := range steps {
		if s.Outcome != run.Done && s.Outcome != run.NotNeeded {
			m.t.Fatalf("%s is %s: %s", s.Type, s.Outcome, s.Text)
		}
	}
	return steps[len(steps)-1]
}

func (m *maintainer) Begin(ctx context.Context, step int) (chain.Turn, error) {
	return chain.Turn{Memory: m.memories[step], Now: time.Now().Add(m.ahead)}, m.Fence(ctx, step)
}

func (m *maintainer) Record(ctx context.Context, step int, entry chain.Entry) error {
	err := m.Fence(ctx, step)
	if err == nil {
		m.steps[step], m.memories[step] = entry.Step, entry.Memory
	}
	return err
}

func (m *maintainer) End(ctx context.Context, step int, entry chain.Entry) error {
	return m.Record(ctx, step, entry)
}

func (m *maintainer) Fence(context.Context, int) error {
	if m.dead() {
		return run.ErrStale
	}
	return nil
}

func (m *maintainer) Report(run.Progress) {}
