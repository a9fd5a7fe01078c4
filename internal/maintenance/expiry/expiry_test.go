package expiry_test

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
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestExpiryDeletesWhatOnlyExpiredSnapshotsReach(t *testing.T) {
	for where, open := range gctest.Sites {
		t.Run(where, func(t *testing.T) {
			b := open(t).Table("t")
			b.Commit(gctest.Commit{Add: []string{"data/k=a%2Fb é/old", "data/stays"}})
			b.Commit(gctest.Commit{Add: []string{"data/deletes"}, Deletes: true})
			b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: []string{"data/k=a%2Fb é/old", "data/deletes"}})
			b.Plant("metadata/1.stats", "metadata/1.parts", "metadata/shared.stats", "metadata/3.parts", "data/orphan")
			b.Statistics = []gctest.Object{gctest.Statistics(1, b.Path("metadata/1.stats")), gctest.Statistics(2, b.Path("metadata/shared.stats")), gctest.Statistics(3, b.Path("metadata/shared.stats"))}
			b.PartitionStats = []gctest.Object{gctest.Statistics(1, b.Path("metadata/1.parts")), gctest.Statistics(3, b.Path("metadata/3.parts"))}
			s := b.Save().Expire(nil).Says("2 of 3 snapshots are due to expire (keeping 5d of history and at least 1 snapshot), with 8 files", "expired 2 snapshots and deleted 8 files")
			gctest.Same(t, "deleted", b.Deleted(""), "data/k=a%2Fb é/old", "data/deletes",
				"metadata/t-m1.avro", "metadata/t-m2.avro", "metadata/t-snap1.avro", "metadata/t-snap2.avro", "metadata/1.stats", "metadata/1.parts")
			if f := s.Result.Figures; f["dataFilesDeleted"] != 1 || f["deleteFilesDeleted"] != 1 || f["statisticsFilesDeleted"] != 2 {
				t.Errorf("figures: %v", f)
			}
			if left := slices.Collect(b.Stored().Metadata.Statistics()); len(left) != 1 || left[0].SnapshotID != 3 {
				t.Errorf("the table's statistics are %+v", left)
			}
		})
	}
}

func TestACherryPickedFileOutlivesItsStagedSnapshot(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1)
	b.Commit(gctest.Commit{Branch: "-", Parent: 1, Add: []string{"data/picked"}})
	b.Commit(gctest.Commit{Add: []string{"data/picked"}})
	b.Save().Expire(nil)
	gctest.Same(t, "snapshots", b.SnapshotIDs(), 3)
	gctest.Same(t, "deleted", b.Deleted(""), "metadata/t-m2.avro", "metadata/t-snap1.avro", "metadata/t-snap2.avro")
}

func TestATagThatAgesOutTakesOnlyItsOwnFiles(t *testing.T) {
	b := gctest.OnDisk(t).Table("t")
	b.Ref("old", "tag", b.Commit(gctest.Commit{Add: []string{"data/1", "data/always"}}), gctest.Object{"max-ref-age-ms": 1})
	b.Replace(2).Save().Expire(nil).Says("1 branch or tag is past its max-ref-age-ms: old")
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/1", "data/2")
}

func TestExpiryKnowsAFileUnderAnotherSpelling(t *testing.T) {
	disk, s3 := gctest.OnDisk(t).Table("t"), gctest.OnS3(t).Table("t")
	for b, alias := range map[*gctest.Table]string{disk: strings.TrimPrefix(disk.Location, "file://") + "/data/../data/f", s3: "s3a://lake/wh/t/data/f"} {
		b.Commit(gctest.Commit{Add: []string{"data/f"}})
		b.Commit(gctest.Commit{Add: []string{alias}, Remove: []string{"data/f"}})
		b.Save().Expire(nil)
		gctest.Same(t, "deleted", b.Deleted("data/"))
	}
	b := gctest.OnDisk(t).Table("t").Replace(1)
	b.Absent = true
	b.Commit(gctest.Commit{Add: []string{"hdfs://nameservice/wh/t/data/1"}, Remove: []string{"data/1"}})
	b.Save().Expire(nil).Says("1 expired file", "perhaps in use under another path")
	gctest.Same(t, "deleted", b.Deleted("data/"))
}

