package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"icetender/internal/app/local"
	"icetender/internal/control/ops"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// How often the progress bars are drawn, and a run in another process is looked at.
const (
	drawEvery = 100 * time.Millisecond
	lookEvery = time.Second
)

// fewTables is the most tables for which a pass also prints the runs that needed nothing.
const fewTables = 10

// problem is a failure that belongs to no run, such as a catalog that could not be listed or a state that could not be
// written.
type problem struct {
	Name  string `json:"name"`
	Error string `json:"error"`
}

// pass is the runs of one `icetender run`, and what has come of them so far.
type pass struct {
	*app
	// brief leaves the tables that needed nothing out of the output, except for the tally.
	brief     bool
	mu        sync.Mutex
	open      map[string]run.Run
	runs      []run.Run
	problems  []problem
	unstarted int
}

// maintain carries out the orders, several at once, and prints each run as it ends. One table's failure does not stop
// the others. Once ctx ends, open runs are cancelled and no more are started.
func (a *app) maintain(ctx context.Context, at *place, orders []ops.Order, workers local.Workers) *pass {
	m := &pass{app: a, brief: len(orders) > fewTables && !a.verbose, open: map[string]run.Run{}}
	if at.local != nil {
		at.session = at.local.Start(ctx, workers, m.progressed)
		defer at.session.Close()
		at.Operator = at.session.Operator
	}
	defer m.drawBars(len(orders))()
	var group errgroup.Group
	group.SetLimit(workers.Parallel)
	for _, order := range orders {
		group.Go(func() error {
			var r *run.Run
			var err error
			if ctx.Err() == nil {
				r, err = m.carryOut(ctx, at, order)
			}
			m.ended(order.Table, r, err)
			return nil
		})
	}
	_ = group.Wait()
	slices.SortFunc(m.runs, func(a, b run.Run) int { return strings.Compare(a.Table.String(), b.Table.String()) })
	return m
}

// carryOut claims a table, and sees its run to the end.
func (m *pass) carryOut(ctx context.Context, at *place, order ops.Order) (*run.Run, error) {
	// An interrupt must not cut a claim short, because it might have been written, and nothing would then unlock the
	// table.
	detached := context.WithoutCancel(ctx)
	claimed, err := at.Claim(detached, at.config, order)
	if err != nil || claimed == nil {
		return nil, err
	}
	m.seen(*claimed)
	r, err := follow(ctx, at, *claimed, m.seen)
	if ctx.Err() != nil && r.State.Open() {
		if r, err = at.Cancel(detached, r.ID); errors.Is(err, ops.ErrEnded) {
			err = nil
		}
		if err == nil && at.session != nil {
			// The run's job is this command's own, so the command stays until the job has stopped.
			r, err = follow(detached, at, r, m.seen)
		}
	}
	return &r, err
}

// follow reads a run until it has ended or ctx has.
func follow(ctx context.Context, at *place, r run.Run, seen func(run.Run)) (run.Run, error) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for r.State.Open() {
		seen(r)
		var worked <-chan error
		if at.session != nil {
			worked = at.session.Watch(r)
		}
		select {
		case <-ctx.Done():
			return r, ctx.Err()
		case err := <-worked:
			if err != nil {
				return r, err
			}
		case <-ticker.C:
			at.closeAbandoned(ctx)
		}
		latest, err := at.State.Run(ctx, r.ID)
		if err != nil {
			return r, err
		}
		r = latest
	}
	return r, nil
}

func (m *pass) seen(r run.Run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A worker in this process reports progress before the store has it.
	if known := m.open[r.Table.String()]; known.Progress != nil && r.Request == nil {
		r.State, r.Progress = known.State, known.Progress
	}
	m.open[r.Table.String()] = r
}

func (m *pass) progressed(table name.Table, progress run.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r, open := m.open[table.String()]; open {
		r.State, r.Progress = run.Running, &progress
		m.open[table.String()] = r
	}
}

// ended records and prints the result of one order. An order that came after the interrupt has no run and no error.
func (m *pass) ended(table name.Table, r *run.Run, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.open, table.String())
	if r != nil {
		m.runs = append(m.runs, *r)
		if !m.json && hasSteps(*r) && !m.omits(*r) {
			m.live.above(func() { m.out.printRun(*r) })
		}
	}
	switch {
	case err != nil:
		m.problems = append(m.problems, problem{table.String(), err.Error()})
		m.complain("%s: %v", table, err)
	case r == nil:
		m.unstarted++
	case r.State == run.Failed:
		logs := ""
		if r.Logs != "" {
			logs = "; the job's logs are at " + r.Logs
		}
		m.complain("%s%s", about(table, r.Error), logs)
	}
}

func (m *pass) omits(r run.Run) bool { return m.brief && verdict(r) == neededNothing }

// hasSteps is false for a run that failed at its first step, whose error says all there is.
func hasSteps(r run.Run) bool { return r.State != run.Failed || r.Steps[0].Outcome != outcome.Failed }

// about names the table in a message, unless the message does.
func about(table name.Table, message string) string {
	if strings.Contains(message, table.String()) {
		return message
	}
	return table.String() + ": " + message
}

// drawBars keeps the open runs drawn until the function that it returns is called.
func (m *pass) drawBars(total int) (stop func()) {
	if !m.live.visible() {
		return func() {}
	}
	stopping := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer m.live.clear()
		for {
			select {
			case <-stopping:
				return
			case <-time.After(drawEvery):
				m.live.draw(m.bars(total))
			}
		}
	})
	return func() {
		close(stopping)
		drawing.Wait()
	}
}

func (m *pass) bars(total int) (lines []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tables := slices.Sorted(maps.Keys(m.open))
	for _, table := range tables[:min(len(tables), maxBars)] {
		lines = append(lines, bar(m.open[table]))
	}
	if total > 1 {
		lines = append(lines, fmt.Sprintf("%s of %s finished", units.Number(len(m.runs)), units.GroupedCount(total, "table")))
	}
	return lines
}
