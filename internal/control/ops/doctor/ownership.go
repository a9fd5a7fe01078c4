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
	// namedProblems is how many of each kind get a finding of their own.
	namedProblems = 20
)

// checkOwnership names the tables that keep expiry and orphan cleanup from deleting, and those that they cannot protect.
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
		v.add(Warning, "coverage", nil, "Check again after a dry run of expiry or orphan cleanup, which stores what it learns of them.",
			"there was no time to see whether every table can be examined for shared files")
	}
	for _, placed := range []bool{false, true} {
		severity, format := Error, "no file is deleted while the place of %s is not known: %s"
		advice := "Let these credentials list and load it. If it shares no file with a maintained table, list it under this catalog's unrelated."
		if placed {
			severity, format = Warning, "files that %s has imported from a maintained table would not be kept for it, since it cannot be read: %s"
			advice = "Let these credentials read its metadata folder, or repair it. If it has imported none, list it under this catalog's unrelated."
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
			v.add(severity, "ownership", rest, advice, "the same holds for %s", some(rest))
		}
	}
}
