package doctor

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const tablesAtOnce = 8

// examined is what the checks need of a table, without its metadata, which can be large.
type examined struct {
	name     name.Table
	policies []policy.Policy
	err      error

	location string
	// folders are the location and, if the table names another, the folder for its data files.
	folders      []string
	manifestList string
	files        storage.FS
	managed      catalog.Management
	// trash is nil if it could not be listed.
	trash *trash.Trash
}

func (t examined) has(kind string) bool {
	return slices.ContainsFunc(t.policies, func(p policy.Policy) bool { return p.Type == kind })
}

// find lists the tables that the profile's policies are attached to. It then adds as many of the catalog's other tables
// as the limit allows, because those may share a location with the first.
func (v *visit) find(ctx context.Context, c *catalog.Catalog, profile string) (names []name.Table, err error) {
	var patterns []string
	for _, p := range v.attached() {
		if v.profileOf(p) == profile {
			patterns = append(patterns, p.Attach...)
		}
	}
	scopes := slices.DeleteFunc(v.config.ScopesOf(patterns...), func(s policy.Scope) bool { return s.Catalog != v.catalog.Name })
	seen, cut := map[string]bool{}, false
	take := func(t name.Table) bool {
		if !seen[t.String()] {
			if cut = cut || len(names) == v.MaxTables; !cut {
				seen[t.String()], names = true, append(names, t)
			}
		}
		return !cut
	}
	list := func(namespace []string) (found bool, err error) {
		for listed, err := range c.Tables(ctx, namespace, "") {
			if found = true; err != nil || !take(listed.Table) {
				return found, err
			}
		}
		return found, nil
	}
	for _, scope := range scopes {
		t, single := scope.Single()
		if !single {
			if _, err := list(scope.Namespace); err != nil {
				return nil, err
			}
			continue
		}
		// If there is no table of that name, it may be a namespace.
		if _, err := c.Locate(ctx, t); outcome.CodeOf(err) == outcome.CodeTableMissing {
			if found, _ := list(t.Parts()[1:]); found {
				continue
			}
		}
		take(t)
	}
	if _, err := list(nil); err != nil && len(names) == 0 {
		return nil, err
	} else if err != nil {
		v.add(Warning, "coverage", nil, "Let these credentials list the catalog, or make sure that no other table shares a location with one that is cleaned.",
			"tables that no policy is attached to were not examined: %v", err)
	}
	if cut {
		v.add(Warning, "coverage", nil, "Raise --max-tables, or check the rest with a configuration that attaches fewer namespaces.", "only the first %s %s examined", units.Count(v.MaxTables, "table"), units.Plural(v.MaxTables, "was", "were"))
	}
	return names, nil
}

// examine loads the tables. It reports those that cannot be loaded if a policy applies to them, and leaves them out.
func (v *visit) examine(ctx context.Context, c *catalog.Catalog, names []name.Table) []examined {
	tables := make([]examined, len(names))
	var group errgroup.Group
	group.SetLimit(tablesAtOnce)
	for i, n := range names {
		selection := v.config.Nearest(n)
		if err := selection.Err(); err != nil {
			v.add(Error, "policies", []string{n.String()}, "Exclude the table from one of the two policies, or attach one nearer to it.", "%v", err)
		}
		tables[i] = examined{name: n, policies: selection.Policies()}
		group.Go(func() error {
			tables[i].load(ctx, c)
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(tables, func(t examined) bool {
		if t.err != nil && len(t.policies) > 0 {
			advice := adviceFor(t.err, v.catalog)
			if t.managed.LakeFormation {
				advice = lakeFormationAdvice
			}
			v.add(Error, "table", []string{t.name.String()}, advice, "%v", t.err)
		}
		return t.err != nil
	})
}

func (t *examined) load(ctx context.Context, c *catalog.Catalog) {
	if len(t.policies) > 0 {
		t.managed = c.Management(ctx, t.name)
	}
	loaded, err := c.Load(ctx, t.name)
	if t.err = err; err != nil {
		return
	}
	t.files, t.location = loaded.Files, strings.TrimRight(loaded.Metadata.Location(), "/")
	if !inTableBucket(t.location) {
		t.trash, _ = trash.List(ctx, t.files, t.location) // The probe of the table's files says why a listing fails.
	}
	t.folders = []string{t.location}
	if data := table.DataFolder(t.location, loaded.Metadata.Properties()); data != t.location && data != t.location+"/data" {
		t.folders = append(t.folders, data)
	}
	if snapshot := loaded.Metadata.CurrentSnapshot(); snapshot != nil {
		t.manifestList = snapshot.ManifestList
	}
}
