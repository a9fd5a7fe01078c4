package emr_test

import (
	"slices"
	"strings"
	"testing"

	"icetender/internal/model/policy"
	"icetender/localstack/emr"
)

// The compaction is held to some of the files, so that the others leave manifests to rewrite.
const chainConfiguration = `
catalogs:
  lake: {type: glue}
policies:
  - name: compact
    type: compaction
    attach: [lake.evented]
    commitTrigger: true
    engine: spark
    options: {min-input-files: 2, max-bytes-per-run: 6KiB}
    jobOptions: {spark.executor.memory: 4096m}
  - name: manifests
    type: manifest-rewrite
    attach: [lake.evented]
    commitTrigger: true
    options: {min-manifests: 2}
    jobOptions: {spark.executor.memory: 6g}
  - {name: expire, type: snapshot-expiry, attach: [lake.evented], commitTrigger: true, options: {older-than: 1h, retain-last: 1}}
`

func TestCommitEventRunsTheChainInOneSparkJob(t *testing.T) {
	w := deploy(t, nil)
	orders, _ := w.fragment(t, "evented", "orders", 5)
	w.Quiet(t)
	w.Apply(t, chainConfiguration)
	w.service.SetFaults(emr.Faults{Hold: true})
	release := w.Hold("CommitQueue")
	before := w.write(t, orders, "", 1, 10)
	release()
	w.Quiet(t)

	open := w.wantRuns(t, orders, "submitted pending pending pending")
	job := w.service.Jobs()[0]
	var slots []string
	for _, step := range open.Steps {
		slots = append(slots, step.Policy+" "+open.JobID)
	}
	if want := []string{"compact " + job.ID, "manifests " + job.ID, "expire " + job.ID}; !slices.Equal(slots, want) {
		t.Errorf("the slots are %q, want %q", slots, want)
	}
	if parameters := job.Request.JobDriver.SparkSubmit.SparkSubmitParameters; !strings.Contains(parameters, "spark.executor.memory=6g ") {
		t.Errorf("the larger of the steps' memories is not in %s", parameters)
	}

	w.service.SetFaults(emr.Faults{DoubleEvents: true})
	w.awaitJobs(t)
	r := w.wantRuns(t, orders, "succeeded done done done")
	w.wantJob(t, r, "SUCCESS")
	if jobs := w.service.Jobs(); len(jobs) != 1 {
		t.Errorf("%d jobs were started", len(jobs))
	}
	after, snapshot := w.wantRows(t, orders, before), before.Snapshot
	for i, step := range r.Steps {
		rewrites := i < 2
		if step.BeforeSnapshotID != snapshot || (step.AfterSnapshotID != snapshot) != rewrites || (step.Engine == policy.Spark) != rewrites {
			t.Errorf("after snapshot %d, %s went from %d to %d on %s", snapshot, step.Type, step.BeforeSnapshotID, step.AfterSnapshotID, step.Engine)
		}
		snapshot = step.AfterSnapshotID
	}
	if after.Snapshot != snapshot || after.Files >= before.Files || after.Manifests != 1 || after.Snapshots != 1 {
		t.Errorf("the table went from %+v to %+v, and the run ended on snapshot %d", before, after, snapshot)
	}
	if r.Cost.USD <= 0 || r.Cost.Estimated {
		t.Errorf("the run's cost is %+v, want what was billed", r.Cost)
	}
}
