package gc_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/outcome"
)

func TestCleanupDeletesOldUnreferencedFilesAndNothingElse(t *testing.T) {
	for where, open := range sites {
		t.Run(where, func(t *testing.T) {
			b := open(t).table("t")
			b.Specs = append(b.Specs, object{"spec-id": 1, "fields": []object{{"source-id": 1, "field-id": 1000, "name": "_id", "transform": "identity"}}})
			b.replace(2).save()
			b.commit(commit{branch: "side", parent: 1, add: []string{"data/side"}})
			b.commit(commit{branch: "-", parent: 2, add: []string{"data/staged"}})
			b.Statistics, b.PartitionStats = []object{statistics(1, b.path("metadata/1.stats"))}, []object{statistics(1, b.path("metadata/1.parts"))}
			b.save().plant("metadata/1.stats", "metadata/1.parts", "metadata/version-hint.text",
				"_checkpoint/offsets/1", "data/.staging/f", "data/_SUCCESS", "data/_id/f", b.Location+"2/data/f")
			orphans := []string{"data/lost", "data/_id=3/lost", "metadata/lost.avro", "metadata/00001-torn.metadata.json", "top"}
			b.plant(orphans...)
			s := b.clean(nil).says("5 of 27 files are unreferenced and older than 3d (20 B)", "4 hidden", "deleted 5 orphan files (20 B)")
			same(t, "deleted", b.deleted(""), orphans...)
			if again := b.clean(nil); again.Plan != nil || !again.Holds.IsZero() || s.Files != 5 || b.stored().Location != b.at {
				t.Errorf("then: %s, until %s", again.Reason.Text, again.Holds)
			}
		})
	}
}

func TestAFileNamedOnlyByADeletedEntryGoes(t *testing.T) {
	b := onDisk(t).table("t").replace(2)
	b.Snapshots = b.Snapshots[1:]
	b.save().clean(nil)
	same(t, "deleted", b.deleted(""), "data/1", "metadata/t-m1.avro", "metadata/t-snap1.avro")
}

func TestAWriteInFlightSurvivesCleanup(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	for file, at := range map[string]time.Time{
		"data/old": now.Add(-73 * time.Hour), "data/young": now.Add(-71 * time.Hour), "data/future": now.Add(time.Hour), "data/no-time": {}, "data/epoch": time.Unix(0, 0),
	} {
		b.plant(file)
		b.watch.times[b.path(file)] = at
	}
	b.planCleanup(options{"older-than": "23h"}).stops(outcome.Refused, "bad-option").says("under 24h", "unsafe-allow-recent")
	b.clean(nil).says("4 younger")
	same(t, "deleted", b.deleted(""), "data/old")
	b.clean(options{"older-than": "0s", "unsafe-allow-recent": "true"})
	same(t, "deleted", b.deleted(""), "data/old", "data/young")

	spec := orphans.New(nil).Spec()
	if key, err := spec.Check(options{"older-than": "1h0m0s"}); key != "older-than" || err == nil || spec.CommitTrigger {
		t.Errorf("a configuration with 1h gives %q, %v", key, err)
	}
}

func TestCleanupJudgesByTheCatalogsCurrentState(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	b.plant("data/during-listing", "data/after-planning", "data/lost")
	b.watch.afterList = func() {
		b.commit(commit{add: []string{"data/during-listing"}})
		b.save()
	}
	s := b.planCleanup(nil).says("2 of ")
	b.commit(commit{add: []string{"data/after-planning"}})
	b.save()
	s.work().ok().says("kept 1 that a new commit names")
	same(t, "deleted", b.deleted(""), "data/lost")
}

func TestACommitThatRacesADeleteIsReported(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	b.plant("data/late")
	s := b.planCleanup(nil)
	b.watch.beforeDelete = func() error {
		b.commit(commit{add: []string{"data/late"}})
		b.save()
		return nil
	}
	if s.work().says("data/late"); outcome.CodeOf(s.err) != outcome.CodeRecordsMissing {
		t.Errorf("got %v", s.err)
	}
}

