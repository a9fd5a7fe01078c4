package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) releaseCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "release TABLE --force",
		Short: "Free a table's slots, whatever its run is doing",
		Long: `Close a table's open run without waiting for its job, and free its slots. A job that is
still alive stops before its next commit or delete. Try 'cancel' first.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeNames,
		RunE: a.inPlace(func(ctx context.Context, at *place, args []string) error {
			if !force {
				return misuse("release does not wait for the run's job, so it needs --force; 'icetender cancel RUN' is the gentle way")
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
	command.Flags().BoolVar(&force, "force", false, "confirm that the run is to be closed")
	return command
}
