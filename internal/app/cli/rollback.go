package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"icetender/internal/control/ops"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/rollback"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

func (a *app) rollbackCommand() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "rollback TABLE --to SNAPSHOT|TAG|TIME",
		Short: "Make an earlier snapshot current",
		Long: `Make an earlier snapshot current, and list the commits that this drops from main. They
include those of your own writers. No file is deleted, so a rollback can itself be rolled
back until the dropped snapshots expire.

A time means the snapshot that was current then. Without a zone, it is in this machine's.`,
		Example: `  icetender rollback lake.sales.orders --to 2553986099969972601 --dry-run
  icetender rollback lake.sales.orders --to end-of-march
  icetender rollback lake.sales.orders --to '2026-03-02 14:30'`,
		ValidArgsFunction: a.completeNames,
	}
	command.Flags().StringVar(&to, "to", "", "the snapshot's id, a branch or tag, or a `time`")
	return a.cureCommand(command, func(_ context.Context, at *place, args []string) (name.Table, ops.Cure, error) {
		cure := ops.Cure{Type: maintenance.Rollback, Options: policy.Options{rollback.To: strings.TrimSpace(to)}}
		if !cure.Options.Has(rollback.To) {
			return name.Table{}, cure, misuse("--to is missing: icetender %s", command.Use)
		}
		if moment, ok := parseTime(to, time.Local); ok {
			cure.Options[rollback.Time] = moment.Format(time.RFC3339Nano)
		}
		t, err := configuredTable(at.config, args[0])
		return t, cure, err
	})
}

// parseTime reads ISO 8601 as people and engines write it. Of the zones' abbreviations it takes only UTC and the local
// one, which icetender prints, because the others are ambiguous.
func parseTime(text string, zone *time.Location) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(strings.Join(strings.Fields(text), " ")), " ", "T", 1)
	if t, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil {
		return t, true
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, suffix := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " MST"} {
			t, err := time.ParseInLocation("2006-01-02T"+clock+suffix, text, zone)
			if err == nil && (suffix != " MST" || t.Location() == zone || t.Location() == time.UTC) {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
