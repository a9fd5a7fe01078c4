package orphans_test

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
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestCleanupDeletesOldUnreferencedFilesAndNothingElse(t *testing.T) {
	for where, open := range gctest.Sites {
		t.Run(where, func(t *testing.T) {
			b := open(t).Table("t")
			b.Specs = append(b.Specs, gctest.Object{"spec-id": 1, "fields": []gctest.Object{{"source-id": 1, "field-id": 1000, "name": "_id", "transform": "identity"}}})
			b.Replace(2).Save()
			b.Commit(gctest.Commit{Branch: "side", Parent: 1, Add: []string{"data/side"}})
			b.Commit(gctest.Commit{Branch: "-", Parent: 2, Add: []string{"data/staged"}})
			b.Statistics, b.PartitionStats = []gctest.Object{gctest.Statistics(1, b.Path("metadata/1.stats"))}, []gctest.Object{gctest.Statistics(1, b.Path("metadata/1.parts"))}
			b.Save().Plant("metadata/1.stats", "metadata/1.parts", "metadata/version-hint.text",
				"_checkpoint/offsets/1", "data/.staging/f", "data/_SUCCESS", "data/_id/f", b.Location+"2/data/f")
			orphans := []string{"data/lost", "data/_id=3/lost", "metadata/lost.avro", "metadata/00001-torn.metadata.json", "top"}
			b.Plant(orphans...)
			s := b.Clean(nil).Says("5 of 27 files can be deleted as orphans older than 3d, which frees 20 B", "unreferenced files that are kept: 4 hidden", "deleted 5 orphan files (20 B)")
			gctest.Same(t, "deleted", b.Deleted(""), orphans...)
			if again := b.Clean(nil); again.Action != nil || !again.ValidUntil.IsZero() || s.Files != 5 || b.Stored().Location != b.At {
				t.Errorf("then: %s, until %s", again.Reason.Text, again.ValidUntil)
			}
		})
	}
}

func TestAFileNamedOnlyByADeletedEntryGoes(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2)
	b.Snapshots = b.Snapshots[1:]
	b.Save().Clean(nil)
	gctest.Same(t, "deleted", b.Deleted(""), "data/1", "metadata/t-m1.avro", "metadata/t-snap1.avro")
}

func TestAWriteInFlightSurvivesCleanup(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	for file, at := range map[string]time.Time{
		"data/old": gctest.Now.Add(-73 * time.Hour), "data/young": gctest.Now.Add(-71 * time.Hour), "data/future": gctest.Now.Add(time.Hour), "data/no-time": {}, "data/epoch": time.Unix(0, 0),
	} {
		b.Plant(file)
		b.Watch.Times[b.Path(file)] = at
	}
	b.PlanCleanup(policy.Options{"older-than": "23h"}).Stops(outcome.Refused, "bad-option").Says("under 24h", "unsafe-allow-recent")
	b.Clean(nil).Says("4 too recent")
	gctest.Same(t, "deleted", b.Deleted(""), "data/old")
	b.Clean(policy.Options{"older-than": "0s", "unsafe-allow-recent": "true"})
	gctest.Same(t, "deleted", b.Deleted(""), "data/old", "data/young")

	spec := orphans.New(nil).Spec()
	if key, err := spec.Check(policy.Options{"older-than": "1h0m0s"}); key != "older-than" || err == nil || spec.CommitTrigger {
		t.Errorf("a configuration with 1h gives %q, %v", key, err)
	}
}

func TestCleanupJudgesByTheCatalogsCurrentState(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	b.Plant("data/during-listing", "data/after-planning", "data/lost")
	b.Watch.AfterList = func() {
		b.Commit(gctest.Commit{Add: []string{"data/during-listing"}})
		b.Save()
	}
	s := b.PlanCleanup(nil).Says("2 of ")
	b.Commit(gctest.Commit{Add: []string{"data/after-planning"}})
	b.Save()
	s.Work().OK().Says("kept 1 planned file that turned out to be in use")
	gctest.Same(t, "deleted", b.Deleted(""), "data/lost")
}

