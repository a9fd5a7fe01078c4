package doctor

import (
	"context"
	"slices"
	"time"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/model/policy"
)

const (
	// indexTime is how long one catalog's tables are examined for shared files.
	indexTime = time.Minute
	// namedProblems is how many tables with each kind of problem get a finding of their own. The rest share one.
	namedProblems = 20
)

// checkOwnership reports the tables that stop expiry and orphan cleanup from deleting anything, and the tables whose
// files they cannot protect.
func (v *visit) checkOwnership(ctx context.Context, index *ownership.Index) {
	deletes := slices.ContainsFunc(v.config.Policies, func(p policy.Policy) bool {
		return p.Enabled && (p.Type == "snapshot-expiry" || p.Type == "orphan-cleanup")
	})
	if !deletes || slices.ContainsFunc(v.findings, func(f Finding) bool { return f.Check == "catalog" && f.Severity == Error }) {
		return
	}
	began := time.Now()
	access := policy.Access{Catalog: v.catalog, Auth: v.config.Auth[v.profiles()[0]]}
	problems, all, err := index.Problems(ctx, maintenance.Pass{Began: began, Access: access, Yield: func() bool { return time.Since(began) > indexTime }})
	if err != nil || !all {
		v.add(Warning, "coverage", nil, "Check again after a dry run of expiry or orphan cleanup, which stores what it learns about the tables and so makes this check faster.",
			"the check for files that tables share did not reach every table")
	}
	for _, placed := range []bool{false, true} {
		severity, format := Error, "expiry and orphan cleanup delete no files while the location of %s is unknown: %s"
		advice := "Let these credentials list and load it. If it shares no file with a maintained table, add it to this catalog's unrelated list."
		if placed {
			severity, format = Warning, "%s cannot be read, so any files that it has imported from a maintained table are not protected from deletion: %s"
			advice = "Let these credentials read its metadata folder, or repair it. If it has imported no files, add it to this catalog's unrelated list."
		}
		var rest []string
		named := 0
		for _, p := range problems {
			if p.Placed != placed {
				continue
			} else if named++; named > namedProblems {
				rest = append(rest, p.Name)
			} else {
				v.add(severity, "ownership", []string{p.Name}, advice, format, p.Name, p.Text)
			}
		}
		if len(rest) > 0 {
			v.add(severity, "ownership", rest, advice, "the same is true of %s", some(rest))
		}
	}
}
