package cli

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"icetender/internal/maintenance/runner"
)

// addCompletion adds cobra's completion command, and makes a misspelt shell an error. By default cobra would print the
// help and succeed.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error {
			return misuse("completion takes a shell: bash, zsh, fish or powershell")
		}
	}
}

func typeNames() (names []string) {
	for _, spec := range runner.Specs() {
		names = append(names, spec.Name)
	}
	return names
}

// completeNames offers what the configuration names and the tables that have had runs. It reaches no catalog.
func (a *app) completeNames(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if cfg, _, err := a.readConfig(); err == nil {
		names = slices.Collect(maps.Keys(cfg.Catalogs))
		for _, p := range cfg.Policies {
			names = append(names, p.Attach...)
		}
	}
	a.peek(command, func(at *place) error {
		fleet, err := at.State.Fleet(command.Context())
		for _, health := range fleet {
			names = append(names, health.Table.String())
		}
		return err
	})
	return offer(names)
}

func (a *app) completeRuns(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	a.peek(command, func(at *place) error {
		runs, err := at.State.Recent(command.Context(), 50)
		for _, r := range runs {
			ids = append(ids, r.ID)
		}
		return err
	})
	return offer(ids)
}

func (a *app) completePolicies(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if cfg, _, err := a.readConfig(); err == nil {
		for _, p := range cfg.Policies {
			names = append(names, p.Name)
		}
	}
	return offer(names)
}

// peek reads the local state if it already exists. Completion must not create one, and has no way to report an error.
func (a *app) peek(command *cobra.Command, read func(*place) error) {
	folder, _ := a.stateFolder()
	if _, err := os.Stat(folder); err == nil && a.stackName == "" {
		_ = a.open(command.Context(), read)
	}
}

func offer(words []string) ([]string, cobra.ShellCompDirective) {
	slices.Sort(words)
	words = slices.DeleteFunc(slices.Compact(words), func(word string) bool { return strings.ContainsFunc(word, isControl) })
	return words, cobra.ShellCompDirectiveNoFileComp
}