func TestACommitThatRacesADeleteIsReported(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	b.Plant("data/late")
	s := b.PlanCleanup(nil)
	b.Watch.BeforeDelete = func() error {
		b.Commit(gctest.Commit{Add: []string{"data/late"}})
		b.Save()
		return nil
	}
	if s.Work().Says("data/late"); outcome.CodeOf(s.Err) != outcome.CodeRecordsMissing {
		t.Errorf("got %v", s.Err)
	}
}

func TestCleanupKeepsWhatAVersionAheadOfTheCatalogNames(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	ahead := b.CopyAs("ahead").Replace(1)
	ahead.Draft()
	b.Plant("data/lost")
	b.Clean(nil).Says(ahead.At + " is newer than the catalog's version")
	gctest.Same(t, "deleted", b.Deleted(""), "data/lost")

	// Once the table has gone another way, that was a failed commit.
	b.Commit(gctest.Commit{Add: []string{"data/other"}})
	b.Save().Clean(nil)
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/lost", "data/2")
}

func TestACommitThatWasGivenUpDoesNotStopCleanup(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	failed := b.CopyAs("failed").Replace(1)
	failed.Draft()
	gctest.Must(t, b.Files.Delete(t.Context(), []string{b.Path("metadata/failed-m2.avro")}))
	b.PlanCleanup(nil).Stops(outcome.Refused, "ambiguous-state").Says(failed.At, "failed-m2.avro")
	gctest.Must(t, b.Files.Delete(t.Context(), []string{failed.Snapshots[1].ManifestList}))
	b.Clean(nil)
	gctest.Same(t, "deleted", b.Deleted(""), "data/2", "metadata/failed-m2-0.avro")
}

func TestEveryOldMetadataFileIsReadBeforeOtherOrphansGo(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1)
	b.Version = 30_000
	b.Save().Plant("data/lost")
	first := strings.TrimPrefix(b.Path("metadata/own"), "file://")
	b.Write(first, fmt.Appendf(nil, `{"table-uuid": %q}`, b.UUID))
	for _, file := range gctest.Numbered("/v%d.metadata.json", 20_001) {
		gctest.Must(t, os.Link(first, filepath.Dir(first)+file))
	}
	// They are nearly all of its files, and max-delete-ratio does not count them.
	if s := b.Clean(nil).Says("deleted 20000 orphan files"); s.Result.Left == nil || !b.Exists(b.Path("data/lost")) {
		t.Errorf("the first run left %v", s.Result.Left)
	}
	if s := b.Clean(nil).Says("deleted 3 orphan files"); s.Result.Left != nil {
		t.Errorf("the second run left %v", s.Result.Left)
	}
}

func TestCleanupRefusesATableThatIsAlsoWrittenElsewhere(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	elsewhere := b.CopyAs("elsewhere")
	elsewhere.Replace(1).Draft()
	elsewhere.Replace(1).Draft()
	b.PlanCleanup(nil).Stops(outcome.Refused, "ambiguous-state").Says(elsewhere.At, "another catalog")
	b.Save().Save().Save().PlanCleanup(nil).Stops(outcome.Refused, "ambiguous-state")
}

func TestCleanupRefusesALocationThatAnotherTableShares(t *testing.T) {
	for what, c := range map[string]struct {
		share func(b *gctest.Table)
		says  string
	}{
		"in the catalog":                   {func(b *gctest.Table) { b.TableAt("renamed", b.Location+"/").Replace(1).Save() }, "lake.db.renamed"},
		"registered from its own metadata": {func(b *gctest.Table) { b.CopyAs("twin").Replace(1).Save() }, "lake.db.twin"},
		"by a write path": {func(b *gctest.Table) {
			other := b.Table("other")
			other.Properties["write.data.path"] = b.Location + "/data"
			other.Commit(gctest.Commit{Add: []string{b.Path("data/theirs")}})
			other.Save()
		}, "lake.db.other"},
		"in another catalog": {func(b *gctest.Table) { b.TableAt("other", b.Location).Replace(1).Draft() }, "is the metadata of another table"},
		"with young, zipped metadata": {func(b *gctest.Table) {
			var zipped bytes.Buffer
			w := gzip.NewWriter(&zipped)
			_, err := w.Write(b.Table("other").Draft())
			gctest.Must(b, err)
			gctest.Must(b, w.Close())
			b.Write(b.Path("metadata/v1.gz.metadata.json"), zipped.Bytes())
			b.Watch.Times[b.Path("metadata/v1.gz.metadata.json")] = gctest.Now
		}, "v1.gz.metadata.json is the metadata of another table"},
		"of Delta Lake": {func(b *gctest.Table) { b.Plant("_delta_log/0.json") }, "Delta Lake"},
	} {
		for _, open := range []func(testing.TB) *gctest.Site{gctest.OnDisk, gctest.OnREST} {
			t.Run(what, func(t *testing.T) {
				b := open(t).Table("t").Replace(1).Save()
				b.Plant("data/lost")
				c.share(b)
				b.PlanCleanup(nil).Stops(outcome.Refused, "shared-location").Says(c.says)
			})
		}
	}
	gctest.OnS3(t).TableAt("t", "s3://lake").Save().PlanCleanup(nil).Stops(outcome.Refused, "shared-location").Says("a whole bucket")
}

