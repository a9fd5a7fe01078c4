package gc_test

import (
	"context"
	"fmt"
	"iter"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/model/run"
)

func (b *tab) avroReads() (files, most int) {
	for path, reads := range b.watch.reads {
		if strings.HasSuffix(path, ".avro") {
			files, most = files+1, max(most, reads)
		}
	}
	clear(b.watch.reads)
	return files, most
}

func TestEachManifestIsReadOnce(t *testing.T) {
	b := onS3(t).table("t")
	for i := range 40 {
		b.commit(commit{add: []string{fmt.Sprint("data/a", i)}})
	}
	b.save().plant("data/lost")
	b.s3.TakeCounts()
	must(t, b.planCleanup(nil).work().err)
	if files, most := b.avroReads(); files != 80 || most != 1 {
		t.Errorf("cleanup read %d lists and manifests, one of them %d times", files, most)
	}
	if counts := b.s3.TakeCounts(); counts["ListObjects"] != 1 {
		t.Errorf("cleanup's requests: %v", counts)
	}
	must(t, b.planExpiry(options{"retain-last": "20"}).work().err)
	if files, most := b.avroReads(); files != 40 || most != 1 {
		t.Errorf("expiring appends needs only the 40 lists, but read %d files, one of them %d times", files, most)
	}

	b = onS3(t).table("replaced").replace(20).save()
	must(t, b.planExpiry(nil).work().err)
	if files, most := b.avroReads(); files != 59 || most != 1 {
		t.Errorf("expiry read %d lists and manifests, one of them %d times", files, most)
	}
}

func TestDeletesAreBatchedFencedAndYieldAtTheDeadline(t *testing.T) {
	b := onDisk(t).table("t")
	b.absent = true
	old := numbered("data/%d", 4500)
	b.commit(commit{add: old})
	b.lists[1] = nil
	b.commit(commit{add: []string{"data/new"}})
	s, fences := b.save().planExpiry(nil), 0
	s.job.Fence = func(context.Context) error { fences++; return nil }
	s.job.Yield = func() bool { return len(b.watch.deletes) > 0 }
	if s.work().ok(); s.result.Left == nil || !strings.Contains(s.result.Left.Text, "502 of 4502") || len(b.watch.deletes) != 4 || fences != 2 {
		t.Fatalf("%+v, in %d requests and behind %d fences", s.result.Left, len(b.watch.deletes), fences)
	}
	b.plan(expiry.New(b.index()), nil, now, s.planned).work().ok()
	if b.exists(b.path("metadata/t-snap1.avro")) {
		t.Error("the next run did not finish the job")
	}
}

// phantom lists data files that were never written, and deletes nothing.
type phantom struct {
	storage.FS
	data iter.Seq[string]
}

func (p phantom) Delete(context.Context, []string) error { return nil }

func (p phantom) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for path := range p.data {
			if !strings.HasSuffix(folder, "/t/") {
				break
			} else if !yield(storage.Object{Path: folder + path, Size: 1 << 20, Modified: now.Add(-9 * day)}, nil) {
				return
			}
		}
		p.FS.List(ctx, folder)(yield)
	}
}

// peakMemory is the most that the runtime held from the system while do ran.
func peakMemory(do func()) uint64 {
	debug.FreeOSMemory()
	var peak atomic.Uint64
	done := make(chan struct{})
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for tick := time.Tick(5 * time.Millisecond); ; {
			metrics.Read(samples)
			peak.Store(max(peak.Load(), samples[0].Value.Uint64()-samples[1].Value.Uint64()))
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	}()
	do()
	close(done)
	return peak.Load()
}

// The table names two generations of files, one to expire and one live, and its folder has a third, of orphans.
func TestSoakAMillionFilesFitInMemory(t *testing.T) {
	generation, limit := 10_000, uint64(1<<30)
	if os.Getenv("ICETENDER_SOAK") != "" {
		generation = 500_000
	}
	const perManifest = 10_000
	file := func(i int) string {
		return fmt.Sprintf("data/event_day=2024-01-%02d/00000-%d-7c9e6679-7425-40de-944b-e07fc1f90ae7-00001.parquet", i/perManifest%28, i)
	}
	b := onS3(t).table("t")
	b.absent = true
	for from := 0; from < 2*generation; from += perManifest {
		var files []string
		for i := range perManifest {
			files = append(files, file(from+i))
		}
		if from == generation {
			b.lists[b.Sequence] = nil
		}
		b.commit(commit{add: files})
		clear(b.holds)
	}
	b.save().watch.FS = phantom{b.files, func(yield func(string) bool) {
		for i := 0; i < 3*generation && yield(file(i)); i++ {
		}
	}}
	for _, c := range []struct {
		kind   maintenance.Type[*table.Table]
		figure string
	}{{orphans.New(b.index()), "filesDeleted"}, {expiry.New(b.index()), "dataFilesDeleted"}} {
		b.watch.deletes = nil
		start := time.Now()
		var result maintenance.Result
		peak := peakMemory(func() { result = b.runLean(c.kind) })
		t.Logf("%s: %s in %s, in %d MiB on %d cores", c.kind.Spec().Name, result.Summary, time.Since(start).Round(time.Millisecond), peak>>20, runtime.GOMAXPROCS(0))
		if result.Figures[c.figure] != int64(generation) || peak > limit {
			t.Errorf("want %d files deleted within 1 GiB", generation)
		}
	}
}

// runLean keeps no copy of the plan, which would count against the memory.
func (b *tab) runLean(kind maintenance.Type[*table.Table]) maintenance.Result {
	t, err := table.NewCatalog(b.catalog).Load(b.Context(), b.tableName())
	must(b, err)
	set, err := kind.Spec().Resolve(nil, nil)
	must(b, err)
	rec, err := kind.Recommend(b.Context(), maintenance.Input[*table.Table]{Table: t, Options: set, Now: now})
	must(b, err)
	result, err := rec.Plan.Work(b.Context(), maintenance.Job{
		Fence: func(context.Context) error { return nil }, Yield: func() bool { return false }, Report: func(string, run.Figure, run.Figure) {},
	})
	must(b, err)
	return result
}
