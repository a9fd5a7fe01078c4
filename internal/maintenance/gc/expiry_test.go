package gc_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

var sites = map[string]func(testing.TB) *site{"disk": onDisk, "S3": onS3, "REST": onREST}

func statistics(id int64, path string) object {
	return object{"snapshot-id": id, "statistics-path": path, "file-size-in-bytes": 4, "file-footer-size-in-bytes": 1, "blob-metadata": []object{}}
}

func TestExpiryDeletesWhatOnlyExpiredSnapshotsReach(t *testing.T) {
	for where, open := range sites {
		t.Run(where, func(t *testing.T) {
			b := open(t).table("t")
			b.commit(commit{add: []string{"data/k=a%2Fb é/old", "data/stays"}})
			b.commit(commit{add: []string{"data/deletes"}, deletes: true})
			b.commit(commit{add: []string{"data/new"}, remove: []string{"data/k=a%2Fb é/old", "data/deletes"}})
			b.plant("metadata/1.stats", "metadata/1.parts", "metadata/shared.stats", "metadata/3.parts", "data/orphan")
			b.Statistics = []object{statistics(1, b.path("metadata/1.stats")), statistics(2, b.path("metadata/shared.stats")), statistics(3, b.path("metadata/shared.stats"))}
			b.PartitionStats = []object{statistics(1, b.path("metadata/1.parts")), statistics(3, b.path("metadata/3.parts"))}
			s := b.save().expire(nil).says("2 of 3 snapshots past retention (keep 5d and the last 1), freeing 8 files", "expired 2 snapshots and deleted 8 files")
			same(t, "deleted", b.deleted(""), "data/k=a%2Fb é/old", "data/deletes",
				"metadata/t-m1.avro", "metadata/t-m2.avro", "metadata/t-snap1.avro", "metadata/t-snap2.avro", "metadata/1.stats", "metadata/1.parts")
			if f := s.result.Figures; f["dataFilesDeleted"] != 1 || f["deleteFilesDeleted"] != 1 || f["statisticsFilesDeleted"] != 2 {
				t.Errorf("figures: %v", f)
			}
			if left := slices.Collect(b.stored().Metadata.Statistics()); len(left) != 1 || left[0].SnapshotID != 3 {
				t.Errorf("the table's statistics are %+v", left)
			}
		})
	}
}

func TestACherryPickedFileOutlivesItsStagedSnapshot(t *testing.T) {
	b := onDisk(t).table("t").replace(1)
	b.commit(commit{branch: "-", parent: 1, add: []string{"data/picked"}})
	b.commit(commit{add: []string{"data/picked"}})
	b.save().expire(nil)
	same(t, "snapshots", b.snapshotIDs(), 3)
	same(t, "deleted", b.deleted(""), "metadata/t-m2.avro", "metadata/t-snap1.avro", "metadata/t-snap2.avro")
}

func TestATagThatAgesOutTakesOnlyItsOwnFiles(t *testing.T) {
	b := onDisk(t).table("t")
	b.ref("old", "tag", b.commit(commit{add: []string{"data/1", "data/always"}}), object{"max-ref-age-ms": 1})
	b.replace(2).save().expire(nil).says("1 ref past max-ref-age: old")
	same(t, "deleted", b.deleted("data/"), "data/1", "data/2")
}

func TestExpiryKnowsAFileUnderAnotherSpelling(t *testing.T) {
	disk, s3 := onDisk(t).table("t"), onS3(t).table("t")
	for b, alias := range map[*tab]string{disk: strings.TrimPrefix(disk.Location, "file://") + "/data/../data/f", s3: "s3a://lake/wh/t/data/f"} {
		b.commit(commit{add: []string{"data/f"}})
		b.commit(commit{add: []string{alias}, remove: []string{"data/f"}})
		b.save().expire(nil)
		same(t, "deleted", b.deleted("data/"))
	}
	b := onDisk(t).table("t").replace(1)
	b.absent = true
	b.commit(commit{add: []string{"hdfs://nameservice/wh/t/data/1"}, remove: []string{"data/1"}})
	b.save().expire(nil).says("1 expired file", "perhaps in use under another path")
	same(t, "deleted", b.deleted("data/"))
}

func TestARefMadeDuringExpiryKeepsItsSnapshot(t *testing.T) {
	for where, open := range sites {
		for what, c := range map[string]struct {
			move func(*tab)
			kept []int64
		}{
			"new tag":         {func(b *tab) { b.ref("late", "tag", 2, nil) }, []int64{2, 3, 4}},
			"moved branch":    {func(b *tab) { b.ref("side", "branch", 1, nil) }, []int64{1, 3, 4}},
			"rollback":        {func(b *tab) { b.ref("main", "branch", 2, nil) }, []int64{2, 3, 4}},
			"append":          {func(b *tab) { b.replace(1) }, []int64{3, 4, 5}},
			"new pin":         {func(b *tab) { b.Properties["icetender.pin.reader"] = "2" }, []int64{2, 3, 4}},
			"short-lived tag": {func(b *tab) { b.ref("late", "tag", 2, object{"max-ref-age-ms": 1}) }, []int64{2, 3, 4}},
		} {
			t.Run(where+"/"+what, func(t *testing.T) {
				b := open(t).table("t").replace(4)
				b.ref("side", "branch", 3, nil)
				s, moved := b.save().planExpiry(nil), false
				// The fence is checked after the last look at the table, just before the commit.
				s.job.Fence = func(context.Context) error {
					if !moved {
						moved = true
						c.move(b)
						b.save()
					}
					return nil
				}
				s.work().ok()
				same(t, "snapshots", b.snapshotIDs(), c.kept...)
				if refs := b.refNames(); len(refs) != len(b.Refs) {
					t.Errorf("of %d refs, these are left: %q", len(b.Refs), refs)
				}
			})
		}
	}
}