func TestARefMadeDuringExpiryKeepsItsSnapshot(t *testing.T) {
	for where, open := range gctest.Sites {
		for what, c := range map[string]struct {
			move func(*gctest.Table)
			kept []int64
		}{
			"new tag":         {func(b *gctest.Table) { b.Ref("late", "tag", 2, nil) }, []int64{2, 3, 4}},
			"moved branch":    {func(b *gctest.Table) { b.Ref("side", "branch", 1, nil) }, []int64{1, 3, 4}},
			"rollback":        {func(b *gctest.Table) { b.Ref("main", "branch", 2, nil) }, []int64{2, 3, 4}},
			"append":          {func(b *gctest.Table) { b.Replace(1) }, []int64{3, 4, 5}},
			"new pin":         {func(b *gctest.Table) { b.Properties["icetender.pin.reader"] = "2" }, []int64{2, 3, 4}},
			"short-lived tag": {func(b *gctest.Table) { b.Ref("late", "tag", 2, gctest.Object{"max-ref-age-ms": 1}) }, []int64{2, 3, 4}},
		} {
			t.Run(where+"/"+what, func(t *testing.T) {
				b := open(t).Table("t").Replace(4)
				b.Ref("side", "branch", 3, nil)
				s, moved := b.Save().PlanExpiry(nil), false
				// The fence is checked after the last look at the table, just before the commit.
				s.Job.Fence = func(context.Context) error {
					if !moved {
						moved = true
						c.move(b)
						b.Save()
					}
					return nil
				}
				s.Work().OK()
				gctest.Same(t, "snapshots", b.SnapshotIDs(), c.kept...)
				if refs := b.RefNames(); len(refs) != len(b.Refs) {
					t.Errorf("of %d refs, these are left: %q", len(b.Refs), refs)
				}
			})
		}
	}
}

func TestATagThatARESTCatalogDropsKeepsItsFilesAndParksTheTable(t *testing.T) {
	b := gctest.OnREST(t).Table("t").Replace(3).Save()
	b.Rest.BeforeCommit.Store(new(func() {
		b.Ref("late", "tag", 1, nil)
		b.Save()
	}))
	b.PlanExpiry(nil).Stops(outcome.Failed, outcome.CodeRecordsMissing).Says("tag late was made on snapshot 1", b.At)
}

func TestARefInAnOldVersionIsNotTakenForALostOne(t *testing.T) {
	b := gctest.OnREST(t).Table("t").Replace(1).Save().Replace(1).Save()
	// The server will log the current metadata file under another spelling than it gave.
	b.Rest.BeforeCommit.Store(new(func() { b.Rest.Put([]string{"db"}, "t", strings.TrimPrefix(b.At, "file://"), b.Stored().Metadata) }))
	b.Expire(nil)
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/1")
}

func TestExpiryGoesOnAfterALostReply(t *testing.T) {
	b := gctest.OnREST(t).Table("t").Replace(3).Save()
	b.Rest.LoseReply.Store(true)
	b.Expire(nil).Says("expired 2 snapshots")
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/1", "data/2")
	if commits := b.Rest.Commits.Load(); commits != 1 {
		t.Errorf("%d commits", commits)
	}
}

func TestAStaleFenceStopsTheCommitAndTheDeletes(t *testing.T) {
	for passes, kept := range [][]int64{{1, 2}, {2}} {
		b := gctest.OnDisk(t).Table("t").Replace(2).Save()
		s := b.PlanExpiry(nil)
		s.Job.Fence = func(context.Context) error {
			if passes--; passes < 0 {
				return run.ErrStale
			}
			return nil
		}
		if err := s.Work().Err; !errors.Is(err, run.ErrStale) {
			t.Errorf("got %v", err)
		}
		gctest.Same(t, "snapshots", b.SnapshotIDs(), kept...)
		gctest.Same(t, "deleted", b.Deleted(""))
	}
}