func TestCleanupKeepsWhatAVersionAheadOfTheCatalogNames(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	ahead := b.copyAs("ahead").replace(1)
	ahead.draft()
	b.plant("data/lost")
	b.clean(nil).says(ahead.at + " is newer than the catalog's version")
	same(t, "deleted", b.deleted(""), "data/lost")

	// Once the table has gone another way, that was a failed commit.
	b.commit(commit{add: []string{"data/other"}})
	b.save().clean(nil)
	same(t, "deleted", b.deleted("data/"), "data/lost", "data/2")
}

func TestACommitThatWasGivenUpDoesNotStopCleanup(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	failed := b.copyAs("failed").replace(1)
	failed.draft()
	must(t, b.files.Delete(t.Context(), []string{b.path("metadata/failed-m2.avro")}))
	b.planCleanup(nil).stops(outcome.Refused, "ambiguous-state").says(failed.at, "failed-m2.avro")
	must(t, b.files.Delete(t.Context(), []string{failed.Snapshots[1].ManifestList}))
	b.clean(nil)
	same(t, "deleted", b.deleted(""), "data/2", "metadata/failed-m2-0.avro")
}

func TestEveryOldMetadataFileIsReadBeforeOtherOrphansGo(t *testing.T) {
	b := onDisk(t).table("t").replace(1)
	b.version = 30_000
	b.save().plant("data/lost")
	first := strings.TrimPrefix(b.path("metadata/own"), "file://")
	b.write(first, fmt.Appendf(nil, `{"table-uuid": %q}`, b.UUID))
	for _, file := range numbered("/v%d.metadata.json", 20_001) {
		must(t, os.Link(first, filepath.Dir(first)+file))
	}
	all := options{"max-delete-ratio": "1"}
	if s := b.clean(all).says("deleted 20000 orphan files"); s.result.Left == nil || !b.exists(b.path("data/lost")) {
		t.Errorf("the first run left %v", s.result.Left)
	}
	if s := b.clean(all).says("deleted 3 orphan files"); s.result.Left != nil {
		t.Errorf("the second run left %v", s.result.Left)
	}
}

func TestCleanupRefusesATableThatIsAlsoWrittenElsewhere(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	elsewhere := b.copyAs("elsewhere")
	elsewhere.replace(1).draft()
	elsewhere.replace(1).draft()
	b.planCleanup(nil).stops(outcome.Refused, "ambiguous-state").says(elsewhere.at, "another catalog")
	b.save().save().save().planCleanup(nil).stops(outcome.Refused, "ambiguous-state")
}

func TestCleanupRefusesALocationThatAnotherTableShares(t *testing.T) {
	for what, c := range map[string]struct {
		share func(b *tab)
		says  string
	}{
		"in the catalog":                   {func(b *tab) { b.tableAt("renamed", b.Location+"/").replace(1).save() }, "lake.db.renamed"},
		"registered from its own metadata": {func(b *tab) { b.copyAs("twin").replace(1).save() }, "lake.db.twin"},
		"by a write path": {func(b *tab) {
			other := b.table("other")
			other.Properties["write.data.path"] = b.Location + "/data"
			other.commit(commit{add: []string{b.path("data/theirs")}})
			other.save()
		}, "lake.db.other"},
		"in another catalog": {func(b *tab) { b.tableAt("other", b.Location).replace(1).draft() }, "is the metadata of another table"},
		"with young, zipped metadata": {func(b *tab) {
			var zipped bytes.Buffer
			w := gzip.NewWriter(&zipped)
			_, err := w.Write(b.table("other").draft())
			must(b, err)
			must(b, w.Close())
			b.write(b.path("metadata/v1.gz.metadata.json"), zipped.Bytes())
			b.watch.times[b.path("metadata/v1.gz.metadata.json")] = now
		}, "v1.gz.metadata.json is the metadata of another table"},
		"of Delta Lake": {func(b *tab) { b.plant("_delta_log/0.json") }, "Delta Lake"},
	} {
		for _, open := range []func(testing.TB) *site{onDisk, onREST} {
			t.Run(what, func(t *testing.T) {
				b := open(t).table("t").replace(1).save()
				b.plant("data/lost")
				c.share(b)
				b.planCleanup(nil).stops(outcome.Refused, "shared-location").says(c.says)
			})
		}
	}
	onS3(t).tableAt("t", "s3://lake").save().planCleanup(nil).stops(outcome.Refused, "shared-location").says("a whole bucket")
}

