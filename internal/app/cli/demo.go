package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"icetender/internal/app/demo"
	"icetender/internal/model/units"
)

const (
	demoTable   = "orders"
	demoCommits = 100
)

func (a *app) demoCommand() *cobra.Command {
	var keep bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Build a fragmented table in a temporary folder, and maintain it",
		Args:  takes(0, 0),
		RunE: does(func(ctx context.Context, _ []string) error {
			if a.stackName != "" {
				return misuse("the demo's table is on this machine, where a stack cannot reach it")
			}
			dir, err := os.MkdirTemp("", "icetender-demo-")
			if err == nil {
				dir, err = filepath.Abs(dir)
			}
			if err != nil {
				return err
			}
			a.configPath = filepath.Join(dir, "icetender.yaml")
			if keep {
				defer a.err.line("The demo's folder was kept. Try: cd %s && icetender runs", dir)
			} else {
				defer os.RemoveAll(dir)
			}
			return a.demo(ctx, dir)
		}),
	}
	command.Flags().BoolVar(&keep, "keep", false, "keep the folder, to try other commands on it")
	return command
}

func (a *app) demo(ctx context.Context, dir string) error {
	a.err.line("Writing a table as a streaming job would: %d commits, each with one small file in each of %d partitions.", demoCommits, len(demo.Regions))
	if err := errors.Join(demo.Build(ctx, dir, demoTable, demoCommits), create(a.configPath, []byte(demo.Config(dir)), false)); err != nil {
		return fmt.Errorf("building the demo's table: %w", err)
	}
	rows, cents, err := demo.Total(ctx, dir, demoTable)
	if err != nil {
		return err
	}
	a.err.lines("", "\n$ icetender run")
	err = a.configure(ctx, nil, func(ctx context.Context, at *place, _ []string) error {
		return a.run(ctx, at, nil, runOptions{workerOptions: workerOptions{parallel: 1}})
	})
	if err != nil {
		return err
	}
	rowsAfter, centsAfter, err := demo.Total(ctx, dir, demoTable)
	if err != nil {
		return err
	}
	if rowsAfter != rows || centsAfter != cents {
		return fmt.Errorf("the table had %d rows that sum to %d, and now has %d that sum to %d", rows, cents, rowsAfter, centsAfter)
	}
	a.err.lines("", fmt.Sprintf("\nRead back with iceberg-go: %s rows before and after, with the same sum.\nNext: 'icetender init' starts a configuration for your own tables.", units.Number(rows)))
	return nil
}
