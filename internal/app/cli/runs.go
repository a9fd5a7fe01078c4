package cli

import (
	"context"

	"github.com/spf13/cobra"

	"icetender/internal/model/run"
)

func (a *app) runsCommand() *cobra.Command {
	var limit uint
	command := &cobra.Command{
		Use:               "runs [TABLE]",
		Short:             "List runs, newest first",
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeNames,
		RunE: a.inPlace(func(ctx context.Context, at *place, args []string) error {
			runs, err := a.history(ctx, at, args, int(limit))
			switch {
			case err != nil:
				return err
			case a.json:
				return a.out.json(listOf(runs))
			case len(runs) == 0:
				a.out.line("No runs in %s.", at.name)
				return nil
			}
			rows := [][]string{{"RUN", "TABLE", "TRIGGER", "STATE", "STARTED", "TOOK", "WHAT HAPPENED"}}
			for _, r := range runs {
				started := r.StartedAt.Local().Format("2006-01-02 15:04:05")
				rows = append(rows, []string{r.ID, r.Table.String(), string(r.Task.Trigger), string(r.State), started, took(r), gist(r)})
			}
			a.out.table("", rows...)
			return nil
		}),
	}
	command.Flags().UintVarP(&limit, "limit", "n", 50, "list at most this `number` of runs; 0 for all that are kept")
	return command
}

func (a *app) history(ctx context.Context, at *place, args []string, limit int) ([]run.Run, error) {
	if len(args) == 0 {
		return at.State.Recent(ctx, limit)
	}
	named, err := table(a.known(ctx, at), args[0])
	if err != nil {
		return nil, err
	}
	return at.State.Runs(ctx, named, limit)
}
