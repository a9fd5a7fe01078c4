package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) releaseCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "release TABLE --force",
		Short: "Unlock a table, whatever its run is doing",
		Long: `End the run that locks a table, without waiting for its job, and unlock the table. A job
that is still alive stops before its next commit or delete. Try 'cancel' first.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeNames,
		RunE: a.inPlace(func(ctx context.Context, at *place, args []string) error {
			if !force {
				return misuse("release does not wait for the run's job, so it needs --force; try 'icetender cancel RUN' first")
			}
			named, err := table(a.known(ctx, at), args[0])
			if err != nil {
				return err
			}
			r, err := at.Release(ctx, named)
			if err != nil {
				return err
			}
			return a.answer(r.Report(), "Released %s from run %s.", r.Table, r.ID)
		}),
	}
	command.Flags().BoolVar(&force, "force", false, "confirm that the run should be ended")
	return command
}
