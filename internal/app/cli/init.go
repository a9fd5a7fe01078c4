package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"icetender/internal/config"
)

func (a *app) initCommand() *cobra.Command {
	var from string
	var blank, force bool
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a first configuration",
		Long: `Write a first configuration. If there is a .pyiceberg.yaml (in $PYICEBERG_HOME, your home
folder or this one), its catalogs are carried over. Its secrets are not copied.`,
		Args: takes(0, 0),
		RunE: does(func(context.Context, []string) error {
			if from == "" && !blank {
				from = config.FindPyIceberg()
			}
			text, notes, err := config.Starter(), []string(nil), error(nil)
			if from != "" {
				if text, notes, err = config.StarterFrom(from); err != nil {
					return misuse("%w", err)
				}
			}
			if err := create(a.configPath, text, force); err != nil {
				return err
			}
			if a.json {
				result := map[string]any{"config": a.configPath, "from": nil, "notes": orEmpty(notes)}
				if from != "" {
					result["from"] = from
				}
				return a.out.json(result)
			}
			if from == "" {
				a.out.line("Wrote %s. Put your catalog in it, then try 'icetender run --dry-run'.", a.configPath)
			} else {
				a.out.line("Wrote %s from %s. Look it over, then try 'icetender run --dry-run'.", a.configPath, from)
			}
			for _, note := range notes {
				a.out.line("  - %s", note)
			}
			return nil
		}),
	}
	command.Flags().StringVar(&from, "from-pyiceberg", "", "start from this PyIceberg configuration `file`")
	command.Flags().BoolVar(&blank, "blank", false, "start from the example, even if there is a PyIceberg configuration")
	command.Flags().BoolVar(&force, "force", false, "overwrite an existing configuration")
	command.MarkFlagsMutuallyExclusive("from-pyiceberg", "blank")
	return command
}

// create writes a new file, and an existing one only if forced.
func create(path string, text []byte, force bool) error {
	mode := os.O_EXCL
	if force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return misuse("%s is already there; --force overwrites it", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
