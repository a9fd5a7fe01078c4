package importer

import (
	"cmp"
	"strings"
)

var polarisTypes = map[string]string{
	"system.data-compaction":     compaction,
	"system.metadata-compaction": manifests,
	"system.snapshot-expiry":     expiry,
	"system.orphan-file-removal": orphans,
}

func (im *importer) polaris(o *object) bool {
	if !o.has("policy-type") && !o.has("content") {
		if o.has("target") {
			im.note("%s:%d: a Polaris attachment does not name its policy; copy its target into the policy's JSON", im.file, o.line)
		}
		return false
	}
	kind := strings.ToLower(cmp.Or(o.text("policy-type"), o.text("type")))
	if !strings.Contains(kind, ".") {
		return false
	}
	source := "Polaris policy " + o.text("name")
	if polarisTypes[kind] == "" {
		im.note("%s: its type, %s, has no counterpart, so it is left out", source, kind)
		return true
	}
	r := im.add(Polaris, polarisTypes[kind], o.text("name"), source)
	faults := len(im.faults)
	content := o.object("content")
	enabled, set := content.boolean("enable")
	if r.disabled = !enabled; !set && len(im.faults) == faults {
		o.fault("content", "enable is missing, and Polaris requires it")
	}
	settings := content.object("config")
	r.polarisSettings(content, settings)
	r.polarisTarget(o)
	// A policy's namespace is where it is kept, and says nothing of where it applies.
	o.skip("description", "version", "inherited", "namespace", "appliedAt")
	content.skip("version")
	r.leftovers(o, content, settings, o.object("parameters"))
	return true
}

func (r *rule) polarisSettings(content, settings *object) {
	switch r.kind {
	case compaction:
		r.strategy(settings, "compaction_strategy")
		r.sparkOptions(settings)
	case expiry:
		aged := r.age(settings, "max_snapshot_age_days")
		if !r.count("retain-last", settings, "min_snapshot_to_keep") {
			r.count("retain-last", settings, "min_snapshots_to_keep")
		}
		if !aged {
			r.note("it sets no age, so each table's history.expire.max-snapshot-age-ms applies, or else 5 days")
		}
		if settings.text("max_ref_age_days") != "" {
			r.note("max_ref_age_days is not carried over; the table's history.expire.max-ref-age-ms does that")
		}
	case orphans:
		if !r.age(content, "max_orphan_file_age_in_days") {
			r.set("older-than", "3d")
			r.note("it sets no age, which Polaris reads as 0, so older-than is 3d")
		}
		if len(content.texts("locations")) > 0 {
			r.dryRunBecause("locations is not carried over: icetender cleans each table's own location, all of it and nothing else")
		}
		if settings.text("prefix_mismatch_mode") != "" {
			r.note("prefix_mismatch_mode is not carried over: icetender refuses a table whose listed files and metadata disagree on a path's prefix")
		}
	}
}

func (r *rule) polarisTarget(o *object) {
	target := o.object("target")
	kind, path := fold(target.text("type")), target.texts("path")
	switch {
	case !o.has("target"):
	case kind == "catalog":
		r.target = []string{}
	case kind == "namespace" && len(path) > 0, kind == "tablelike" && len(path) > 1:
		r.target = path
	default:
		o.fault("target", "expected the type catalog, namespace or table-like, and the path of one")
	}
	if inheritable, set := o.boolean("inheritable"); set && !inheritable && kind != "tablelike" {
		r.dryRunBecause("it is not inheritable, and an icetender policy applies to every table below where it is attached")
	}
}
