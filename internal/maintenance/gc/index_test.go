package gc_test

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
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// countLoads counts the REST catalog's loads of tables whose names start with a.
func (s *site) countLoads() *atomic.Int64 {
	loads := new(atomic.Int64)
	s.rest.Intercept.Store(new(func(r *http.Request) int {
		if strings.HasPrefix(r.PathValue("table"), "a") {
			loads.Add(1)
		}
		return 0
	}))
	return loads
}

// othersRead counts, and forgets, the reads of files outside the table.
func (b *tab) othersRead() (reads int) {
	for path, n := range b.watch.reads {
		if !strings.HasPrefix(path, b.Location+"/") {
			reads += n
		}
	}
	clear(b.watch.reads)
	return reads
}

func (b *tab) planAt(at time.Time) *step {
	b.Helper()
	return b.plan(expiry.New(b.index()), nil, at, nil)
}

func TestAPassOverTenThousandUnchangedTablesReadsNoFileAndLoadsEachOnce(t *testing.T) {
	t.Parallel()
	const tables = 10_000
	b := onREST(t).table("t").replace(2).save()
	b.archive = drivers.NewArchive(t.TempDir())
	// They have one snapshot between them, to spare the disk.
	seed := b.table("seed").replace(1).save().stored()
	for i := range tables {
		b.rest.Put([]string{fmt.Sprint("n", i%50)}, fmt.Sprint("a", i), seed.Location, seed.Metadata)
	}
	loads := b.countLoads()
	must(t, b.planAt(now).err)
	if loads, reads := loads.Swap(0), b.othersRead(); loads != tables || reads < tables {
		t.Fatalf("the first pass made %d loads and %d reads", loads, reads)
	}

	// The next pass has three workers, each with tables to maintain.
	began := now.Add(day)
	b.adjust = func(in *maintenance.Input[*table.Table]) { in.Pass.Began = began }
	for worker := range 3 {
		kind := expiry.New(b.index())
		for step := range 20 {
			must(t, b.plan(kind, nil, began.Add(time.Duration(worker*20+step)*time.Minute), nil).err)
		}
	}
	if loads, reads := loads.Load(), b.othersRead(); loads != tables || reads != 0 {
		t.Errorf("the second pass made %d loads and %d reads", loads, reads)
	}
}

func TestTheIndexReadsOnlyWhatIsNew(t *testing.T) {
	b := onDisk(t).table("t").replace(2).save()
	b.archive = drivers.NewArchive(t.TempDir())
	other := b.table("other")
	grow := func(file string) {
		other.commit(commit{add: []string{file}})
		other.Snapshots[len(other.Snapshots)-1].Summary.Operation = "append"
	}
	for _, file := range numbered("data/%d", 30) {
		grow(file)
	}
	other.save()
	for i, c := range []struct {
		change func()
		reads  int
		says   string
	}{
		{func() {}, 32, ""}, // Its metadata, its last list and 30 manifests.
		{func() {}, 0, ""},
		{func() { grow("data/x"); grow("data/y"); other.save() }, 5, ""}, // Its metadata, two lists and two manifests.
		{func() { other.Properties["owner"] = "me"; other.save() }, 1, ""},
		{func() { grow(b.path("data/1")); other.save() }, -1, "lake.db.other reaches"},
	} {
		c.change()
		must(t, b.planAt(now.Add(time.Duration(i)*time.Minute)).says(c.says).err)
		if reads := b.othersRead(); c.reads >= 0 && reads != c.reads {
			t.Errorf("pass %d made %d reads, want %d", i, reads, c.reads)
		}
	}
}

func TestATableThatWasRolledBackAndWrittenAgainIsReadAgain(t *testing.T) {
	b := onDisk(t).table("t").replace(2).save()
	b.archive = drivers.NewArchive(t.TempDir())
	other := b.table("other").replace(1).save()
	restored := other.copyAs("restored")
	other.replace(3).save()
	must(t, b.planAt(now).err)
	restored.commit(commit{add: []string{b.path("data/1")}})
	restored.replace(3).name = "other"
	restored.save()
	b.planAt(now.Add(time.Minute)).says("lake.db.other reaches")
}

func TestTheIndexIsAsFreshAsTheStepNeeds(t *testing.T) {
	for what, c := range map[string]struct {
		path         run.Trigger
		began, after time.Duration
		set          options
		sees         bool
	}{
		"later in the pass":               {run.OnCron, 0, 5 * time.Hour, nil, false},
		"a day into it":                   {run.OnCron, 0, 25 * time.Hour, nil, true},
		"in the next pass":                {run.Manual, time.Second, time.Second, nil, true},
		"after a commit, within the hour": {run.OnCommit, 59 * time.Minute, 59 * time.Minute, nil, false},
		"past it":                         {run.OnCommit, 0, 61 * time.Minute, nil, true},
		"past older-than":                 {run.OnCommit, 0, 11 * time.Minute, options{"older-than": "10m0s"}, true},
		"with the clock set back":         {run.Manual, -2 * time.Hour, -2 * time.Hour, nil, true},
	} {
		t.Run(what, func(t *testing.T) {
			b := onDisk(t).table("t").replace(2).save()
			b.archive = drivers.NewArchive(t.TempDir())
			must(t, b.planAt(now).err)
			b.importing("importer", b.path("data/1"))
			b.adjust = func(in *maintenance.Input[*table.Table]) { in.Path, in.Pass.Began = c.path, now.Add(c.began) }
			if s := b.plan(expiry.New(b.index()), c.set, now.Add(c.after), nil); s.err != nil || strings.Contains(s.Reason.Text, "importer") != c.sees {
				t.Errorf("got %q, %v", s.Reason.Text, s.err)
			}
		})
	}
}

