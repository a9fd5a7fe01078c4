package web

import (
	"fmt"
	"net/http"

	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/sample"
)

type tableView struct {
	tableHealth
	Ledger           ledger.Ledger
	Runs             runList
	Histogram        []bar
	Files, Snapshots *timeline
}

func (d *dashboard) tablePage(r *http.Request) (page, error) {
	table, err := name.ParseTable(r.FormValue("name"))
	if err != nil {
		return page{}, problem{err, http.StatusBadRequest}
	}
	health, err := d.state.Health(r.Context(), table)
	if err != nil {
		return page{}, err
	}
	v := tableView{tableHealth: judge(health)}
	if v.Ledger, err = d.state.Ledger(r.Context(), table); err != nil {
		return page{}, err
	}
	runs, err := d.state.Runs(r.Context(), table, 0)
	if err != nil {
		return page{}, err
	}
	if len(runs) == 0 && health.Sample == nil && health.LastRun.ID == "" && v.Ledger.Note.Code == "" {
		return page{}, problem{fmt.Errorf("nothing has run on %s; a table appears here with its first run", table), http.StatusNotFound}
	}
	if health.Sample != nil {
		v.Histogram = histogram(health.Sample)
	}
	v.Runs = listRuns(runs)
	v.Files = plot("Data and delete files", v.Runs.Rows, func(c *sample.Counts) int64 { return c.DataFiles + c.DeleteFiles })
	v.Snapshots = plot("Snapshots", v.Runs.Rows, func(c *sample.Counts) int64 { return c.Snapshots })
	return page{Title: v.Name, Section: "fleet", Live: v.Runs.Open > 0, Body: v}, nil
}
