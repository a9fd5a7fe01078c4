package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"icetender/internal/app/local"
	"icetender/internal/app/web"
	"icetender/internal/control/ops"
)

// The variables that hold the webhook's live secrets.
const (
	secretVariable   = "ICETENDER_WEBHOOK_SECRET"
	previousVariable = "ICETENDER_WEBHOOK_SECRET_PREVIOUS"
)

func (a *app) serveCommand() *cobra.Command {
	var address string
	var options workerOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the whole service in one process",
		Long: `Run crons, polls, the webhook and the dashboard in one process, on a local state.
The configuration is applied at the start; 'icetender apply' changes it without a restart.

Set ` + secretVariable + ` to the webhook's secret. To reach the dashboard from other
machines, set ` + web.TokenVariable + `.`,
		Args: takes(0, 0),
		RunE: does(func(ctx context.Context, args []string) error {
			if a.stackName != "" {
				return misuse("serve does not take --stack, because a stack is already running on AWS; 'icetender ui --stack %s' shows its dashboard", a.stackName)
			}
			a.verbose = true
			return a.configure(ctx, args, func(ctx context.Context, at *place, _ []string) error {
				return a.serve(ctx, at, address, options)
			})
		}),
	}
	command.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "the `address` to listen on")
	options.addFlags(command, 4, "the `number` of workers for commit triggers; cron triggers get the same number")
	return command
}

func (a *app) serve(ctx context.Context, at *place, address string, options workerOptions) error {
	workers, err := options.prepare(ctx, at)
	if err != nil {
		return err
	}
	// The port is opened first, so that a second serve fails before it changes the first one's configuration.
	listener, err := a.listen(ctx, address)
	if err != nil {
		return err
	}
	defer listener.Close()
	published, err := at.State.Applied(ctx)
	if err == nil && len(ops.Diff(published.Config, at.config)) > 0 {
		published, err = at.Apply(ctx, at.config, published)
	}
	if err != nil {
		return err
	}
	if os.Getenv(secretVariable) == "" {
		at.Log.WarnContext(ctx, "the webhook refuses every request, since "+secretVariable+" is not set")
	}
	at.Log.InfoContext(ctx, "serving", "address", listener.Addr().String(), "state", at.name, "configVersion", published.Version)
	defer at.Log.InfoContext(ctx, "stopped")
	return at.local.Serve(ctx, workers, local.Service{
		Listener: listener, Dashboard: dashboard(at),
		Secrets: []string{os.Getenv(secretVariable), os.Getenv(previousVariable)},
	})
}
