package ownership_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestAPassOverTenThousandUnchangedTablesReadsNoFileAndLoadsEachOnce(t *testing.T) {
	t.Parallel()
	const tables = 10_000
	b := gctest.OnREST(t).Table("t").Replace(2).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	// They have one snapshot between them, to spare the disk.
	seed := b.Table("seed").Replace(1).Save().Stored()
	for i := range tables {
		b.Rest.Put([]string{fmt.Sprint("n", i%50)}, fmt.Sprint("a", i), seed.Location, seed.Metadata)
	}
	loads := b.CountLoads()
	gctest.Must(t, b.PlanAt(gctest.Now).Err)
	if loads, reads := loads.Swap(0), b.OthersRead(); loads != tables || reads < tables {
		t.Fatalf("the first pass made %d loads and %d reads", loads, reads)
	}

	// The next pass has three workers, each with tables to maintain.
	began := gctest.Now.Add(gctest.Day)
	b.Adjust = func(in *maintenance.Input[*table.Table]) { in.Pass.Began = began }
	for worker := range 3 {
		kind := expiry.New(b.Index())
		for step := range 20 {
			gctest.Must(t, b.Plan(kind, nil, began.Add(time.Duration(worker*20+step)*time.Minute), nil).Err)
		}
	}
	if loads, reads := loads.Load(), b.OthersRead(); loads != tables || reads != 0 {
		t.Errorf("the second pass made %d loads and %d reads", loads, reads)
	}
}

func TestTheIndexReadsOnlyWhatIsNew(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	other := b.Table("other")
	grow := func(file string) {
		other.Commit(gctest.Commit{Add: []string{file}})
		other.Snapshots[len(other.Snapshots)-1].Summary.Operation = "append"
	}
	for _, file := range gctest.Numbered("data/%d", 30) {
		grow(file)
	}
	other.Save()
	for i, c := range []struct {
		change func()
		reads  int
		says   string
	}{
		{func() {}, 32, ""}, // Its metadata, its last list and 30 manifests.
		{func() {}, 0, ""},
		{func() { grow("data/x"); grow("data/y"); other.Save() }, 5, ""}, // Its metadata, two lists and two manifests.
		{func() { other.Properties["owner"] = "me"; other.Save() }, 1, ""},
		{func() { grow(b.Path("data/1")); other.Save() }, -1, "lake.db.other reaches"},
	} {
		c.change()
		gctest.Must(t, b.PlanAt(gctest.Now.Add(time.Duration(i)*time.Minute)).Says(c.says).Err)
		if reads := b.OthersRead(); c.reads >= 0 && reads != c.reads {
			t.Errorf("pass %d made %d reads, want %d", i, reads, c.reads)
		}
	}
}

func TestATableThatWasRolledBackAndWrittenAgainIsReadAgain(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	other := b.Table("other").Replace(1).Save()
	restored := other.CopyAs("restored")
	other.Replace(3).Save()
	gctest.Must(t, b.PlanAt(gctest.Now).Err)
	restored.Commit(gctest.Commit{Add: []string{b.Path("data/1")}})
	restored.Replace(3).ShortName = "other"
	restored.Save()
	b.PlanAt(gctest.Now.Add(time.Minute)).Says("lake.db.other reaches")
}

func TestTheIndexIsAsFreshAsTheStepNeeds(t *testing.T) {
	for what, c := range map[string]struct {
		path         run.Trigger
		began, after time.Duration
		set          policy.Options
		sees         bool
	}{
		"later in the pass":               {run.OnCron, 0, 5 * time.Hour, nil, false},
		"a day into it":                   {run.OnCron, 0, 25 * time.Hour, nil, true},
		"in the next pass":                {run.Manual, time.Second, time.Second, nil, true},
		"after a commit, within the hour": {run.OnCommit, 59 * time.Minute, 59 * time.Minute, nil, false},
		"past it":                         {run.OnCommit, 0, 61 * time.Minute, nil, true},
		"past older-than":                 {run.OnCommit, 0, 11 * time.Minute, policy.Options{"older-than": "10m0s"}, true},
		"with the clock set back":         {run.Manual, -2 * time.Hour, -2 * time.Hour, nil, true},
	} {
		t.Run(what, func(t *testing.T) {
			b := gctest.OnDisk(t).Table("t").Replace(2).Save()
			b.Archive = drivers.NewArchive(t.TempDir())
			gctest.Must(t, b.PlanAt(gctest.Now).Err)
			b.Importing("importer", b.Path("data/1"))
			b.Adjust = func(in *maintenance.Input[*table.Table]) { in.Trigger, in.Pass.Began = c.path, gctest.Now.Add(c.began) }
			if s := b.Plan(expiry.New(b.Index()), c.set, gctest.Now.Add(c.after), nil); s.Err != nil || strings.Contains(s.Reason.Text, "importer") != c.sees {
				t.Errorf("got %q, %v", s.Reason.Text, s.Err)
			}
		})
	}
}

func TestATwinThatIsRenamedDuringAPassIsStillFound(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	twin := b.CopyAs("twin").Register()
	b.Replace(1).Save().PlanAt(gctest.Now).Says("lake.db.twin")
	b.Point("twin", "", nil)
	twin.CopyAs("renamed").Register()
	b.Adjust = func(in *maintenance.Input[*table.Table]) { in.Pass.Began = gctest.Now }
	b.PlanAt(gctest.Now.Add(time.Minute)).Says("lake.db.renamed reaches")
}