func TestATwinThatIsRenamedDuringAPassIsStillFound(t *testing.T) {
	b := onDisk(t).table("t").replace(1).save()
	b.archive = drivers.NewArchive(t.TempDir())
	twin := b.copyAs("twin").register()
	b.replace(1).save().planAt(now).says("lake.db.twin")
	b.point("twin", "", nil)
	twin.copyAs("renamed").register()
	b.adjust = func(in *maintenance.Input[*table.Table]) { in.Pass.Began = now }
	b.planAt(now.Add(time.Minute)).says("lake.db.renamed reaches")
}

func TestTheTableThatAskedFirstIsIndexedForTheNext(t *testing.T) {
	source := onDisk(t).table("source").replace(2).save()
	importer := source.importing("importer", source.path("data/1")).replace(2).save()
	kind := expiry.New(source.index())
	must(t, importer.plan(kind, nil, now, nil).err)
	source.plan(kind, nil, now, nil).says("lake.db.importer reaches")
}

func TestAFailureThatPassesIsTriedAgainWithinThePass(t *testing.T) {
	b := onREST(t).table("t").replace(2).save()
	b.crowd(3)
	kind := expiry.New(b.index())
	b.adjust = func(in *maintenance.Input[*table.Table]) { in.Pass.Began = now }
	b.refuse(http.StatusBadRequest, "/tables/a00001")
	b.plan(kind, nil, now, nil).stops(outcome.Refused, "unplaced-table")
	loads := b.countLoads()
	b.plan(kind, nil, now.Add(time.Second), nil).stops(outcome.Refused, "unplaced-table")
	if err := b.plan(kind, nil, now.Add(time.Minute), nil).err; err != nil || loads.Load() != 1 {
		t.Errorf("got %v after %d loads", err, loads.Load())
	}
}

func TestIndexingGoesOnAcrossDeadlines(t *testing.T) {
	t.Parallel()
	b := onREST(t).table("t").replace(2).save()
	b.archive = drivers.NewArchive(t.TempDir())
	b.crowd(200)
	// One table has more manifests than a worker has time for, and the import is in the last of them.
	large := b.table("large")
	large.absent = true
	for i := range 700 {
		large.lists[0] = append(large.lists[0], large.manifest(fmt.Sprintf("metadata/m%03d.avro", i), 1, table.DataManifests, added(fmt.Sprint("data/", i))))
	}
	large.lists[0] = append(large.lists[0], large.manifest("metadata/z.avro", 1, table.DataManifests, added(b.path("data/1"))))
	large.commit(commit{})
	large.save()

	loads := b.countLoads()
	var looks atomic.Int64
	b.adjust = func(in *maintenance.Input[*table.Table]) {
		looks.Store(0)
		in.Pass.Began, in.Pass.Yield = now, func() bool { return looks.Add(1) > 40 || loads.Load() >= 200 }
	}
	for worker := 1; ; worker++ {
		s := b.planAt(now.Add(time.Duration(worker) * 15 * time.Minute))
		if ending, _ := errors.AsType[*outcome.Ending](s.err); ending != nil && worker < 20 {
			s.stops(outcome.Partial, "indexing").says("the next run goes on")
			continue
		}
		must(t, s.says("lake.db.large reaches").err)
		// Once for the index, and once for the verdict.
		if reads := b.watch.reads[large.path("metadata/m000.avro")]; worker < 4 || loads.Load() != 200 || reads != 2 {
			t.Errorf("%d workers made %d loads, and read a manifest %d times", worker, loads.Load(), reads)
		}
		return
	}
}

func TestWorkersThatStartTogetherRefreshTheIndexOnce(t *testing.T) {
	t.Parallel()
	b := onREST(t).table("t").replace(2).save()
	b.archive = drivers.NewArchive(t.TempDir())
	b.crowd(100)
	loads := b.countLoads()
	var turn sync.Mutex
	b.adjust = func(in *maintenance.Input[*table.Table]) {
		in.Pass.Turn = func(context.Context, string) (func(), error) {
			if !turn.TryLock() {
				return nil, nil
			}
			return turn.Unlock, nil
		}
	}
	var steps sync.WaitGroup
	for range 3 {
		kind := expiry.New(b.index())
		for range 4 {
			steps.Go(func() {
				if err := b.plan(kind, nil, now, nil).err; err != nil {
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
	b, folder := onDisk(t).table("t").replace(2).save(), t.TempDir()
	b.archive = drivers.NewArchive(folder)
	b.importing("importer", b.path("data/1"))
	b.planAt(now).says("lake.db.importer reaches")
	stored, err := filepath.Glob(folder + "/ownership/*")
	if must(t, err); len(stored) != 1 {
		t.Fatalf("the archive has %v", stored)
	}
	whole, err := os.ReadFile(stored[0])
	must(t, err)
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], whole[:len(whole)-1]} {
		must(t, os.WriteFile(stored[0], damaged, 0o600))
		b.planAt(now).says("lake.db.importer reaches")
	}
}

func TestAnInspectionStoresNoIndexAndSaysWhatItLeftOut(t *testing.T) {
	b, folder := onREST(t).table("t").replace(2).save(), t.TempDir()
	b.archive = drivers.NewArchive(folder)
	b.crowd(3)
	b.adjust = func(in *maintenance.Input[*table.Table]) {
		in.Pass.Advice, in.Pass.Yield = true, func() bool { return true }
	}
	must(t, b.planAt(now).says("the tables of catalog lake were not checked").err)
	if stored, err := os.ReadDir(folder); err != nil || len(stored) > 0 {
		t.Errorf("the archive has %v: %v", stored, err)
	}
}
