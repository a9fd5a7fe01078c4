package doctor

import (
	"fmt"
	"slices"
	"strings"

	"icetender/internal/iceberg/storage/drivers"
)

const lakeFormationAdvice = "In Lake Formation, grant these credentials SELECT, INSERT, DELETE, ALTER and DESCRIBE on the table. " +
	"Also give them access to its S3 folder in IAM: icetender does not use Lake Formation's temporary credentials."

// optimizerTypes maps each of Glue's optimizers to the type that does the same work.
var optimizerTypes = map[string]string{"compaction": "compaction", "retention": "snapshot-expiry", "orphan_file_deletion": "orphan-cleanup"}

func inTableBucket(location string) bool { return strings.HasSuffix(storeOf(location), "--table-s3") }

// checkManaged warns of other services that govern or maintain the same tables.
func (v *visit) checkManaged(tables []examined) {
	var governed, inBuckets, unknown []string
	for _, t := range tables {
		n := t.name.String()
		if t.managed.LakeFormation {
			governed = append(governed, n)
		}
		if inTableBucket(t.location) {
			inBuckets = append(inBuckets, n)
		}
		if t.managed.OptimizersUnknown {
			unknown = append(unknown, n)
		}
		for _, optimizer := range t.managed.Optimizers {
			if kind := optimizerTypes[optimizer]; t.has(kind) {
				v.add(Warning, "glue-optimizer", []string{n},
					"Disable the optimizer (aws glue update-table-optimizer), or exclude the table from the policy.",
					"Glue's %s optimizer and a %s policy both work on %s: they will conflict, and you will pay for both", optimizer, kind, n)
			}
		}
	}
	if len(governed) > 0 {
		v.add(Warning, "lake-formation", governed, lakeFormationAdvice, "Lake Formation governs %s", some(governed))
	}
	if len(inBuckets) > 0 {
		v.add(Warning, "s3-tables", inBuckets, "Add them to exclude. To compact them with icetender, turn off their own maintenance and attach only compaction.",
			"S3 Tables maintains %s itself, and lets no one else list or delete files, so expiry and orphan cleanup cannot work", some(inBuckets))
	}
	if len(unknown) > 0 {
		v.add(Warning, "glue-optimizer", unknown, "Allow glue:GetTableOptimizer and check again, or look in Glue's console.",
			"could not find out whether Glue's optimizers work on %s", some(unknown))
	}
}

func some(tables []string) string {
	const shown = 3
	if len(tables) <= shown {
		return strings.Join(tables, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(tables[:shown], ", "), len(tables)-shown)
}

// tenant is a table with one of its folders.
type tenant struct {
	folder string
	examined
}

// sharedLocations finds tables in one folder, or in a folder under another's, across all catalogs.
func sharedLocations(tables []examined) (findings []Finding) {
	var tenants []tenant
	for _, t := range tables {
		for _, folder := range t.folders {
			tenants = append(tenants, tenant{drivers.Identity(folder) + "/", t})
		}
	}
	slices.SortStableFunc(tenants, func(a, b tenant) int { return strings.Compare(a.folder, b.folder) })
	for len(tenants) > 0 {
		outer := tenants[0]
		var names []string
		maintained, same := false, false
		for ; len(tenants) > 0 && strings.HasPrefix(tenants[0].folder, outer.folder); tenants = tenants[1:] {
			t := tenants[0]
			if n := t.name.String(); !slices.Contains(names, n) {
				same = same || len(names) > 0 && t.folder == outer.folder
				names = append(names, n)
			}
			maintained = maintained || len(t.policies) > 0
		}
		if len(names) < 2 || !maintained {
			continue
		}
		finding := Finding{
			Severity: Warning, Catalog: outer.name.Catalog, Check: "shared-location", Tables: names,
			Message: fmt.Sprintf("%s also contains the folder of %s", outer.folder, some(names[1:])),
			Advice:  "Give each table a folder of its own. Until then, exclude " + names[0] + " from orphan cleanup, in every tool.",
		}
		if same {
			finding.Message = fmt.Sprintf("%s share the folder %s, so each one's files look like the other's orphans", some(names), outer.folder)
			finding.Advice = "Give each table a folder of its own. Until then, exclude them from orphan cleanup, in every tool. If one was registered from the other's metadata, exclude them from snapshot expiry too."
		}
		findings = append(findings, finding)
	}
	return findings
}