func TestTheTableThatAskedFirstIsIndexedForTheNext(t *testing.T) {
	source := gctest.OnDisk(t).Table("source").Replace(2).Save()
	importer := source.Importing("importer", source.Path("data/1")).Replace(2).Save()
	kind := expiry.New(source.Index())
	gctest.Must(t, importer.Plan(kind, nil, gctest.Now, nil).Err)
	source.Plan(kind, nil, gctest.Now, nil).Says("lake.db.importer reaches")
}

func TestAFailureThatPassesIsTriedAgainWithinThePass(t *testing.T) {
	b := gctest.OnREST(t).Table("t").Replace(2).Save()
	b.Crowd(3)
	kind := expiry.New(b.Index())
	b.Adjust = func(in *maintenance.Input[*table.Table]) { in.Pass.Began = gctest.Now }
	b.Refuse(http.StatusBadRequest, "/tables/a00001")
	b.Plan(kind, nil, gctest.Now, nil).Stops(outcome.Refused, "unplaced-table")
	loads := b.CountLoads()
	b.Plan(kind, nil, gctest.Now.Add(time.Second), nil).Stops(outcome.Refused, "unplaced-table")
	if err := b.Plan(kind, nil, gctest.Now.Add(time.Minute), nil).Err; err != nil || loads.Load() != 1 {
		t.Errorf("got %v after %d loads", err, loads.Load())
	}
}

func TestIndexingGoesOnAcrossDeadlines(t *testing.T) {
	t.Parallel()
	b := gctest.OnREST(t).Table("t").Replace(2).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	b.Crowd(200)
	// One table has more manifests than a worker has time for, and the import is in the last of them.
	large := b.Table("large")
	large.Absent = true
	for i := range 700 {
		large.Lists[0] = append(large.Lists[0], large.Manifest(fmt.Sprintf("metadata/m%03d.avro", i), 1, table.DataManifests, gctest.Added(fmt.Sprint("data/", i))))
	}
	large.Lists[0] = append(large.Lists[0], large.Manifest("metadata/z.avro", 1, table.DataManifests, gctest.Added(b.Path("data/1"))))
	large.Commit(gctest.Commit{})
	large.Save()

	loads := b.CountLoads()
	var looks atomic.Int64
	b.Adjust = func(in *maintenance.Input[*table.Table]) {
		looks.Store(0)
		in.Pass.Began, in.Pass.Yield = gctest.Now, func() bool { return looks.Add(1) > 40 || loads.Load() >= 200 }
	}
	for worker := 1; ; worker++ {
		s := b.PlanAt(gctest.Now.Add(time.Duration(worker) * 15 * time.Minute))
		if ending, _ := errors.AsType[*outcome.Ending](s.Err); ending != nil && worker < 20 {
			s.Stops(outcome.Partial, "indexing").Says("the next run continues")
			continue
		}
		gctest.Must(t, s.Says("lake.db.large reaches").Err)
		// Once for the index, and once for the verdict.
		if reads := b.Watch.Reads[large.Path("metadata/m000.avro")]; worker < 4 || loads.Load() != 200 || reads != 2 {
			t.Errorf("%d workers made %d loads, and read a manifest %d times", worker, loads.Load(), reads)
		}
		return
	}
}

func TestWorkersThatStartTogetherRefreshTheIndexOnce(t *testing.T) {
	t.Parallel()
	b := gctest.OnREST(t).Table("t").Replace(2).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	b.Crowd(100)
	loads := b.CountLoads()
	var turn sync.Mutex
	b.Adjust = func(in *maintenance.Input[*table.Table]) {
		in.Pass.Turn = func(context.Context, string) (func(), error) {
			if !turn.TryLock() {
				return nil, nil
			}
			return turn.Unlock, nil
		}
	}
	var steps sync.WaitGroup
	for range 3 {
		kind := expiry.New(b.Index())
		for range 4 {
			steps.Go(func() {
				if err := b.Plan(kind, nil, gctest.Now, nil).Err; err != nil {
					t.Error(err)
				}
			})
		}
	}
	if steps.Wait(); loads.Load() != 100 {
		t.Errorf("100 tables had %d loads", loads.Load())
	}
}

func TestAStoredIndexThatIsDamagedIsBuiltAgain(t *testing.T) {
	b, folder := gctest.OnDisk(t).Table("t").Replace(2).Save(), t.TempDir()
	b.Archive = drivers.NewArchive(folder)
	b.Importing("importer", b.Path("data/1"))
	b.PlanAt(gctest.Now).Says("lake.db.importer reaches")
	stored, err := filepath.Glob(folder + "/ownership/*")
	if gctest.Must(t, err); len(stored) != 1 {
		t.Fatalf("the archive has %v", stored)
	}
	whole, err := os.ReadFile(stored[0])
	gctest.Must(t, err)
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], whole[:len(whole)-1]} {
		gctest.Must(t, os.WriteFile(stored[0], damaged, 0o600))
		b.PlanAt(gctest.Now).Says("lake.db.importer reaches")
	}
}

func TestAnInspectionStoresNoIndexAndSaysWhatItLeftOut(t *testing.T) {
	b, folder := gctest.OnREST(t).Table("t").Replace(2).Save(), t.TempDir()
	b.Archive = drivers.NewArchive(folder)
	b.Crowd(3)
	b.Adjust = func(in *maintenance.Input[*table.Table]) {
		in.Pass.Advice, in.Pass.Yield = true, func() bool { return true }
	}
	gctest.Must(t, b.PlanAt(gctest.Now).Says("no time to check the tables of catalog lake").Err)
	if stored, err := os.ReadDir(folder); err != nil || len(stored) > 0 {
		t.Errorf("the archive has %v: %v", stored, err)
	}
}