func TestAStoredPlanIsResumedAfterCheckingItAgain(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(3).Save()
	first := b.PlanExpiry(nil)
	b.Watch.BeforeDelete = func() error { return errors.New("storage is down") }
	first.Work().Says("after deleting 0 of", "storage is down")
	b.Watch.BeforeDelete = nil

	// A writer brings one of the planned files back.
	b.Snapshots, b.At, b.Version = b.Snapshots[2:], b.Stored().Location, 2
	b.Commit(gctest.Commit{Add: []string{"data/1"}})
	b.Save()
	stored := append(first.Planned, maintenance.File{Path: b.At, Kind: "metadata"})
	second := b.Plan(expiry.New(b.Index()), policy.Options{"retain-last": "2"}, gctest.Now, stored).Work().OK().Says("an earlier run stopped before it had finished, and there are 5 files")
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")
	if second.Reason.Code != "unfinished-deletes" || b.Stored().Location != b.At {
		t.Errorf("%s, and the table is at %s", second.Reason.Code, b.Stored().Location)
	}
}

func TestGCDisabledStopsBothTypes(t *testing.T) {
	for _, value := range []string{"false", "FALSE", "no"} {
		b := gctest.OnDisk(t).Table("t").Replace(2)
		b.Plant("data/orphan")
		late := []*gctest.Step{b.Save().PlanExpiry(nil), b.PlanCleanup(nil)}
		b.Properties["gc.enabled"] = value
		for _, s := range append(late, b.Save().PlanExpiry(nil), b.PlanCleanup(nil)) {
			s.Stops(outcome.Refused, "gc-disabled").Says("gc.enabled=" + value)
		}
		gctest.Same(t, "snapshots", b.SnapshotIDs(), 1, 2)
	}
}

func TestAMissingOrDamagedManifestIsAnErrorAndNeverUnreferenced(t *testing.T) {
	for _, file := range []string{"t-m1.avro", "t-m2.avro", "t-snap1.avro", "t-snap2.avro"} {
		for damage, code := range map[string]string{"gone": outcome.CodeMissingFile, "torn": outcome.CodeManifestUnreadable, "only a header": outcome.CodeManifestUnreadable} {
			t.Run(file+" "+damage, func(t *testing.T) {
				b := gctest.OnDisk(t).Table("t").Replace(2)
				for _, s := range b.Snapshots {
					s.Summary.Properties = map[string]string{"total-data-files": "1"}
				}
				b.Save().Plant("data/orphan")
				path := strings.TrimPrefix(b.Path("metadata/"+file), "file://")
				data, err := os.ReadFile(path)
				gctest.Must(t, err)
				switch sync := string(data[len(data)-16:]); damage {
				case "gone":
					gctest.Must(t, os.Remove(path))
				case "torn":
					b.Write(path, data[:len(data)-20])
				default:
					b.Write(path, data[:strings.Index(string(data), sync)+16])
				}
				b.PlanCleanup(nil).Stops(outcome.Failed, code).Says(file)
				if damage == "gone" && strings.HasSuffix(file, "1.avro") {
					// Only the snapshot that expires had it, so what it listed is left for orphan cleanup.
					b.PlanExpiry(nil).Says("lack 1 metadata file", file)
					b.Expire(nil).Says("expired 1 snapshot")
					gctest.Same(t, "snapshots", b.SnapshotIDs(), 2)
					b.Clean(nil).Says("orphan file")
					return
				}
				b.PlanExpiry(nil).Stops(outcome.Failed, code).Says(file)
				gctest.Same(t, "snapshots", b.SnapshotIDs(), 1, 2)
			})
		}
	}
}

func TestExpiryKeepsFilesOutsideTheTablesFolders(t *testing.T) {
	for set, want := range map[string][]string{"false": nil, "true": {"s3://lake/wh/t2/imported"}} {
		b := gctest.OnS3(t).Table("t")
		b.Properties["write.data.path"] = "s3a://other/rows/"
		old := []string{"s3://lake/wh/t2/imported", "s3://other/rows/own"}
		b.Commit(gctest.Commit{Add: old})
		b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: old})
		s := b.Save().Expire(policy.Options{"unsafe-delete-outside": set})
		gctest.Same(t, "deleted", b.Deleted("s3:"), append(want, "s3://other/rows/own")...)
		if want == nil {
			s.Says("1 expired file outside the table's own folders", "s3://lake/wh/t2/imported")
		}
	}
}

