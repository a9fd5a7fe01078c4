package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"icetender/internal/control/ops"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/repair"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

func (a *app) repairCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "repair TABLE",
		Short: "Mend what verify finds",
		Long: `Mend what 'icetender verify --deep' finds. It brings missing files back from the trash of
any configured table or from a bucket's old versions, rebuilds lost manifests and manifest
lists, and corrects wrong metadata. It drops no row unless you give --drop-missing.

Exit code: 0 the table is sound, 1 the repair failed, 2 wrong usage, 3 damage remains.`,
		Example:           `  icetender repair lake.sales.orders --dry-run`,
		ValidArgsFunction: a.completeNames,
	}
	flags := command.Flags()
	set := map[string]*bool{
		repair.Deep:        flags.Bool(repair.Deep, true, "read every page of every file; --deep=false goes by sizes alone"),
		repair.DropMissing: flags.Bool(repair.DropMissing, false, "take files that cannot be brought back out of every snapshot, and their rows with them"),
		repair.DropDeletes: flags.Bool(repair.DropDeletes, false, "with --drop-missing, also take out lost delete files, so that the rows they deleted come back"),
	}
	return a.cureCommand(command, func(_ context.Context, at *place, args []string) (name.Table, ops.Cure, error) {
		cure := ops.Cure{Type: maintenance.Repair, Options: policy.Options{}}
		if *set[repair.DropDeletes] && !*set[repair.DropMissing] {
			return name.Table{}, cure, misuse("--%s needs --%s", repair.DropDeletes, repair.DropMissing)
		}
		for key, value := range set {
			cure.Options[key] = strconv.FormatBool(*value)
		}
		t, err := configuredTable(at.config, args[0])
		return t, cure, err
	})
}
