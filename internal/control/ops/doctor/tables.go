package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"icetender/internal/control/scheduler"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/orphans"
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
	folders []string
	// places are where its policies would write.
	places       []place
	manifestList string
	files        storage.FS
	managed      catalog.Management
	// trash is nil if it could not be listed.
	trash *trash.Trash
}

func (t examined) has(kind string) bool {
	return slices.ContainsFunc(t.policies, func(p policy.Policy) bool { return p.Type == kind })
}

func commits(p policy.Policy) bool { return p.Type != orphans.Name }

func trashes(p policy.Policy) bool {
	return (p.Type == orphans.Name || p.Type == expiry.Name) && gc.TrashPeriod(p.Options) > 0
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
		scope := policy.Scope{Catalog: v.catalog.Name, Namespace: namespace}
		for listed, err := range scheduler.List(ctx, v.Pool, policy.Access{Catalog: v.catalog, Auth: v.config.Auth[profile]}, scope, "") {
			if part, is := errors.AsType[*name.Unlisted](err); is {
				v.unlisted(part)
			} else if found = true; err != nil || !take(listed.Table) {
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

// unlisted reports a namespace that the catalog refuses to list.
func (v *visit) unlisted(part *name.Unlisted) {
	if slices.ContainsFunc(v.attached(), func(p policy.Policy) bool { return v.config.MayReach(p, part.Parts) }) {
		v.add(Error, "catalog", nil, "Grant access to it, or add it to the policies' exclude.", "%v", part)
	} else {
		v.add(Warning, "coverage", nil, "Let these credentials list it, or make sure that none of its tables shares a location with one that is cleaned.", "%v", part)
	}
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
		t.trash, _ = trash.Of(ctx, loaded) // The probe of the table's files says why a listing fails.
	}
	t.folders = []string{t.location}
	if data := table.DataFolder(t.location, loaded.Metadata.Properties()); data != t.location && data != t.location+"/data" {
		t.folders = append(t.folders, data)
	}
	t.places = []place{{folder: catalog.MetadataFolder(loaded.Metadata), suffix: "-m0.avro"}}
	if t.has(compaction.Name) {
		t.places = append(t.places, place{folder: table.DataFolder(t.location, loaded.Metadata.Properties()), suffix: ".parquet"})
	}
	if slices.ContainsFunc(t.policies, trashes) {
		t.places = append(t.places, place{t.location + "/" + strings.TrimSuffix(trash.Folder, "/"), ".tmp", " Or set trash: 0s, so that files are deleted for good."})
	}
	if snapshot := loaded.Metadata.CurrentSnapshot(); snapshot != nil {
		t.manifestList = snapshot.ManifestList
	}
}
