package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"icetender/internal/control/ops"
	"icetender/internal/control/queue"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

func TestDriftEndsAStepButNotTheChainAndNotForEver(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"))
	w.write("a", 3)
	w.sampling = func(table) { w.write("a", 1) }
	w.event("a")
	w.minutes(5)
	w.wantStory("a", "commit: drifted | commit: drifted | commit: drifted | commit: done")

	w = newWorld(t, 1, "a")
	w.apply(onCommit("merge", "merge"), onCommit("expire", "expire"))
	w.write("a", 3)
	w.sampling = func(table) { w.sampling = nil; w.write("a", 1) }
	w.event("a")
	w.advance(10 * time.Second)
	w.wantStory("a", "commit: drifted not-needed")
}

func TestAManualRunSamplesAgainInPlace(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(manual("merge", "merge"))
	w.write("a", 3)
	w.sampling = func(table) { w.sampling = nil; w.write("a", 1) }
	w.claim("a")
	w.minutes(1)
	w.wantStory("a", "manual: done")
	equal(t, "files sampled", w.runs("a")[0].Steps[0].Before.DataFiles, 4)
}

// census is a type that the chain has never heard of.
type census struct{ counted *int64 }

func (census) Spec() policy.Spec { return policy.Spec{Name: "census", Order: 20, CommitTrigger: true} }

func (c census) Recommend(_ context.Context, in maintenance.Input[table]) (maintenance.Recommendation[table], error) {
	return maintenance.Recommendation[table]{Reason: outcome.Because("uncounted", "%d files to count", in.Sample.DataFiles), Action: counting{c, in.Table}}, nil
}

type counting struct {
	census
	table table
}

func (c counting) Work(context.Context, maintenance.Job) (maintenance.Result, error) {
	*c.counted = c.table.files
	return maintenance.Result{Summary: "counted"}, nil
}

func (counting) Validate(context.Context, table, maintenance.Result) error { return nil }

func TestARegisteredTypeRunsInItsPlaceWithNoChangeToTheChain(t *testing.T) {
	w := newWorld(t, 1, "a")
	var counted int64
	w.runner.Types = append(w.runner.Types, census{&counted})
	w.apply(onCommit("expire", "expire"), with(onCommit("count", "census"), func(p *policy.Policy) { p.Order = 20 }), onCommit("merge", "merge"))
	w.write("a", 3)
	w.event("a")
	w.minutes(1)
	w.wantStory("a", "commit: done done not-needed")
	equal(t, "files after the merge", counted, 1)
}

func TestADryRunStoresItsPlanAndChangesNothing(t *testing.T) {
	w := newWorld(t, 1, "a")
	dry := func(p *policy.Policy) { p.DryRun = true }
	w.apply(with(onCommit("merge", "merge"), dry), with(onCommit("expire", "expire"), dry))
	w.write("a", 3)
	w.advance(time.Hour)
	version := w.tables["a"].version
	w.event("a")
	w.minutes(1)

	w.wantStory("a", "commit: planned planned")
	equal(t, "version", w.tables["a"].version, version)
	steps := w.runs("a")[0].Steps
	equal(t, "has an estimate", steps[0].Estimate.USD > 0 && steps[0].Estimate.Estimated, true)
	var paths []string
	for file, err := range runner.ReadDeletions(t.Context(), w.archive, steps[1].Deletions.Key) {
		paths = append(paths, must(file, err).Path)
	}
	equal(t, "plan", fmt.Sprint(paths), "[snap-2 snap-3]")
}

func TestAStoredDeletionPlanIsResumedAfterACrash(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("expire", "expire"))
	w.write("a", 3)
	w.advance(time.Hour)
	w.queues.stopped[queue.CommitWork] = true
	w.event("a")
	w.advance(time.Second)
	job := w.work(nil)
	w.committed = func(table) { job.dead, w.committed = true, nil }
	w.minutes(1)
	equal(t, "files left", len(w.tables["a"].garbage), 2)

	w.minutes(6)
	w.wantStory("a", "commit: failed | commit: done")
	equal(t, "files left", len(w.tables["a"].garbage), 0)
}

func TestMissingRecordsEndTheChainAndParkTheTable(t *testing.T) {
	w := newWorld(t, 1, "lossy")
	w.apply(onCommit("merge", "merge"), onCommit("expire", "expire"))
	w.write("lossy", 3)
	w.advance(time.Hour)
	w.event("lossy")
	w.minutes(1)
	w.advance(72 * time.Hour)
	w.minutes(2)
	refused := w.claim("lossy")
	w.minutes(1)

	w.wantStory("lossy", "commit: failed skipped | manual: skipped skipped")
	contains(t, "reason", refused.Steps[0].Text, "3 of 10 records are missing")
	equal(t, "snapshots", len(w.tables["lossy"].snapshots), 4)
}

func TestARecreatedTableStartsAfresh(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(eager(onCommit("merge", "merge"), "takes", "30s"))
	w.write("a", 3)
	w.event("a")
	w.advance(10 * time.Second)
	w.create("a")
	w.write("a", 5)
	w.advance(time.Minute)
	equal(t, "files of the new table", w.tables["a"].files, 5)

	w.event("a")
	w.minutes(1)
	w.wantStory("a", "commit: failed | commit: done")
	equal(t, "pinned", w.ledger("a").UUID, w.tables["a"].uuid)
}

func TestACureRunsOnAParkedTableAndLeavesItParked(t *testing.T) {
	w := newWorld(t, 1, "lossy")
	w.runner.Cures = []maintenance.Type[table]{expire{w}}
	w.apply(onCommit("merge", "merge"))
	w.write("lossy", 3)
	w.event("lossy")
	w.minutes(1)
	must(w.operator().Claim(context.Background(), w.cfg, ops.Order{Table: tableName("lossy"), Cure: &ops.Cure{Type: "expire"}}))
	w.minutes(1)
	w.claim("lossy")
	w.wantStory("lossy", "commit: failed | manual: not-needed | manual: skipped")
}

func TestAQuietTableWithOnlyACommitTriggerWakesForItsTrash(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCommit("expire", "expire"))
	w.trashDue = w.now.Add(48 * time.Hour)
	w.write("a", 1)
	w.event("a")
	w.minutes(15)
	// This run ends early, since nothing new was committed, and must still leave the wake-up in place.
	w.event("a")
	w.minutes(15)
	w.advance(47 * time.Hour)
	w.minutes(2)
	w.wantStory("a", "commit: not-needed | commit: not-needed")

	w.advance(time.Hour)
	w.minutes(30)
	w.wantStory("a", "commit: not-needed | commit: not-needed | commit: not-needed")
	contains(t, "the last reason", w.runs("a")[2].Steps[0].Text, "0 files to delete")
	equal(t, "pending triggers", len(w.ledger("a").Marks), 0)
}