func TestADroppedTablesFilesGoOnlyWhenItIsNamed(t *testing.T) {
	s := onDisk(t)
	dropped := s.tableAt("dropped", s.warehouse+"/t")
	dropped.commit(commit{add: []string{"data/dropped"}})
	b, named := s.table("t").replace(1).save(), options{"unsafe-ignore-tables": fmt.Sprintf("[%q]", strings.ToUpper(dropped.save().UUID))}
	b.planCleanup(named).stops(outcome.Refused, "shared-location").says("lake.db.dropped")
	s.point("dropped", "", nil)
	b.planCleanup(nil).stops(outcome.Refused, "shared-location").says(dropped.UUID, "unsafe-ignore-tables")
	b.clean(named).says("deleted 4 orphan files")
}

func TestCleanupSparesTablesBelowItsLocation(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	inner := b.tableAt("inner", b.path("inner")).replace(1).save()
	b.tableAt("unlisted", b.path("data/deep/unlisted")).replace(1).draft()
	far := b.table("far")
	far.Properties["write.data.path"] = b.path("guest")
	far.commit(commit{add: []string{b.path("guest/f")}})
	far.save()
	b.write(b.path("odd-metadata/1.metadata.json"), b.tableAt("odd", b.path("odd")).replace(1).draft())
	b.plant("delta/_delta_log/0.json", "delta/part-0", "inner/data/its-own-orphan", "inner2/lost")
	b.clean(nil).says("16 in other tables' folders")
	same(t, "deleted", b.deleted(""), "inner2/lost")
	inner.clean(nil)
	same(t, "then deleted", inner.deleted("data/"), "data/its-own-orphan")
}

func TestAStreamingJobsCheckpointFolderInsideTheTableStays(t *testing.T) {
	const job = "flink/5f2b0c7e9a1d4e6f8b3c2a1908d7e6f5/"
	b := onDisk(t).table("t").replace(1).save()
	b.plant("checkpoint/metadata", "checkpoint/offsets/7", "checkpoint/commits/7", "checkpoint/sources/0/0", "checkpoint/state/0/3/7.delta",
		job+"chk-12/0b1e", job+"shared/4c2d", "savepoint-5f2b0c-0123456789ab/9e8f", "data/state=0/lost", "data/offsets/lost.parquet")
	b.clean(nil).says("8 in streaming jobs' checkpoint folders")
	same(t, "deleted", b.deleted(""), "data/offsets/lost.parquet", "data/state=0/lost")
}

func TestOddPathsAreNotMistakenForOrphans(t *testing.T) {
	odd := []string{"data/k=a%2Fb/f", "data/k=%zz/f", "data/a?b#c", "data/k=é 12:00+1/f", "data/k=etc.../f", "data//twice", "data/./dot", "data/x/../up"}
	for where, open := range sites {
		t.Run(where, func(t *testing.T) {
			b := open(t).table("t")
			b.plant("data/x/lost", "data/k=a/b/f")
			b.commit(commit{add: odd})
			plain := strings.NewReplacer("file://", "", "s3://", "s3a://").Replace(b.Location)
			b.commit(commit{add: []string{plain + "/data/plain", strings.NewReplacer("file://", "file:", "s3://", "s3n://").Replace(b.Location) + "/data/short"}})
			b.save().clean(nil)
			same(t, "deleted", b.deleted(""), "data/x/lost", "data/k=a/b/f")
		})
	}
}

