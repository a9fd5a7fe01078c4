package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel RUN",
		Short: "Stop a run",
		Long: `Stop a run. A run that has not started work ends at once. Otherwise it stops before its
next commit or delete, and its Spark job is cancelled. What it has committed stays.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.inPlace(func(ctx context.Context, at *place, args []string) error {
			r, err := at.Cancel(ctx, args[0])
			switch {
			case err != nil:
				return err
			case r.State.Open():
				return a.answer(r.Report(), "Run %s on %s is stopping; 'icetender show --watch %[1]s' follows it.", r.ID, r.Table)
			}
			return a.answer(r.Report(), "Run %s on %s has ended: %s.", r.ID, r.Table, r.State)
		}),
	}
}
