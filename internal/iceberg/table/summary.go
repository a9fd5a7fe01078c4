package table

import (
	"strconv"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
)

// counters are a snapshot summary's figures, under the specification's keys.
type counters map[string]int64

func (c counters) count(status manifest.Status, f *manifest.File) {
	verb, dataVerb := "added-", "added-"
	if status == manifest.Deleted {
		verb, dataVerb = "removed-", "deleted-"
	}
	size := f.Size
	switch {
	case f.Content == manifest.Data:
		c[dataVerb+"data-files"]++
		c[dataVerb+"records"] += f.Records
	case f.Content == manifest.EqualityDeletes:
		c[verb+"equality-delete-files"]++
		c[verb+"equality-deletes"] += f.Records
	case f.IsVector():
		c[verb+"dvs"]++
		c[verb+"position-deletes"] += f.Records
		size = f.ContentSize
	default:
		c[verb+"position-delete-files"]++
		c[verb+"position-deletes"] += f.Records
	}
	if f.Content != manifest.Data {
		c[verb+"delete-files"]++
	}
	c[verb+"files-size"] += size
}

// properties returns the summary with the table's totals added. Totals that the manifest list does not give are worked
// out from the parent's, if it has them.
func (c counters) properties(parent *table.Snapshot, list []Manifest, created int) map[string]string {
	all := counters{
		"total-data-files": 0, "total-records": 0, "total-delete-files": 0,
		"manifests-created": int64(created), "manifests-kept": int64(len(list) - created),
	}
	for _, m := range list {
		live := m.Files[manifest.Added] + m.Files[manifest.Existing]
		if m.Kind == DeleteManifests {
			all["total-delete-files"] += live
			continue
		}
		all["total-data-files"] += live
		all["total-records"] += m.Rows[manifest.Added] + m.Rows[manifest.Existing]
	}
	for _, what := range []string{"files-size", "position-deletes", "equality-deletes"} {
		before, err := strconv.ParseInt(orZero(parent.Summary).Properties["total-"+what], 10, 64)
		if after := before + c["added-"+what] - c["removed-"+what]; err == nil && after >= 0 {
			all["total-"+what] = after
		}
	}
	properties := map[string]string{}
	for _, figures := range []counters{c, all} {
		for key, n := range figures {
			properties[key] = strconv.FormatInt(n, 10)
		}
	}
	return properties
}
