package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"icetender/internal/maintenance/runner"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

// Difference is one catalog, auth profile, group or policy that is added, removed or changed.
type Difference struct {
	Action string      `json:"action"`
	Kind   string      `json:"kind"`
	Name   string      `json:"name"`
	Keys   []KeyChange `json:"keys"`
}

// KeyChange is one key of a Difference. From is nil for a key that is added, and To for one that is removed.
type KeyChange struct {
	Key  string  `json:"key"`
	From *string `json:"from"`
	To   *string `json:"to"`
}

type section struct{ kind, name string }

// Diff compares two configurations that hold no literal secret.
func Diff(from, to *policy.Config) (all []Difference) {
	before, after := flatten(from), flatten(to)
	for _, s := range keysOfBoth(before, after, func(a, b section) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name)) }) {
		d := Difference{Action: "change", Kind: s.kind, Name: s.name, Keys: []KeyChange{}}
		if before[s] == nil {
			d.Action = "add"
		} else if after[s] == nil {
			d.Action = "remove"
		}
		for _, key := range keysOfBoth(before[s], after[s], strings.Compare) {
			if before[s][key] != after[s][key] {
				d.Keys = append(d.Keys, KeyChange{key, orNull(before[s][key]), orNull(after[s][key])})
			}
		}
		if len(d.Keys) > 0 || d.Action != "change" {
			all = append(all, d)
		}
	}
	if was, is := order(from, to), order(to, from); was != is {
		all = append(all, Difference{Action: "change", Kind: "order", Name: "of policies", Keys: []KeyChange{{"policies", &was, &is}}})
	}
	return all
}

// order lists, in cfg's order, the policies that both configurations have. Policies of one type run in that order, so a
// change to it is a difference.
func order(cfg, other *policy.Config) string {
	var names []string
	for _, p := range cfg.Policies {
		if _, shared := other.Policy(p.Name); shared {
			names = append(names, p.Name)
		}
	}
	return strings.Join(names, ", ")
}

func keysOfBoth[K comparable, V any](a, b map[K]V, compare func(K, K) int) []K {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))), compare))
}

// flatten writes each section's keys as the file does. A key at its default is "".
func flatten(cfg *policy.Config) map[section]map[string]string {
	flat := map[section]map[string]string{}
	for key, c := range cfg.Catalogs {
		flat[section{"catalog", key}] = with(map[string]string{"type": c.Kind, "auth": c.Auth, "poll": interval(c.Poll), "unrelated": strings.Join(c.Unrelated, ", ")}, "", c.Properties)
	}
	for key, profile := range cfg.Auth {
		flat[section{"auth", key}] = with(map[string]string{}, "", profile)
	}
	for key, g := range cfg.Groups {
		flat[section{"group", key}] = map[string]string{
			"maxSparkJobs": unless(g.MaxSparkJobs, 0), "dailyBudgetUsd": unless(g.DailyBudgetUSD, 0), "window": g.Window, "timeZone": g.TimeZone,
		}
	}
	for _, p := range cfg.Policies {
		keys := map[string]string{
			"type": p.Type, "attach": strings.Join(p.Attach, ", "), "exclude": strings.Join(p.Exclude, ", "),
			"enabled": unless(p.Enabled, true), "commitTrigger": unless(p.CommitTrigger, false), "timeTrigger": p.TimeTrigger,
			"timeZone": p.TimeZone, "engine": unless(p.Engine, policy.Auto), "dryRun": unless(p.DryRun, false),
			"batchSize": unless(p.BatchSize, 1), "auth": p.Auth, "priority": unless(p.Priority, 0), "group": p.Group,
		}
		if p.MinInterval != nil {
			keys["minInterval"] = cmp.Or(interval(*p.MinInterval), "0s")
		}
		flat[section{"policy", p.Name}] = with(with(keys, "options.", displayed(p)), "jobOptions.", p.JobOptions)
	}
	return flat
}

// displayed formats a policy's options as people write them, such as 7d or 256 MiB, where that loses no precision.
func displayed(p policy.Policy) map[string]string {
	options := maps.Clone(p.Options)
	for _, spec := range runner.Specs() {
		for _, option := range spec.Options {
			switch {
			case spec.Name != p.Type || !p.Options.Has(option.Key):
			case option.Kind == policy.Duration:
				options[option.Key] = cmp.Or(interval(p.Options.Duration(option.Key)), "0s")
			case option.Kind == policy.Size:
				short := units.FormatSize(p.Options.Int(option.Key))
				if size, _ := units.ParseSize(short); size == p.Options.Int(option.Key) {
					options[option.Key] = short
				}
			}
		}
	}
	return options
}

func interval(d time.Duration) string {
	if d == 0 {
		return ""
	}
	if back, _ := units.ParseDuration(units.FormatDuration(d)); back == d {
		return units.FormatDuration(d)
	}
	return d.String()
}

func with(keys map[string]string, prefix string, more map[string]string) map[string]string {
	for key, value := range more {
		keys[prefix+key] = cmp.Or(value, `""`)
	}
	return keys
}

func unless[T comparable](value, usual T) string {
	if value == usual {
		return ""
	}
	return fmt.Sprint(value)
}

// orNull makes JSON write null and not "".
func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