func TestADroppedTablesFilesGoOnlyWhenItIsNamed(t *testing.T) {
	s := gctest.OnDisk(t)
	dropped := s.TableAt("dropped", s.Warehouse+"/t")
	dropped.Commit(gctest.Commit{Add: []string{"data/dropped"}})
	b, named := s.Table("t").Replace(1).Save(), policy.Options{"unsafe-ignore-tables": fmt.Sprintf("[%q]", strings.ToUpper(dropped.Save().UUID))}
	b.PlanCleanup(named).Stops(outcome.Refused, "shared-location").Says("lake.db.dropped")
	s.Point("dropped", "", nil)
	b.PlanCleanup(nil).Stops(outcome.Refused, "shared-location").Says(dropped.UUID, "unsafe-ignore-tables")
	b.Clean(named).Says("deleted 4 orphan files")
}

func TestCleanupSparesTablesBelowItsLocation(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	inner := b.TableAt("inner", b.Path("inner")).Replace(1).Save()
	b.TableAt("unlisted", b.Path("data/deep/unlisted")).Replace(1).Draft()
	far := b.Table("far")
	far.Properties["write.data.path"] = b.Path("guest")
	far.Commit(gctest.Commit{Add: []string{b.Path("guest/f")}})
	far.Save()
	b.Write(b.Path("odd-metadata/1.metadata.json"), b.TableAt("odd", b.Path("odd")).Replace(1).Draft())
	b.Plant("delta/_delta_log/0.json", "delta/part-0", "inner/data/its-own-orphan", "inner2/lost")
	b.Clean(nil).Says("16 in other tables' folders")
	gctest.Same(t, "deleted", b.Deleted(""), "inner2/lost")
	inner.Clean(nil)
	gctest.Same(t, "then deleted", inner.Deleted("data/"), "data/its-own-orphan")
}

func TestAStreamingJobsCheckpointFolderInsideTheTableStays(t *testing.T) {
	const job = "flink/5f2b0c7e9a1d4e6f8b3c2a1908d7e6f5/"
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	b.Plant("checkpoint/metadata", "checkpoint/offsets/7", "checkpoint/commits/7", "checkpoint/sources/0/0", "checkpoint/state/0/3/7.delta",
		job+"chk-12/0b1e", job+"shared/4c2d", "savepoint-5f2b0c-0123456789ab/9e8f", "data/state=0/lost", "data/offsets/lost.parquet")
	b.Clean(nil).Says("8 in streaming jobs' checkpoint folders")
	gctest.Same(t, "deleted", b.Deleted(""), "data/offsets/lost.parquet", "data/state=0/lost")
}

func TestOddPathsAreNotMistakenForOrphans(t *testing.T) {
	odd := []string{"data/k=a%2Fb/f", "data/k=%zz/f", "data/a?b#c", "data/k=é 12:00+1/f", "data/k=etc.../f", "data//twice", "data/./dot", "data/x/../up"}
	for where, open := range gctest.Sites {
		t.Run(where, func(t *testing.T) {
			b := open(t).Table("t")
			b.Plant("data/x/lost", "data/k=a/b/f")
			b.Commit(gctest.Commit{Add: odd})
			plain := strings.NewReplacer("file://", "", "s3://", "s3a://").Replace(b.Location)
			b.Commit(gctest.Commit{Add: []string{plain + "/data/plain", strings.NewReplacer("file://", "file:", "s3://", "s3n://").Replace(b.Location) + "/data/short"}})
			b.Save().Clean(nil)
			gctest.Same(t, "deleted", b.Deleted(""), "data/x/lost", "data/k=a/b/f")
		})
	}
}

