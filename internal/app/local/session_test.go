package local_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"icetender/internal/app/demo"
	"icetender/internal/app/local"
	"icetender/internal/config"
	"icetender/internal/control/ops"
	"icetender/internal/control/state"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/name"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

func TestASessionWorksManyTablesAtOnceAndNoRunOfAnotherCommand(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var tables []name.Table
	for _, short := range []string{"theirs", "a", "b", "c", "d"} {
		must(demo.Build(ctx, dir, short, 6))
		tables = append(tables, name.Table{Catalog: demo.Catalog, Namespace: []string{"sales"}, Name: short})
	}
	path := filepath.Join(dir, "icetender.yaml")
	must(os.WriteFile(path, []byte(demo.Config(dir)), 0o600))
	cfg, _, err := config.Load(path, runner.Specs())
	must(err)
	here, err := local.Open(filepath.Join(dir, "state"), slog.New(slog.DiscardHandler))
	must(err)
	defer here.Close()

	// Another command has claimed a table, so long ago that its message is due to be sent again.
	theirs, err := here.Operator().Claim(ctx, cfg, ops.Order{Table: tables[0]})
	must(err)
	must(here.State.Update(ctx, func(tx *state.Tx) error {
		tx.Ledger(tables[0]).Open.Check = tx.Now()
		return nil
	}))

	catalogs := &catalog.Pool{}
	defer catalogs.Close()
	session := here.Start(ctx, local.Workers{Catalogs: catalogs, Parallel: 3}, func(name.Table, run.Progress) {})
	var runs []*run.Run
	for _, table := range tables {
		r, err := session.Operator.Claim(ctx, cfg, ops.Order{Table: table})
		must(err)
		runs = append(runs, r)
	}
	if step := runs[0].Steps[0]; step.Code != "busy" {
		t.Errorf("the other command's table: %+v", step)
	}
	for _, r := range runs[1:] {
		must(<-session.Watch(*r))
		ended, err := here.State.Run(ctx, r.ID)
		if must(err); ended.State != run.Succeeded || ended.Steps[0].Outcome != outcome.Done {
			t.Errorf("%s: %+v", r.Table, ended.Report())
		}
	}
	session.Close()
	if left, err := here.State.Run(ctx, theirs.ID); err != nil || left.State != run.Claimed {
		t.Errorf("the other command's run is %s, %v", left.State, err)
	}
}
