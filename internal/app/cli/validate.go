package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"icetender/internal/config"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/units"
)

func (a *app) validateCommand() *cobra.Command {
	var schema bool
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration",
		Long: `Check the configuration, without connecting to any catalog. With --stack, also check that
the stack could use it. 'icetender doctor' checks access.`,
		Args: takes(0, 0),
		RunE: does(func(ctx context.Context, _ []string) error {
			if schema {
				_, err := a.out.w.Write(config.Schema(runner.Specs()))
				return err
			}
			loaded, warnings, err := a.readForApply(ctx)
			if a.json {
				faults := []string{}
				if err != nil {
					faults = strings.Split(err.Error(), "\n")
				}
				if bad := a.out.json(map[string]any{"valid": err == nil, "errors": faults, "warnings": orEmpty(warnings)}); bad != nil {
					return bad
				}
				return err
			}
			a.warnAll(warnings)
			if err == nil {
				a.out.line("%s is valid: %s, %s.", a.configPath, units.GroupedCount(len(loaded.Catalogs), "catalog"), units.GroupedCount(len(loaded.Policies), "policy"))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&schema, "schema", false, "print the configuration's JSON Schema, for editors")
	return command
}
