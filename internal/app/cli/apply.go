package cli

import (
	"context"

	"github.com/spf13/cobra"

	"icetender/internal/control/ops"
	"icetender/internal/model/policy"
)

func (a *app) applyCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "apply",
		Short: "Publish the configuration to a stack, or to a running serve",
		Long: `Show how the configuration differs from the one in force, and publish it as the next
version, all at once. Work that is already queued keeps the policies that it was queued with.`,
		Example: "  icetender apply --stack icetender --dry-run",
		Args:    takes(0, 0),
		RunE: does(func(ctx context.Context, _ []string) error {
			cfg, warnings, err := a.readForApply(ctx)
			if a.warnAll(warnings); err != nil {
				return err
			}
			if _, literals := cfg.WithoutLiterals(); len(literals) > 0 {
				return misuse("an auth profile in %s spells out a secret, which apply does not store: write ${env:NAME} or ${secretsmanager:ID}", a.configPath)
			}
			return a.open(ctx, func(at *place) error { return a.apply(ctx, at, cfg, dryRun) })
		}),
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show the differences, and publish nothing")
	return command
}

func (a *app) apply(ctx context.Context, at *place, cfg *policy.Config, dryRun bool) error {
	published, err := at.State.Applied(ctx)
	if err != nil {
		return err
	}
	changes := ops.Diff(published.Config, cfg)
	if !a.json {
		a.out.printDifferences(changes)
	}
	publish := len(changes) > 0 && !dryRun
	if publish {
		if published, err = at.Apply(ctx, cfg, published); err != nil {
			return err
		}
	}
	result := map[string]any{"published": publish, "version": published.Version, "changes": orEmpty(changes)}
	switch {
	case publish:
		return a.answer(result, "Published version %d to %s.", published.Version, at.name)
	case len(changes) > 0:
		return a.answer(result, "This was a dry run, and published nothing to %s.", at.name)
	}
	return a.answer(result, "No change: %s stays at version %d.", at.name, published.Version)
}

func (p *printer) printDifferences(all []ops.Difference) {
	for _, d := range all {
		p.line("%s %s %s", map[string]string{"add": "+", "remove": "-", "change": "~"}[d.Action], d.Kind, d.Name)
		for _, k := range d.Keys {
			switch {
			case k.From == nil:
				p.line("    + %s: %s", k.Key, *k.To)
			case k.To == nil:
				p.line("    - %s: %s", k.Key, *k.From)
			default:
				p.line("    ~ %s: %s → %s", k.Key, *k.From, *k.To)
			}
		}
	}
	if len(all) > 0 {
		p.blank()
	}
}