func TestATagThatARESTCatalogDropsKeepsItsFilesAndParksTheTable(t *testing.T) {
	b := onREST(t).table("t").replace(3).save()
	b.rest.BeforeCommit.Store(new(func() {
		b.ref("late", "tag", 1, nil)
		b.save()
	}))
	b.planExpiry(nil).stops(outcome.Failed, outcome.CodeRecordsMissing).says("tag late was made on snapshot 1", b.at)
}

func TestARefInAnOldVersionIsNotTakenForALostOne(t *testing.T) {
	b := onREST(t).table("t").replace(1).save().replace(1).save()
	// The server will log the current metadata file under another spelling than it gave.
	b.rest.BeforeCommit.Store(new(func() { b.rest.Put([]string{"db"}, "t", strings.TrimPrefix(b.at, "file://"), b.stored().Metadata) }))
	b.expire(nil)
	same(t, "deleted", b.deleted("data/"), "data/1")
}

func TestExpiryGoesOnAfterALostReply(t *testing.T) {
	b := onREST(t).table("t").replace(3).save()
	b.rest.LoseReply.Store(true)
	b.expire(nil).says("expired 2 snapshots")
	same(t, "deleted", b.deleted("data/"), "data/1", "data/2")
	if commits := b.rest.Commits.Load(); commits != 1 {
		t.Errorf("%d commits", commits)
	}
}

func TestAStaleFenceStopsTheCommitAndTheDeletes(t *testing.T) {
	for passes, kept := range [][]int64{{1, 2}, {2}} {
		b := onDisk(t).table("t").replace(2).save()
		s := b.planExpiry(nil)
		s.job.Fence = func(context.Context) error {
			if passes--; passes < 0 {
				return run.ErrStale
			}
			return nil
		}
		if err := s.work().err; !errors.Is(err, run.ErrStale) {
			t.Errorf("got %v", err)
		}
		same(t, "snapshots", b.snapshotIDs(), kept...)
		same(t, "deleted", b.deleted(""))
	}
}

func TestAStoredPlanIsResumedAfterCheckingItAgain(t *testing.T) {
	b := onDisk(t).table("t").replace(3).save()
	first := b.planExpiry(nil)
	b.watch.beforeDelete = func() error { return errors.New("storage is down") }
	first.work().says("after deleting 0 of", "storage is down")
	b.watch.beforeDelete = nil

	// A writer brings one of the planned files back.
	b.Snapshots, b.at, b.version = b.Snapshots[2:], b.stored().Location, 2
	b.commit(commit{add: []string{"data/1"}})
	b.save()
	stored := append(first.planned, maintenance.File{Path: b.at, Kind: "metadata"})
	second := b.plan(expiry.New(b.index()), options{"retain-last": "2"}, now, stored).work().ok().says("an earlier run left 5 files")
	same(t, "deleted", b.deleted("data/"), "data/2")
	if second.Reason.Code != "unfinished-deletes" || b.stored().Location != b.at {
		t.Errorf("%s, and the table is at %s", second.Reason.Code, b.stored().Location)
	}
}

func TestGCDisabledStopsBothTypes(t *testing.T) {
	for _, value := range []string{"false", "FALSE", "no"} {
		b := onDisk(t).table("t").replace(2)
		b.plant("data/orphan")
		late := []*step{b.save().planExpiry(nil), b.planCleanup(nil)}
		b.Properties["gc.enabled"] = value
		for _, s := range append(late, b.save().planExpiry(nil), b.planCleanup(nil)) {
			s.stops(outcome.Refused, "gc-disabled").says("gc.enabled=" + value)
		}
		same(t, "snapshots", b.snapshotIDs(), 1, 2)
	}
}

func TestAMissingOrDamagedManifestIsAnErrorAndNeverUnreferenced(t *testing.T) {
	for _, file := range []string{"t-m1.avro", "t-m2.avro", "t-snap1.avro", "t-snap2.avro"} {
		for damage, code := range map[string]string{"gone": outcome.CodeMissingFile, "torn": outcome.CodeManifestUnreadable, "only a header": outcome.CodeManifestUnreadable} {
			t.Run(file+" "+damage, func(t *testing.T) {
				b := onDisk(t).table("t").replace(2)
				for _, s := range b.Snapshots {
					s.Summary.Properties = map[string]string{"total-data-files": "1"}
				}
				b.save().plant("data/orphan")
				path := strings.TrimPrefix(b.path("metadata/"+file), "file://")
				data, err := os.ReadFile(path)
				must(t, err)
				switch sync := string(data[len(data)-16:]); damage {
				case "gone":
					must(t, os.Remove(path))
				case "torn":
					b.write(path, data[:len(data)-20])
				default:
					b.write(path, data[:strings.Index(string(data), sync)+16])
				}
				b.planExpiry(nil).stops(outcome.Failed, code).says(file)
				b.planCleanup(nil).stops(outcome.Failed, code).says(file)
				same(t, "snapshots", b.snapshotIDs(), 1, 2)
			})
		}
	}
}

