package importer

import (
	"strings"

	"icetender/internal/model/name"
)

const gravitinoExpiry = "builtin-iceberg-expire-snapshots"

func (im *importer) gravitino(o *object) bool {
	if o.has("jobTemplateName") {
		im.gravitinoJob(o)
		return true
	}
	// Polaris spells its key policy-type, which folds to the same, but its types have a dot.
	if !o.has("policyType") || strings.Contains(o.text("policyType"), ".") {
		return false
	}
	source := "Gravitino policy " + o.text("name")
	if kind := o.text("policyType"); fold(kind) != "systemicebergcompaction" {
		im.note("%s: its type, %s, has no counterpart, so it is left out", source, kind)
		return true
	}
	r := im.add(Gravitino, compaction, o.text("name"), source)
	enabled, set := o.boolean("enabled")
	r.disabled = set && !enabled

	content := o.object("content")
	rewrite := content.object("rewriteOptions")
	r.sparkOptions(rewrite)
	if !rewrite.has("delete-file-threshold") && r.count("delete-file-threshold", content, "minDeleteFileNumber") {
		r.note("minDeleteFileNumber counted a partition's delete files, and delete-file-threshold counts one data file's")
	}
	r.note("Gravitino picks partitions by how far their file sizes are from the target; icetender takes those with at least min-input-files small files")
	o.skip("comment", "audit", "inherited")
	content.skip("supportedObjectTypes")
	r.leftovers(o, content, rewrite)
	return true
}

// gravitinoJob reads a request to run a job, which is how Gravitino expires snapshots.
func (im *importer) gravitinoJob(o *object) {
	template, conf := o.text("jobTemplateName"), o.object("jobConf")
	if template != gravitinoExpiry || len(conf.members) == 0 {
		im.note("Gravitino job %s is left out: only a request to run %s, with its jobConf, can be carried over", template, gravitinoExpiry)
		return
	}
	r := im.add(Gravitino, expiry, "expire-snapshots", "Gravitino job "+template)
	if table := conf.text("table_identifier"); table != "" {
		parts, err := name.Split(table)
		if r.target = parts; err != nil || len(parts) < 2 {
			conf.fault("table_identifier", "expected namespace.table")
		}
	}
	r.count("retain-last", conf, "retain_last")
	if conf.text("older_than") != "" {
		r.dryRunBecause("older_than is a fixed time and older-than is an age, so set older-than yourself")
	}
	conf.skip("catalog_name", "stream_results")
	r.leftovers(conf)
}
