package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"icetender/internal/control/ops"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
)

const verifyParallel = 4

func (a *app) verifyCommand() *cobra.Command {
	var deep bool
	command := &cobra.Command{
		Use:   "verify NAME...",
		Short: "Check that tables have all their files, and that these agree with the metadata",
		Long: `Check every snapshot of the named catalogs, namespaces or tables for missing and wrongly
sized files, manifests that are cut short, and totals that disagree. Each bad file is named.
It uses your own credentials, even with --stack, and changes nothing.

Exit code: 0 all is sound, 1 something is damaged or could not be checked, 2 wrong usage.`,
		Example: `  icetender verify lake
  icetender verify lake.sales.orders --deep`,
		Args:              takes(1, many),
		ValidArgsFunction: a.completeNames,
		RunE: does(func(ctx context.Context, names []string) error {
			if deep {
				return a.verify(ctx, names, verify.Pages)
			}
			return a.verify(ctx, names, verify.Shallow)
		}),
	}
	command.Flags().BoolVar(&deep, "deep", false, "also decode every page, and compare the rows with their counts, bounds and partition values")
	return command
}

// verifications is the JSON of verify.
type verifications struct {
	Tables []ops.Verification `json:"tables"`
	Errors []problem          `json:"errors,omitempty"`
}

func (a *app) verify(ctx context.Context, names []string, depth verify.Depth) error {
	cfg, err := a.configInForce(ctx)
	if err != nil {
		return err
	}
	catalogs := &catalog.Pool{}
	defer catalogs.Close()
	found, err := a.find(ctx, newInspector(catalogs, nil), cfg, names)
	if err != nil {
		return err
	}
	result := verifications{Tables: []ops.Verification{}}
	// The bars are those of runs, so each table is shown as a run of one step.
	m := &pass{app: a, open: map[string]run.Run{}}
	stopBars := m.drawBars(len(found.Tables))
	var group errgroup.Group
	group.SetLimit(verifyParallel)
	for _, t := range found.Tables {
		group.Go(func() error {
			shown := run.Run{Table: t, Steps: []run.Step{{Type: "verify"}}, State: run.Running}
			m.seen(shown)
			v, err := ops.Verify(ctx, catalogs, cfg, t, depth, func(phase string, files, bytes run.Figure) {
				m.progressed(t, run.Progress{Phase: phase, Files: files, Bytes: bytes})
			})
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.open, t.String())
			switch m.runs = append(m.runs, shown); {
			case ctx.Err() != nil:
			case err != nil:
				delete(found.Unlisted, t.Catalog)
				result.fail(a, t.String(), about(t, err.Error()))
			default:
				if result.Tables = append(result.Tables, v); !a.json {
					a.live.above(func() { a.out.printVerification(v, len(found.Tables) <= fewTables || a.verbose) })
				}
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	if stopBars(); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(found.Unlisted)) {
		result.fail(a, key, found.Unlisted[key].Error())
	}
	if len(found.Tables)+len(result.Errors) == 0 {
		result.fail(a, strings.Join(names, " "), "no table was found, so nothing was checked")
	}
	return result.conclude(a)
}

func (r *verifications) fail(a *app, what, message string) {
	r.Errors = append(r.Errors, problem{what, message})
	a.complain("%s", message)
}

func (r *verifications) conclude(a *app) error {
	slices.SortFunc(r.Tables, func(a, b ops.Verification) int { return strings.Compare(a.Table.String(), b.Table.String()) })
	damaged := len(slices.DeleteFunc(slices.Clone(r.Tables), func(v ops.Verification) bool { return v.Sound }))
	var err error
	if a.json || len(r.Tables) > 1 {
		err = a.answer(r, "%s checked: %s sound, %s damaged.", units.GroupedCount(len(r.Tables), "table"), units.Number(len(r.Tables)-damaged), units.Number(damaged))
	}
	if err == nil && damaged+len(r.Errors) > 0 {
		return exitWith(exitFailed)
	}
	return err
}

func (p *printer) printVerification(v ops.Verification, evenIfSound bool) {
	c := v.Checked
	checked := fmt.Sprintf("%s, %s, %s", units.GroupedCount(c.Snapshots, "snapshot"), units.GroupedCount(c.Manifests, "manifest"), units.GroupedCount(c.Files, "file"))
	if c.Undecoded > 0 {
		checked += "; only the sizes of " + units.GroupedCount(c.Undecoded, "file") + " that icetender cannot decode"
	}
	if v.Sound {
		if evenIfSound || c.Undecoded > 0 {
			p.line("%s is sound (%s)", v.Table, checked)
		}
		return
	}
	p.line("%s is damaged (%s)", v.Table, checked)
	var rows [][]string
	for _, d := range v.Damage {
		where := "current"
		if !d.Current {
			where = units.GroupedCount(d.Snapshots, "other snapshot")
		}
		rows = append(rows, []string{string(d.Kind), d.File, where, d.String()})
	}
	p.table("  ", rows...)
	p.line("  `icetender repair %s --dry-run` shows what can be mended.", v.Table.Argument())
	p.blank()
}
