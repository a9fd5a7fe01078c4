package cli

import (
	"context"

	"github.com/spf13/cobra"

	"icetender/internal/control/state"
)

// maxNote keeps the record of pauses small, because every step reads it.
const maxNote = 200

func (a *app) pauseCommand() *cobra.Command {
	var policyName, note string
	command := &cobra.Command{
		Use:   "pause [TABLE]",
		Short: "Stop work on a table, a policy or everything",
		Long: `Stop work on a table, on a policy, or on one policy for one table. With no arguments, stop all work.
Queued work does not start, and running steps stop before their next commit or delete.
Triggers stay pending, and start their runs after 'resume'.`,
		Example: `  icetender pause lake.sales.orders --note "backfill until Friday"
  icetender pause --policy expire-nightly
  icetender pause`,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeNames,
	}
	command.RunE = a.inPlace(func(ctx context.Context, at *place, args []string) error {
		target, err := a.target(ctx, at, command, args)
		if err != nil {
			return err
		}
		if len(note) > maxNote {
			return misuse("--note is over the limit of %d bytes", maxNote)
		}
		// A misspelt name would pause nothing, and look as if it had.
		if cfg := a.known(ctx, at); len(cfg.Catalogs) > 0 {
			if _, found := cfg.Policy(policyName); policyName != "" && !found {
				return misuse("no policy is named %q", policyName)
			}
			if len(args) > 0 {
				if named, _ := table(cfg, args[0]); cfg.Catalogs[named.Catalog].Kind == "" {
					return misuse("no catalog is named %q", named.Catalog)
				} else if health, err := at.State.Health(ctx, named); err == nil && health.LastRun.ID == "" {
					a.warn("no run has finished on %s yet; check its spelling", named)
				}
			}
		}
		if err := at.Pause(ctx, target, note); err != nil {
			return err
		}
		pauses, err := at.State.Pauses(ctx)
		if err != nil {
			return err
		}
		return a.answer(map[string]any{"pauses": orEmpty(pauses)}, "Paused %s.", target)
	})
	command.Flags().StringVar(&policyName, "policy", "", "pause only the policy of this `name`")
	command.Flags().StringVar(&note, "note", "", "a `text` that says why, for 'explain' and the dashboard")
	_ = command.RegisterFlagCompletionFunc("policy", a.completePolicies)
	return command
}

// target is what the arguments and --policy of pause or resume name.
func (a *app) target(ctx context.Context, at *place, command *cobra.Command, args []string) (state.Target, error) {
	flag := command.Flag("policy")
	target := state.Target{Policy: flag.Value.String()}
	if flag.Changed && target.Policy == "" {
		return target, misuse("--policy is empty")
	}
	if len(args) > 0 {
		cfg := a.known(ctx, at)
		named, err := table(cfg, args[0])
		if _, isPolicy := cfg.Policy(args[0]); err != nil && isPolicy {
			return target, misuse("%s is a policy: write --policy %[1]s", args[0])
		} else if err != nil {
			return target, err
		}
		target.Table = named.String()
	}
	return target, nil
}
