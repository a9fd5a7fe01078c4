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
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestEachManifestIsReadOnce(t *testing.T) {
	b := gctest.OnS3(t).Table("t")
	for i := range 40 {
		b.Commit(gctest.Commit{Add: []string{fmt.Sprint("data/a", i)}})
	}
	b.Save().Plant("data/lost")
	b.S3.TakeCounts()
	// The trash would read each small file once more.
	off := policy.Options{"trash": "0s"}
	gctest.Must(t, b.PlanCleanup(off).Work().Err)
	if files, most := b.AvroReads(); files != 80 || most != 1 {
		t.Errorf("cleanup read %d lists and manifests, one of them %d times", files, most)
	}
	if counts := b.S3.TakeCounts(); counts["ListObjects"] != 2 {
		t.Errorf("cleanup should list the trash and the table, but its requests were: %v", counts)
	}
	gctest.Must(t, b.PlanExpiry(policy.Options{"retain-last": "20", "trash": "0s"}).Work().Err)
	if files, most := b.AvroReads(); files != 40 || most != 1 {
		t.Errorf("expiring appends needs only the 40 lists, but read %d files, one of them %d times", files, most)
	}

	b = gctest.OnS3(t).Table("replaced").Replace(20).Save()
	gctest.Must(t, b.PlanExpiry(off).Work().Err)
	if files, most := b.AvroReads(); files != 59 || most != 1 {
		t.Errorf("expiry read %d lists and manifests, one of them %d times", files, most)
	}
}

func TestDeletesAreBatchedFencedAndYieldAtTheDeadline(t *testing.T) {
	b := gctest.OnDisk(t).Table("t")
	old := gctest.Numbered("data/%d", 4500)
	b.Commit(gctest.Commit{Add: old})
	b.Lists[1] = nil
	b.Commit(gctest.Commit{Add: []string{"data/new"}})
	s, fences := b.Save().PlanExpiry(nil), 0
	s.Job.Fence = func(context.Context) error { fences++; return nil }
	s.Job.Yield = func() bool { return len(b.Watch.Deletes) > 0 }
	if s.Work().OK(); s.Result.Left == nil || !strings.Contains(s.Result.Left.Text, "502 of 4502") || len(b.Watch.Deletes) != 4000 || fences != 2 {
		t.Fatalf("%+v, in %d calls and behind %d fences", s.Result.Left, len(b.Watch.Deletes), fences)
	}
	b.Plan(expiry.New(b.Index()), nil, gctest.Now, s.Planned).Work().OK()
	if b.Exists(b.Path("metadata/t-snap1.avro")) {
		t.Error("the next run did not finish the job")
	}
}

// phantom lists data files that were never written, and deletes nothing.
type phantom struct {
	storage.FS
	data iter.Seq[string]
}

func (p phantom) Delete(context.Context, []string) error { return nil }

func (p phantom) Read(ctx context.Context, path string) ([]byte, error) {
	if strings.HasSuffix(path, ".parquet") {
		return []byte("rows"), nil
	}
	return p.FS.Read(ctx, path)
}

func (p phantom) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for path := range p.data {
			if !strings.HasSuffix(folder, "/t/") {
				break
			} else if !yield(storage.Object{Path: folder + path, Size: 1 << 20, Modified: gctest.Now.Add(-9 * gctest.Day)}, nil) {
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
	b := gctest.OnS3(t).Table("t")
	b.Absent = true
	for from := 0; from < 2*generation; from += perManifest {
		var files []string
		for i := range perManifest {
			files = append(files, file(from+i))
		}
		if from == generation {
			b.Lists[b.Sequence] = nil
		}
		b.Commit(gctest.Commit{Add: files})
		clear(b.Holds)
	}
	b.Save().Watch.FS = phantom{b.Files, func(yield func(string) bool) {
		for i := 0; i < 3*generation && yield(file(i)); i++ {
		}
	}}
	for _, c := range []struct {
		kind   maintenance.Type[*table.Table]
		figure string
	}{{orphans.New(b.Index()), "filesDeleted"}, {expiry.New(b.Index()), "dataFilesDeleted"}} {
		b.Watch.Deletes = nil
		start := time.Now()
		var result maintenance.Result
		peak := peakMemory(func() { result = b.RunLean(c.kind) })
		t.Logf("%s: %s in %s, in %d MiB on %d cores", c.kind.Spec().Name, result.Summary, time.Since(start).Round(time.Millisecond), peak>>20, runtime.GOMAXPROCS(0))
		if result.Figures[c.figure] != int64(generation) || peak > limit {
			t.Errorf("want %d files deleted within 1 GiB", generation)
		}
	}
}

func TestDisablingGCBetweenTwoBatchesSaysWhatWasDeleted(t *testing.T) {
	b := gctest.OnDisk(t).Table("t")
	b.Commit(gctest.Commit{Add: gctest.Numbered("data/%d", 4500)})
	b.Lists[1] = nil
	b.Commit(gctest.Commit{Add: []string{"data/new"}})
	s := b.Save().PlanExpiry(nil)
	s.Job.Yield = func() bool {
		if len(b.Watch.Deletes) > 0 {
			b.Snapshots, b.Properties["gc.enabled"] = b.Snapshots[1:], "false"
			b.Save()
		}
		return false
	}
	if s.Work().Says("after 4000 of 4502 files had been deleted"); outcome.CodeOf(s.Err) != "gc-disabled" {
		t.Errorf("got %v", s.Err)
	}
}
