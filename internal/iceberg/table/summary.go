package table

import (
	"maps"
	"strconv"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
)

const removedEqualityFiles = "removed-equality-delete-files"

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

// Changes is the figures of a summary for a snapshot that adds some files and removes others.
func Changes(added, removed []*Entry) map[string]string {
	c := counters{}
	for _, e := range added {
		c.count(manifest.Added, &e.File)
	}
	for _, e := range removed {
		c.count(manifest.Deleted, &e.File)
	}
	return c.texts()
}

func (c counters) texts() map[string]string {
	texts := map[string]string{}
	for key, n := range c {
		texts[key] = strconv.FormatInt(n, 10)
	}
	return texts
}

// properties returns the summary with the table's totals added. Totals that the manifest list does not give are worked
// out from the parent's, if it has them.
func (c counters) properties(parent *table.Snapshot, list []Manifest, created int) map[string]string {
	all := listedTotals(list)
	all["manifests-created"], all["manifests-kept"] = int64(created), int64(len(list)-created)
	for _, what := range []string{"files-size", "position-deletes", "equality-deletes"} {
		before, err := strconv.ParseInt(orZero(parent.Summary).Properties["total-"+what], 10, 64)
		if after := before + c["added-"+what] - c["removed-"+what]; err == nil && after >= 0 {
			all["total-"+what] = after
		}
	}
	properties := c.texts()
	maps.Copy(properties, all.texts())
	return properties
}

// listedTotals are the totals that a manifest list gives by itself.
func listedTotals(list []Manifest) counters {
	var tally manifest.Tally
	for i := range list {
		tally.Add(&list[i])
	}
	data, deletes := tally.Live[DataManifests], tally.Live[DeleteManifests]
	return counters{"total-data-files": data.Files, "total-records": data.Rows, "total-delete-files": deletes.Files}
}
