package importer

import (
	"cmp"
	"fmt"
	"math"
)

var glueTypes = map[string]struct{ kind, name, block string }{
	"compaction":         {compaction, "compact", "compactionConfiguration"},
	"retention":          {expiry, "expire-snapshots", "retentionConfiguration"},
	"orphanfiledeletion": {orphans, "clean-orphans", "orphanFileDeletionConfiguration"},
}

// glue reads a reply of GetTableOptimizer or GetCatalog, or an optimizer as CreateTableOptimizer,
// CloudFormation or Terraform spell it.
func (im *importer) glue(o *object) bool {
	switch {
	case o.has("IcebergOptimizationProperties"):
		im.glueCatalog(o.object("IcebergOptimizationProperties"))
	case !o.has("TableName"):
		return false
	case o.has("error"):
		im.note("Glue gave an error in place of an optimizer of %s.%s, so it is left out", o.text("DatabaseName"), o.text("TableName"))
	case o.has("TableOptimizer"):
		im.glueTable(o, o.object("TableOptimizer"))
	case o.has("TableOptimizerConfiguration") || o.has("configuration"):
		im.glueTable(o, o)
	default:
		return false
	}
	return true
}

func (im *importer) glueTable(o, optimizer *object) {
	database, table, kind := o.text("DatabaseName"), o.text("TableName"), optimizer.text("type")
	source := fmt.Sprintf("Glue %s optimizer of %s.%s", kind, database, table)
	known, ok := glueTypes[fold(kind)]
	if database == "" || table == "" || kind == "" {
		o.fault("TableName", "expected a database's name, a table's name and the optimizer's type")
		return
	}
	if !ok {
		im.note("%s: its type has no counterpart, so it is left out", source)
		return
	}
	r := im.add(Glue, known.kind, known.name, source)
	r.target, r.glueID = []string{database, table}, o.text("CatalogId")

	configuration := optimizer.object("configuration")
	if optimizer.has("TableOptimizerConfiguration") {
		configuration = optimizer.object("TableOptimizerConfiguration")
	}
	enabled, set := configuration.boolean("enabled")
	if r.disabled = !enabled; !set {
		r.note("it does not say that it is enabled, so it has enabled: false")
	}
	block := configuration.object(known.block)
	settings := block.object("icebergConfiguration")
	r.glueSettings(settings)
	if configuration.text("roleArn") != "" {
		r.note("roleArn is not carried over: icetender works with your credentials, or with its stack's role")
	}
	if len(configuration.object("vpcConfiguration").members) > 0 {
		r.note("vpcConfiguration is not carried over: a stack takes its VPC as a parameter")
	}
	r.leftovers(configuration, block, settings)
}

func (im *importer) glueCatalog(o *object) {
	for _, key := range []string{"Compaction", "Retention", "OrphanFileDeletion"} {
		settings, known := o.object(key), glueTypes[fold(key)]
		if len(settings.members) == 0 {
			continue
		}
		r := im.add(Glue, known.kind, known.name, "Glue catalog's "+key+" settings")
		r.target = []string{}
		enabled, set := settings.boolean("enabled")
		r.disabled = set && !enabled
		r.glueSettings(settings)
		r.leftovers(settings)
		r.dryRunBecause("a catalog's settings do not say which tables Glue applies them to, and this policy applies to all of them")
	}
}

func (r *rule) glueSettings(settings *object) {
	if r.kind == compaction {
		r.commit = true
		r.strategy(settings, "strategy")
		if !r.count("min-input-files", settings, "minInputFiles") {
			r.set("min-input-files", "100")
		}
		if !r.count("delete-file-threshold", settings, "deleteFileThreshold") {
			r.set("delete-file-threshold", "1")
		}
		return
	}
	hours, _ := settings.number("runRateInHours", 99_999)
	r.trigger = fmt.Sprintf("rate(%d hours)", cmp.Or(int(math.Ceil(hours)), 24))
	if r.kind == expiry {
		r.age(settings, "snapshotRetentionPeriodInDays")
		r.count("retain-last", settings, "numberOfSnapshotsToRetain")
		if clean, _ := settings.boolean("cleanExpiredFiles"); !clean {
			r.dryRunBecause("cleanExpiredFiles is not true, and icetender deletes the files that only expired snapshots use")
		}
		return
	}
	if !r.age(settings, "orphanFileRetentionPeriodInDays") {
		r.set("older-than", "3d")
	}
	if settings.text("location") != "" {
		r.dryRunBecause("location is not carried over: icetender cleans all of the table's own location")
	}
}
