// Package doctor checks that a configuration's catalogs and files can be used, and looks for what would get in the way.
package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Severity is how much a finding matters.
type Severity string

// The severities. An Error means that runs will fail.
const (
	OK      Severity = "ok"
	Warning Severity = "warning"
	Error   Severity = "error"
)

// Finding is the result of one check.
type Finding struct {
	Severity Severity `json:"severity"`
	Catalog  string   `json:"catalog"`
	// Check is a code for programs: catalog, table, read, list, write, delete, commit, policies, lake-formation,
	// s3-tables, glue-optimizer, shared-location, ownership, trash, lifecycle, spark, stack, quota or coverage.
	Check string `json:"check"`
	// Tables are those that it is about, if any.
	Tables  []string `json:"tables,omitempty"`
	Message string   `json:"message"`
	// Advice says what to do. Only an OK finding has none.
	Advice string `json:"advice,omitempty"`
}

// DefaultMaxTables is how many tables of a catalog are examined unless Options says otherwise.
const DefaultMaxTables = 1000

// Options are all optional.
type Options struct {
	// Pool opens the catalogs.
	Pool *catalog.Pool
	// SparkUnreachable is supervisor.Cluster's Unreachable, where there is a cluster.
	SparkUnreachable func(policy.Catalog) string
	// Stack is nil unless the work is done by a stack on AWS.
	Stack     *Stack
	MaxTables int
	// Archive holds the ownership index that runs have stored, which is only read.
	Archive maintenance.Archive
}

// Check examines each catalog, under each auth profile that reaches it. It changes no table: all that it
// writes is a few small probe files in each bucket or disk, which it deletes again.
func Check(ctx context.Context, config *policy.Config, options Options) []Finding {
	if options.Pool == nil {
		options.Pool = &catalog.Pool{}
		defer options.Pool.Close()
	}
	if options.MaxTables == 0 {
		options.MaxTables = DefaultMaxTables
	}
	var findings []Finding
	var all []examined
	index := ownership.NewIndex(options.Pool, options.Archive)
	for _, key := range slices.Sorted(maps.Keys(config.Catalogs)) {
		v := &visit{Options: options, config: config, catalog: config.Catalogs[key]}
		all = append(all, v.run(ctx)...)
		v.checkOwnership(ctx, index)
		findings = append(findings, v.findings...)
	}
	if options.Stack != nil {
		findings = append(findings, options.Stack.checkQuotas(ctx)...)
	}
	return append(findings, sharedLocations(all)...)
}

// Failed says whether any finding is an Error.
func Failed(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error })
}

// visit runs the checks on one catalog, and collects their findings.
type visit struct {
	Options
	config   *policy.Config
	catalog  policy.Catalog
	findings []Finding
}

func (v *visit) add(severity Severity, check string, tables []string, advice, format string, args ...any) {
	// A table is examined under each profile that reaches its catalog, and a bucket in several folders.
	f := Finding{severity, v.catalog.Name, check, tables, fmt.Sprintf(format, args...), advice}
	if check == "catalog" || !slices.ContainsFunc(v.findings, func(earlier Finding) bool { return earlier.Message == f.Message }) {
		v.findings = append(v.findings, f)
	}
}

func (v *visit) run(ctx context.Context) (all []examined) {
	v.checkSpark()
	for i, profile := range v.profiles() {
		as := ""
		if profile != "" {
			as = " with auth profile " + profile
		}
		c, err := v.Pool.Open(ctx, policy.Access{Catalog: v.catalog, Auth: v.config.Auth[profile]})
		var names []name.Table
		if err == nil {
			names, err = v.find(ctx, c, profile)
		}
		if err != nil {
			v.add(Error, "catalog", nil, adviceFor(err, v.catalog), "%v", err)
			continue
		}
		tables := v.examine(ctx, c, names)
		maintained := slices.DeleteFunc(slices.Clone(tables), func(t examined) bool { return len(t.policies) == 0 })
		v.add(OK, "catalog", nil, "", "reached%s; policies apply to %s of the %s examined", as, units.Number(len(maintained)), units.Count(len(tables), "table"))
		if len(maintained) == 0 && i == 0 && len(tables) == len(names) {
			v.add(Warning, "policies", nil, "Attach a policy to a table of this catalog. If one is attached already, the catalog may be hiding tables to which these credentials have no access.",
				"no policy applies to any table that was found, so access to files was not checked")
		}
		v.checkFiles(ctx, maintained)
		v.checkCommits(ctx, c, maintained)
		v.checkReach(maintained, v.config.Auth[profile])
		v.checkManaged(maintained)
		v.checkLifecycle(ctx, maintained)
		v.checkTrash(tables)
		all = append(all, tables...)
	}
	return all
}

// attached returns the enabled policies that are attached to something in this catalog.
func (v *visit) attached() (policies []policy.Policy) {
	for _, p := range v.config.Policies {
		if p.Enabled && slices.ContainsFunc(v.config.Scopes(p), func(s policy.Scope) bool { return s.Catalog == v.catalog.Name }) {
			policies = append(policies, p)
		}
	}
	return policies
}

func (v *visit) profileOf(p policy.Policy) string {
	if p.Auth != "" {
		return p.Auth
	}
	return v.catalog.Auth
}

func (v *visit) profiles() (profiles []string) {
	for _, p := range v.attached() {
		profiles = append(profiles, v.profileOf(p))
	}
	if slices.Sort(profiles); len(profiles) == 0 {
		return []string{v.catalog.Auth}
	}
	return slices.Compact(profiles)
}

func (v *visit) checkSpark() {
	if v.SparkUnreachable == nil {
		return
	}
	why := v.SparkUnreachable(v.catalog)
	var needing, fallingBack []string
	for _, p := range v.attached() {
		if p.Engine == policy.Spark {
			needing = append(needing, p.Name)
		} else if p.Engine != policy.Native && p.Type == "compaction" {
			fallingBack = append(fallingBack, p.Name)
		}
	}
	switch {
	case why == "":
	case len(needing) > 0:
		v.add(Error, "spark", nil, "Let Spark reach the catalog, or give these policies engine: native.",
			"Spark cannot reach this catalog, and %s cannot run without it: %s", strings.Join(needing, ", "), why)
	case len(fallingBack) > 0:
		v.add(Warning, "spark", nil, "Let Spark reach the catalog, or set engine: native if you do not want Spark.",
			"Spark cannot reach this catalog, so %s cannot hand over large or unsupported work: %s", strings.Join(fallingBack, ", "), why)
	}
}

func adviceFor(err error, c policy.Catalog) string {
	switch outcome.CodeOf(err) {
	case outcome.CodeSecretUnresolved:
		return "Set the variable, or create the secret and allow secretsmanager:GetSecretValue on it."
	case outcome.CodeAccessDenied:
		if strings.Contains(err.Error(), "Lake Formation") {
			return lakeFormationAdvice
		}
		return c.Traits().IfDenied
	case outcome.CodeTableMissing, outcome.CodeNotIceberg:
		return "Correct the name in attach, or add the table to exclude."
	case outcome.CodeMetadataUnreadable:
		return "Allow these credentials to read the table's folder. If the file is gone, repair or drop the table, or add it to exclude."
	}
	return c.Traits().IfUnreachable
}
