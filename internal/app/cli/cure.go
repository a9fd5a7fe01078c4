package cli

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"icetender/internal/app/local"
	"icetender/internal/control/ops"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// cureCommand completes the command of an undo, a rollback or a repair. Order turns its arguments into what to run.
func (a *app) cureCommand(command *cobra.Command, order func(context.Context, *place, []string) (name.Table, ops.Cure, error)) *cobra.Command {
	dryRun := command.Flags().Bool("dry-run", false, "show the plan, and change nothing")
	command.Args = takes(1, 1)
	command.RunE = a.configured(func(ctx context.Context, at *place, args []string) error {
		t, cure, err := order(ctx, at, args)
		if err == nil && at.local != nil {
			err = at.local.Attend(ctx)
		}
		if err != nil {
			return err
		}
		done := a.maintain(ctx, at, []ops.Order{{Table: t, Cure: &cure, DryRun: *dryRun, Salt: rand.Int64()}}, local.Workers{Catalogs: at.catalogs, Parallel: 1})
		if !a.json && slices.ContainsFunc(done.runs, func(r run.Run) bool { return r.Ended(outcome.Planned) }) {
			a.out.line("This was a dry run, and changed nothing.")
		}
		code, err := done.exitCode()
		return cmp.Or(err, exitWith(code))
	})
	return command
}

// configuredTable reads the name of one table in a configured catalog.
func configuredTable(cfg *policy.Config, written string) (name.Table, error) {
	t, err := table(cfg, written)
	if _, known := cfg.Catalogs[t.Catalog]; err == nil && !known {
		return t, misuse("%w in %q; the catalogs are: %s", policy.ErrUnknownCatalog, written, strings.Join(slices.Sorted(maps.Keys(cfg.Catalogs)), ", "))
	}
	return t, err
}