func TestAFileReachedThroughALinkIsKept(t *testing.T) {
	s := gctest.OnDisk(t)
	root := strings.TrimPrefix(s.Warehouse, "file://")
	gctest.Must(t, os.MkdirAll(root+"/real/data", 0o755))
	gctest.Must(t, os.Symlink(root+"/real", root+"/t"))
	gctest.Must(t, os.Symlink(root+"/real/data/target", root+"/real/data/link"))
	b := s.Table("t")
	b.Commit(gctest.Commit{Add: []string{"data/link", root + "/real/data/direct"}})
	b.Save().Plant("data/lost")
	b.Clean(nil)
	gctest.Same(t, "deleted", b.Deleted(""), "data/lost")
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
			b := gctest.OnS3(t).Table("t").Replace(1)
			b.Absent = true
			b.Commit(gctest.Commit{Add: []string{c.referenced}})
			b.Save().Plant(c.listed)
			b.PlanCleanup(nil).Stops(outcome.Refused, "path-mismatch").Says(c.says)
		})
	}
}

func TestCleanupKeepsTheNamesakeOfAFileElsewhereAndListsOnlyTheLocation(t *testing.T) {
	b := gctest.OnS3(t).Table("t")
	b.Properties["write.data.path"] = "s3://other/rows"
	b.Commit(gctest.Commit{Add: []string{"s3://other/rows/moved"}})
	b.Save().Plant("data/moved", "data/lost", "s3://other/rows/not-ours")
	b.Clean(nil).Says("1 that may be in use under another path", "s3://other/rows/ is outside the table's location")
	gctest.Same(t, "deleted", b.Deleted(""), "data/lost")
}

func TestCleanupRefusesAPlanPastMaxDeleteRatio(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	b.Plant(gctest.Numbered("data/lost-%d", 996)...)
	b.PlanCleanup(nil).OK().Says("996 of 1000 files")
	b.Plant("data/one-more")
	b.PlanCleanup(nil).Stops(outcome.Refused, "too-many-orphans").Says("997 of 1001 files (99.6%)", "max-delete-ratio of 0.5")
	b.Clean(policy.Options{"max-delete-ratio": "1"}).Says("deleted 997 orphan files")
}

func TestFlinksPendingFilesSurviveCleanup(t *testing.T) {
	const job, unknown = "0123456789abcdef0123456789abcdef", "ffffffffffffffffffffffffffffffff"
	b := gctest.OnDisk(t).Table("t")
	b.Commit(gctest.Commit{Add: []string{"data/1"}, Summary: gctest.Flink(job, 7)})
	suffix := ""
	checkpoint := func(job string, id int, file string) string {
		path := fmt.Sprintf("metadata/%s-%s-00000-0-%d-00001%s.avro", job, gctest.Operator, id, suffix)
		b.Plant(file)
		b.Manifest(path, 1, manifest.DataManifests, map[manifest.Status][]string{manifest.Added: {file}})
		return path
	}
	committed, abandoned := checkpoint(job, 7, "data/replaced"), checkpoint(unknown, 1, "data/abandoned")
	b.Watch.Times[b.Path(abandoned)] = gctest.Now.Add(-31 * gctest.Day)
	b.Watch.Times[b.Path(checkpoint(job, 8, "data/pending"))] = gctest.Now.Add(-90 * gctest.Day)
	suffix = "-3f2c1b7e-9a4d-4e0b-8c55-0d6f1a2b3c4d"
	checkpoint(unknown, 2, "data/first")
	b.Save().Clean(nil).Says("4 for Flink's checkpoints")
	gctest.Same(t, "deleted", b.Deleted(""), committed, abandoned, "data/replaced", "data/abandoned")
	b.Clean(policy.Options{"keep-checkpoints": "false"}).Says("deleted 4 orphan files")
}