func TestAFileReachedThroughALinkIsKept(t *testing.T) {
	s := onDisk(t)
	root := strings.TrimPrefix(s.warehouse, "file://")
	must(t, os.MkdirAll(root+"/real/data", 0o755))
	must(t, os.Symlink(root+"/real", root+"/t"))
	must(t, os.Symlink(root+"/real/data/target", root+"/real/data/link"))
	b := s.table("t")
	b.commit(commit{add: []string{"data/link", root + "/real/data/direct"}})
	b.save().plant("data/lost")
	b.clean(nil)
	same(t, "deleted", b.deleted(""), "data/lost")
}

func TestCleanupRefusesWhenListedAndReferencedPathsDoNotLineUp(t *testing.T) {
	for what, c := range map[string]struct{ referenced, listed, says string }{
		"another scheme":      {"hdfs://nameservice/wh/t/data/f", "data/f", "another scheme, host or bucket"},
		"another bucket":      {"s3://access-point/wh/t/data/f", "data/f", "another scheme, host or bucket"},
		"no scheme":           {"/wh/t/data/f", "data/f", "another scheme, host or bucket"},
		"escaped":             {"data/k=a%20b/f", "data/k=a b/f", "lacks 1 file that lake.db.t needs, such as s3://lake/wh/t/data/k=a%20b/f"},
		"a slash too many":    {"data//f", "data/f", "lacks 1 file"},
		"a live file is lost": {"data/gone", "data/perhaps-its-copy", "lacks 1 file"},
	} {
		t.Run(what, func(t *testing.T) {
			b := onS3(t).table("t").replace(1)
			b.absent = true
			b.commit(commit{add: []string{c.referenced}})
			b.save().plant(c.listed)
			b.planCleanup(nil).stops(outcome.Refused, "path-mismatch").says(c.says)
		})
	}
}

func TestCleanupKeepsTheNamesakeOfAFileElsewhereAndListsOnlyTheLocation(t *testing.T) {
	b := onS3(t).table("t")
	b.Properties["write.data.path"] = "s3://other/rows"
	b.commit(commit{add: []string{"s3://other/rows/moved"}})
	b.save().plant("data/moved", "data/lost", "s3://other/rows/not-ours")
	b.clean(nil).says("1 that may be in use under another path", "s3://other/rows/ is outside the table's location")
	same(t, "deleted", b.deleted(""), "data/lost")
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func TestCleanupRefusesAPlanPastMaxDeleteRatio(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	b.plant(numbered("data/lost-%d", 996)...)
	b.planCleanup(nil).ok().says("996 of 1000 files")
	b.plant("data/one-more")
	b.planCleanup(nil).stops(outcome.Refused, "too-many-orphans").says("997 of 1001 files (99.6%)", "max-delete-ratio of 0.5")
	b.clean(options{"max-delete-ratio": "1"}).says("deleted 997 orphan files")
}

func TestFlinksPendingFilesSurviveCleanup(t *testing.T) {
	const job, unknown = "0123456789abcdef0123456789abcdef", "ffffffffffffffffffffffffffffffff"
	b := onDisk(t).table("t")
	b.commit(commit{add: []string{"data/1"}, summary: flink(job, 7)})
	suffix := ""
	checkpoint := func(job string, id int, file string) string {
		path := fmt.Sprintf("metadata/%s-%s-00000-0-%d-00001%s.avro", job, operator, id, suffix)
		b.plant(file)
		b.manifest(path, 1, manifest.DataManifests, map[manifest.Status][]string{manifest.Added: {file}})
		return path
	}
	committed, abandoned := checkpoint(job, 7, "data/replaced"), checkpoint(unknown, 1, "data/abandoned")
	b.watch.times[b.path(abandoned)] = now.Add(-31 * day)
	b.watch.times[b.path(checkpoint(job, 8, "data/pending"))] = now.Add(-90 * day)
	suffix = "-3f2c1b7e-9a4d-4e0b-8c55-0d6f1a2b3c4d"
	checkpoint(unknown, 2, "data/first")
	b.save().clean(nil).says("4 for Flink's checkpoints")
	same(t, "deleted", b.deleted(""), committed, abandoned, "data/replaced", "data/abandoned")
	b.clean(options{"keep-checkpoints": "false"}).says("deleted 4 orphan files")
}
