package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"icetender/internal/control/state"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// recentRuns is how many of the newest runs are listed, beside all that are open.
const recentRuns = 200

// runView is a run with its steps summed up.
type runView struct {
	run.Run
	// Before comes from the first step that read the table, and After from the last.
	Before, After *sample.Counts
	// Summary is the one line that says most about the run.
	Summary string
	// Class is the CSS class with which the run is drawn: "failed", "done" if it changed the table, "open" or "idle".
	Class string
}

func viewRun(r run.Run) runView {
	v := runView{Run: r, Class: "idle"}
	var undone, result, reason string
	for _, step := range r.Steps {
		v.Before, v.After = cmp.Or(v.Before, step.Before), cmp.Or(step.After, step.Before, v.After)
		result, reason = cmp.Or(result, step.Result), cmp.Or(reason, step.Text)
		if slices.Contains([]outcome.Outcome{outcome.Refused, outcome.Drifted, outcome.Partial, outcome.Skipped}, step.Outcome) {
			undone = cmp.Or(undone, step.Text)
		}
	}
	v.Summary = cmp.Or(r.Error, r.Waits, undone, result, reason)
	switch {
	case r.State.Open():
		v.Class, v.After = "open", nil
	case r.State == run.Failed:
		v.Class = "failed"
	case r.Ended(outcome.Done, outcome.Partial):
		v.Class = "done"
	}
	return v
}

// runList is runs, newest first, with their totals.
type runList struct {
	Rows               []runView
	Open, Done, Failed int64
	Cost               run.Cost
	// Tables adds a column for each run's table.
	Tables bool
}

func listRuns(runs []run.Run) runList {
	var list runList
	classes := map[string]int64{}
	for _, r := range runs {
		v := viewRun(r)
		list.Rows, list.Cost = append(list.Rows, v), list.Cost.Plus(r.Cost)
		classes[v.Class]++
	}
	list.Open, list.Done, list.Failed = classes["open"], classes["done"], classes["failed"]
	return list
}

func (d *dashboard) runsPage(r *http.Request) (page, error) {
	// A long job may be older than all the recent runs, so the open ones are read on their own.
	open, err := d.state.OpenRuns(r.Context())
	if err != nil {
		return page{}, err
	}
	recent, err := d.state.Recent(r.Context(), len(open)+recentRuns)
	finished := slices.DeleteFunc(recent, func(r run.Run) bool { return r.State.Open() })
	open = slices.DeleteFunc(open, func(o run.Run) bool {
		return slices.ContainsFunc(finished, func(f run.Run) bool { return f.ID == o.ID })
	})
	list := listRuns(slices.Concat(open, finished[:min(len(finished), recentRuns)]))
	list.Tables = true
	return page{Title: "Runs", Section: "runs", Live: list.Open > 0, Body: list}, err
}

func (d *dashboard) runPage(r *http.Request) (page, error) {
	found, err := d.state.Run(r.Context(), r.FormValue("id"))
	if errors.Is(err, state.ErrNoRun) {
		err = problem{err, http.StatusNotFound}
	}
	return page{Title: found.ID, Section: "runs", Live: found.State.Open(), Body: viewRun(found)}, err
}

// change is one figure before and after a step.
type change struct{ Name, Before, After, Difference string }

func changes(before, after *sample.Counts) []change {
	if before == nil {
		return nil
	}
	b, a := before, cmp.Or(after, before)
	row := func(name string, from, to int64, format func(int64) string) change {
		c := change{Name: name, Before: format(from)}
		if after != nil {
			c.After = format(to)
		}
		if to < from {
			c.Difference = "−" + format(from-to)
		} else if to > from {
			c.Difference = "+" + format(to-from)
		}
		return c
	}
	return []change{
		row("Data files", b.DataFiles, a.DataFiles, units.Number[int64]), row("Delete files", b.DeleteFiles, a.DeleteFiles, units.Number[int64]),
		row("Manifests", b.Manifests, a.Manifests, units.Number[int64]), row("Snapshots", b.Snapshots, a.Snapshots, units.Number[int64]),
		row("Size", b.Bytes, a.Bytes, size), row("Records", b.Records, a.Records, units.Number[int64]),
	}
}
