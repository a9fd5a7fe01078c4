package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"icetender/internal/control/ops/doctor"
	"icetender/internal/model/units"
)

// shownTables is how many of a finding's tables the text names. The JSON has them all.
const shownTables = 5

func (a *app) doctorCommand() *cobra.Command {
	var options doctor.Options
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check access to each catalog, and look for what would get in the way",
		Long: `Check that each catalog can be reached and committed to, and its files read, written and
deleted, and look for what would get in the way. It changes no table. It writes a few small
files to each bucket or disk, and deletes them.

The checks use your own credentials. With --stack, it also checks that the stack's buckets,
databases and quotas cover the policies.`,
		Args: takes(0, 0),
		RunE: does(func(ctx context.Context, _ []string) error {
			cfg, err := a.configInForce(ctx)
			if err != nil {
				return err
			}
			if a.stack != nil && a.stack.Spark.Application != "" {
				options.SparkUnreachable = a.stack.Cluster().Unreachable
			}
			if a.stack != nil {
				options.Stack = a.stackForDoctor()
			}
			options.Archive = a.archiveIfAny()
			findings := doctor.Check(ctx, cfg, options)
			if err = ctx.Err(); err == nil && a.json {
				err = a.out.json(map[string]any{"findings": orEmpty(findings)})
			} else if err == nil {
				a.out.printFindings(findings)
			}
			if err == nil && doctor.Failed(findings) {
				return exitWith(exitFailed)
			}
			return err
		}),
	}
	command.Flags().IntVar(&options.MaxTables, "max-tables", doctor.DefaultMaxTables, "examine at most this `number` of tables in each catalog")
	return command
}

func (p *printer) printFindings(findings []doctor.Finding) {
	var rows [][]string
	tally := map[doctor.Severity]int{}
	for _, f := range findings {
		tally[f.Severity]++
		rows = append(rows, []string{string(f.Severity), f.Catalog, f.Message})
		if tables := f.Tables; f.Severity != doctor.OK && len(tables) > 0 {
			text := strings.Join(tables[:min(len(tables), shownTables)], ", ")
			if len(tables) > shownTables {
				text += " and " + units.Number(len(tables)-shownTables) + " more"
			}
			rows = append(rows, []string{"", "", "on " + text})
		}
		if f.Advice != "" {
			rows = append(rows, []string{"", "", "→ " + f.Advice})
		}
	}
	p.table("", rows...)
	p.blank()
	p.line("%s, %s.", units.GroupedCount(tally[doctor.Error], "error"), units.GroupedCount(tally[doctor.Warning], "warning"))
}