func TestExpiryKeepsFilesOutsideTheTablesFolders(t *testing.T) {
	for set, want := range map[string][]string{"false": nil, "true": {"s3://lake/wh/t2/imported"}} {
		b := onS3(t).table("t")
		b.Properties["write.data.path"] = "s3a://other/rows/"
		old := []string{"s3://lake/wh/t2/imported", "s3://other/rows/own"}
		b.commit(commit{add: old})
		b.commit(commit{add: []string{"data/new"}, remove: old})
		s := b.save().expire(options{"unsafe-delete-outside": set})
		same(t, "deleted", b.deleted("s3:"), append(want, "s3://other/rows/own")...)
		if want == nil {
			s.says("1 expired file outside the table's own folders", "s3://lake/wh/t2/imported")
		}
	}
}

func TestExpiryKeepsWhatATableRegisteredFromItsMetadataReaches(t *testing.T) {
	for _, open := range []func(testing.TB) *site{onDisk, onREST} {
		b := open(t).table("t").replace(1).save()
		twin := b.copyAs("twin").save()
		b.replace(2).save().expire(nil).says("files that lake.db.twin reaches will stay")
		twin.whole()
		same(t, "deleted", b.deleted("data/"), "data/2")
	}
}

func TestExpiryKeepsFilesImportedFromATableBelowIt(t *testing.T) {
	b := onDisk(t).table("t")
	inner := b.tableAt("inner", b.Location+"/inner").replace(1).save()
	b.commit(commit{add: []string{"inner/data/1"}})
	b.commit(commit{add: []string{"data/2"}, remove: []string{"inner/data/1"}})
	b.save().expire(nil).says("1 expired file")
	inner.whole()
}

func TestOldMetadataFilesGoOnlyWhenAsked(t *testing.T) {
	for what, c := range map[string]struct {
		set      options
		property string
		gone     []int
	}{
		"not asked":                 {},
		"the table asks":            {property: "true", gone: []int{2}},
		"the policy asks":           {set: options{"remove-old-metadata": "true"}, gone: []int{0, 1, 2}},
		"the policy says otherwise": {set: options{"remove-old-metadata": "false"}, property: "true"},
	} {
		t.Run(what, func(t *testing.T) {
			b := onDisk(t).table("t")
			b.tableAt("dropped", b.Location).draft()
			b.Properties = map[string]string{icetable.MetadataPreviousVersionsMaxKey: "2", "write.metadata.delete-after-commit.enabled": c.property}
			var versions, want []string
			for range 5 {
				b.History = b.History[max(len(b.History)-1, 0):]
				versions = append(versions, b.replace(1).save().at)
			}
			b.copyAs("in flight").draft()
			b.expire(c.set)
			for _, i := range c.gone {
				want = append(want, strings.TrimPrefix(versions[i], b.Location+"/"))
			}
			same(t, "deleted", b.deleted("metadata/0"), want...)
		})
	}
}

// Random histories, against what the fixture knows each snapshot to hold.
func TestSoakExpiryAndCleanupLeaveExactlyWhatIsReached(t *testing.T) {
	seeds := uint64(10)
	if os.Getenv("ICETENDER_SOAK") != "" {
		seeds = 500
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, b := rand.New(rand.NewPCG(seed, 1)), onDisk(t).table("t").replace(1)
			file := func() string { return fmt.Sprint("data/", 1+random.Int64N(b.Sequence)) }
			for age := 20; age > 0; age-- {
				past := 1 + random.Int64N(b.Sequence)
				c := commit{age: age, add: []string{fmt.Sprint("data/", b.Sequence+1)}, remove: []string{file(), file()}}
				switch random.IntN(8) {
				case 0:
					b.ref(fmt.Sprint("tag", age), "tag", past, object{"max-ref-age-ms": ms(10 + random.IntN(30))})
				case 1:
					c.branch, c.parent = fmt.Sprint("branch", random.IntN(2)), past
				case 2:
					c.branch, c.parent = "-", past
				case 3:
					c.parent = past
				case 4:
					c.add = append(c.add, file())
				}
				b.commit(c)
			}
			b.save().expire(options{"older-than": fmt.Sprint(24*(10+random.IntN(15)), "h"), "retain-last": fmt.Sprint(1 + random.IntN(3))})
			if s := b.clean(nil); s.Plan != nil || len(b.deleted("")) == 0 {
				t.Errorf("expiry deleted %d files, and left these: %v", len(b.deleted("")), s.planned)
			}
		})
	}
}
