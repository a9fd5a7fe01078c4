// Package importer turns Gravitino's and Polaris's policies and Glue's optimizer settings into icetender.yaml.
//
// It never writes a policy that would delete or rewrite more than its source did. Where it cannot be sure of that, it
// writes the policy with dryRun: true and says why.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"icetender/internal/config"
	"icetender/internal/model/name"
)

// The sources.
const (
	Gravitino = "gravitino"
	Polaris   = "polaris"
	Glue      = "glue"
)

// Formats are the values of Options.From.
var Formats = []string{Gravitino, Polaris, Glue}

// Input is one file of JSON: an API's reply, a list of them, or several one after another.
type Input struct {
	Name string
	Data []byte
}

// Options say what the sources do not.
type Options struct {
	// From, if set, is the only format accepted. Otherwise each input's format is detected from its keys.
	From string
	// Catalog is the catalog's name in the result. The default is the first part of Attach, or lake.
	Catalog string
	// Attach is for policies whose source names no target.
	Attach []string
	// URI is the REST catalog's address, for Gravitino and Polaris.
	URI string
}

// Result is a configuration, and a line for each thing that was not carried over or needs a look.
type Result struct {
	YAML     []byte
	Policies int
	Notes    []string
}

// rule is a policy that is being converted.
type rule struct {
	name, kind, format string
	// source names the original in notes.
	source string
	// target is the parts of a name below the catalog. Empty but not nil, it is the catalog itself.
	target        []string
	glueID        string
	disabled, dry bool
	commit        bool
	trigger       string
	options       [][2]string
	notes         []string
}

func (r *rule) set(key, value string) { r.options = append(r.options, [2]string{key, value}) }

func (r *rule) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// dryRunBecause makes the policy a dry run, because as it stands it might do more than its source did.
func (r *rule) dryRunBecause(format string, args ...any) {
	r.dry = true
	r.note(format+"; it has dryRun: true until you have checked this", args...)
}

// leftovers notes the keys that were not read. A policy that deletes becomes a dry run, because any of those keys might
// have protected something.
func (r *rule) leftovers(objects ...*object) {
	for _, o := range objects {
		for _, key := range o.unread() {
			if r.kind == expiry || r.kind == orphans {
				r.dryRunBecause("%s is not carried over", key)
			} else {
				r.note("%s is not carried over", key)
			}
		}
	}
}

const (
	compaction = "compaction"
	manifests  = "manifest-rewrite"
	expiry     = "snapshot-expiry"
	orphans    = "orphan-cleanup"
)

type importer struct {
	Options
	file  string
	rules []*rule
	notes []string
	// faults are values that could not be read. If there is any, Convert produces no configuration.
	faults []error
}

func (im *importer) note(format string, args ...any) {
	im.notes = append(im.notes, fmt.Sprintf(format, args...))
}

// Convert reads every policy and optimizer that it finds in the inputs.
func Convert(inputs []Input, opts Options) (Result, error) {
	if err := opts.settle(); err != nil {
		return Result{}, err
	}
	im := &importer{Options: opts}
	for _, input := range inputs {
		im.file = input.Name
		documents, err := im.decode(input.Data, 1)
		if err != nil {
			return Result{}, err
		}
		before := len(im.rules) + len(im.notes) + len(im.faults)
		if im.walk(documents); len(im.rules)+len(im.notes)+len(im.faults) == before {
			return Result{}, fmt.Errorf("%s: found no policy or optimizer of %s; expected the JSON that its API returns",
				input.Name, cmp.Or(opts.From, "Gravitino, Polaris or Glue"))
		}
	}
	if len(im.faults) > 0 {
		return Result{}, errors.Join(im.faults[:min(len(im.faults), 50)]...)
	}
	if len(im.rules) == 0 {
		return Result{}, fmt.Errorf("nothing could be carried over:\n%s", strings.Join(im.notes, "\n"))
	}
	return im.write()
}

func (o *Options) settle() error {
	if o.From = strings.ToLower(o.From); o.From != "" && !slices.Contains(Formats, o.From) {
		return fmt.Errorf("cannot import from %q; expected one of %s", o.From, strings.Join(Formats, ", "))
	}
	for _, written := range o.Attach {
		pattern, err := name.ParsePattern(written)
		if err != nil {
			return err
		}
		if o.Catalog = cmp.Or(o.Catalog, pattern.Catalog()); o.Catalog != pattern.Catalog() {
			return fmt.Errorf("%q does not start with the catalog's name, %s", written, o.Catalog)
		}
	}
	if o.Catalog = cmp.Or(o.Catalog, "lake"); config.Slug(o.Catalog, nil) != o.Catalog {
		return fmt.Errorf("%q cannot name a catalog; use letters, digits, dashes and underscores", o.Catalog)
	}
	return nil
}

// walk looks through wrappers, such as a list reply or a CloudFormation template, for what it knows.
func (im *importer) walk(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			im.walk(item)
		}
	case *object:
		for i, read := range []func(*object) bool{im.gravitino, im.polaris, im.glue} {
			if (im.From == "" || im.From == Formats[i]) && read(v) {
				return
			}
		}
		for _, key := range []string{"next-page-token", "NextToken"} {
			if v.text(key) != "" {
				im.note("%s is one page of a longer list: fetch the others and import them together", im.file)
			}
		}
		for _, m := range v.members {
			im.walk(m.value)
		}
	}
}

func (im *importer) add(format, kind, policyName, source string) *rule {
	r := &rule{format: format, kind: kind, name: policyName, source: source}
	im.rules = append(im.rules, r)
	return r
}