func TestExpiryKeepsWhatATableRegisteredFromItsMetadataReaches(t *testing.T) {
	for _, open := range []func(testing.TB) *gctest.Site{gctest.OnDisk, gctest.OnREST} {
		b := open(t).Table("t").Replace(1).Save()
		twin := b.CopyAs("twin").Save()
		b.Replace(2).Save().Expire(nil).Says("files that lake.db.twin reaches will stay")
		twin.Whole()
		gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")
	}
}

func TestExpiryKeepsFilesImportedFromATableBelowIt(t *testing.T) {
	b := gctest.OnDisk(t).Table("t")
	inner := b.TableAt("inner", b.Location+"/inner").Replace(1).Save()
	b.Commit(gctest.Commit{Add: []string{"inner/data/1"}})
	b.Commit(gctest.Commit{Add: []string{"data/2"}, Remove: []string{"inner/data/1"}})
	b.Save().Expire(nil).Says("1 expired file")
	inner.Whole()
}

func TestOldMetadataFilesGoOnlyWhenAsked(t *testing.T) {
	for what, c := range map[string]struct {
		set      policy.Options
		property string
		gone     []int
	}{
		"not asked":                 {},
		"the table asks":            {property: "true", gone: []int{2}},
		"the policy asks":           {set: policy.Options{"remove-old-metadata": "true"}, gone: []int{0, 1, 2}},
		"the policy says otherwise": {set: policy.Options{"remove-old-metadata": "false"}, property: "true"},
	} {
		t.Run(what, func(t *testing.T) {
			b := gctest.OnDisk(t).Table("t")
			b.TableAt("dropped", b.Location).Draft()
			b.Properties = map[string]string{icetable.MetadataPreviousVersionsMaxKey: "2", "write.metadata.delete-after-commit.enabled": c.property}
			var versions, want []string
			for range 5 {
				b.History = b.History[max(len(b.History)-1, 0):]
				versions = append(versions, b.Replace(1).Save().At)
			}
			b.CopyAs("in flight").Draft()
			b.Expire(c.set)
			for _, i := range c.gone {
				want = append(want, strings.TrimPrefix(versions[i], b.Location+"/"))
			}
			gctest.Same(t, "deleted", b.Deleted("metadata/0"), want...)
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
			random, b := rand.New(rand.NewPCG(seed, 1)), gctest.OnDisk(t).Table("t").Replace(1)
			file := func() string { return fmt.Sprint("data/", 1+random.Int64N(b.Sequence)) }
			for age := 20; age > 0; age-- {
				past := 1 + random.Int64N(b.Sequence)
				c := gctest.Commit{Age: age, Add: []string{fmt.Sprint("data/", b.Sequence+1)}, Remove: []string{file(), file()}}
				switch random.IntN(8) {
				case 0:
					b.Ref(fmt.Sprint("tag", age), "tag", past, gctest.Object{"max-ref-age-ms": gctest.Ms(10 + random.IntN(30))})
				case 1:
					c.Branch, c.Parent = fmt.Sprint("branch", random.IntN(2)), past
				case 2:
					c.Branch, c.Parent = "-", past
				case 3:
					c.Parent = past
				case 4:
					c.Add = append(c.Add, file())
				}
				b.Commit(c)
			}
			b.Save().Expire(policy.Options{"older-than": fmt.Sprint(24*(10+random.IntN(15)), "h"), "retain-last": fmt.Sprint(1 + random.IntN(3))})
			if s := b.Clean(nil); s.Action != nil || len(b.Deleted("")) == 0 {
				t.Errorf("expiry deleted %d files, and left these: %v", len(b.Deleted("")), s.Planned)
			}
		})
	}
}
