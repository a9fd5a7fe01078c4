package compaction

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine/native"
	"icetender/internal/engine/spark"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

var (
	rows   = tabletest.Rows
	byKind = tabletest.Options{Partition: tabletest.ByKind}
	// eager merges any two small files.
	eager = policy.Options{keyMinInputs: "2"}
)

func newTable(t *testing.T, o tabletest.Options) *tabletest.Table {
	return tabletest.InMemory(t).Create("t", o)
}

func span(from, to int) (ids []int) {
	for id := from; id < to; id++ {
		ids = append(ids, id)
	}
	return ids
}

// noisy rows take about 20 bytes each, however they are compressed.
func noisy(kind string, ids ...int) []tabletest.Row {
	all := rows(kind, ids...)
	for i, row := range all {
		random := rand.New(rand.NewPCG(uint64(ids[i]), 0))
		row["note"] = fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
	}
	return all
}

// fragment appends a file of one row for each id.
func fragment(tb *tabletest.Table, kind string, ids ...int) (files []manifest.File) {
	for _, id := range ids {
		files = append(files, tb.Append(rows(kind, id)...)...)
	}
	return files
}

func wantFiles(t *testing.T, tb *tabletest.Table, data, deletes int) {
	t.Helper()
	if gotData, gotDeletes := len(tb.Live(table.DataManifests)), len(tb.Live(table.DeleteManifests)); gotData != data || gotDeletes != deletes {
		t.Errorf("the table has %d data files and %d delete files, want %d and %d", gotData, gotDeletes, data, deletes)
	}
}

func wantIDs(t *testing.T, tb *tabletest.Table, ids ...int) {
	t.Helper()
	if got := tb.IDs(); !slices.Equal(got, ids) {
		t.Errorf("the table has the ids %v, want %v", got, ids)
	}
}

// compact runs once, and checks that the rows are the same and that a second run would do nothing.
func compact(t *testing.T, tb *tabletest.Table, options policy.Options) maintenance.Result {
	t.Helper()
	before := tb.Read()
	result := tb.Run(New(), options)
	if after := tb.Read(); !slices.Equal(before, after) {
		t.Fatalf("the rows changed from %d to %d:\n%.2000s\n%.2000s", len(before), len(after), fmt.Sprint(before), fmt.Sprint(after))
	}
	if again := must(tb.Plan(New(), options)); again.Action != nil || result.Left != nil {
		t.Errorf("the run left %v, and a second one finds: %s", result.Left, again.Reason.Text)
	}
	return result
}

// wantNoLitter fails if a file of ours is stored that no snapshot lists.
func wantNoLitter(t *testing.T, tb *tabletest.Table) {
	t.Helper()
	current, listed := tb.Load(), map[string]bool{}
	for _, s := range current.Metadata.Snapshots() {
		err := current.ScanManifests(t.Context(), must(current.ManifestsOf(t.Context(), &s)), func(e *table.Entry) error {
			listed[e.Path] = true
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range tb.Stored() {
		if strings.Contains(path, "/data/") && strings.Contains(path, "icetender-") && !listed[path] {
			t.Errorf("%s was left behind", path)
		}
	}
}

func TestSmallFilesAreMergedInEveryFormat(t *testing.T) {
	for version := 1; version <= 3; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			tb := newTable(t, tabletest.Options{Version: version, Partition: tabletest.ByKind})
			for id := range 5 {
				tb.Append(append(rows("a", id), tabletest.Row{"id": 10 + id})...)
			}
			fragment(tb, "few", 20, 21)
			properties := tb.Load().Properties()
			if r := must(tb.Plan(New(), nil)); r.Reason.Text != "picked 10 of 12 data files to merge (each under 384 MiB)" || r.Files != 10 {
				t.Errorf("the plan has %d files, because %s", r.Files, r.Reason.Text)
			}
			result := compact(t, tb, nil)
			wantFiles(t, tb, 4, 0)
			after := tb.Load()
			if summary := after.Metadata.CurrentSnapshot().Summary; len(result.Snapshots) != 1 || summary.Operation != icetable.OpReplace {
				t.Errorf("made %d snapshots, the last with %v", len(result.Snapshots), summary)
			}
			if len(after.Properties()) != len(properties) {
				t.Errorf("the properties became %v", after.Properties())
			}
		})
	}
}

func TestEachSmallFileIsReadOnceAndNoneToPlan(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	files := fragment(tb, "a", span(0, 8)...)
	var mu sync.Mutex
	calls := map[string][]string{}
	tb.Intercept(func(call tabletest.Call, do func() error) error {
		mu.Lock()
		if strings.HasSuffix(call.Path, ".parquet") {
			calls[call.Path] = append(calls[call.Path], call.Op)
		}
		mu.Unlock()
		return do()
	})
	r := must(tb.Plan(New(), nil))
	if len(calls) > 0 {
		t.Errorf("planning touched data files: %v", calls)
	}
	must(tb.Work(r, tb.Job()))
	for _, f := range files {
		if got := calls[f.Path]; !slices.Equal(got, []string{"read"}) {
			t.Errorf("a file cost the requests %v", got)
		}
	}
}

func TestAFileOfManyRowGroupsIsRewrittenWhole(t *testing.T) {
	tb := newTable(t, tabletest.Options{Properties: map[string]string{"read.split.target-size": "4096"}})
	tb.RowGroupRows = 300
	tb.Append(noisy("a", span(0, 2100)...)...)
	fragment(tb, "a", span(2100, 2104)...)
	compact(t, tb, nil)
	wantFiles(t, tb, 1, 0)
	wantIDs(t, tb, span(0, 2104)...)
}

func TestAnOversizedFileIsSplitIntoTheBand(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	tb.Append(noisy("a", span(0, 12_000)...)...)
	compact(t, tb, policy.Options{keyTarget: "50000"})
	files := tb.Live(table.DataManifests)
	for _, f := range files {
		if f.Size < 37_500 || f.Size > 90_000 {
			t.Errorf("one of %d files has %d bytes", len(files), f.Size)
		}
	}
}

func TestRowGroupsAreCopiedUnlessAnOptionForbidsIt(t *testing.T) {
	for _, reencode := range []bool{false, true} {
		tb := newTable(t, tabletest.Options{Properties: map[string]string{
			"write.parquet.compression-codec": "uncompressed", "write.parquet.row-group-size-bytes": "30000",
		}})
		tb.Append(noisy("a", span(0, 500)...)...)
		tb.Append(noisy("a", span(500, 1000)...)...)
		result := compact(t, tb, policy.Options{keyMinInputs: "2", keyReencode: fmt.Sprint(reencode)})
		if wantFiles(t, tb, 1, 0); (result.Figures["bytesCopied"] == 0) != reencode {
			t.Errorf("with re-encode: %t it copied %d bytes", reencode, result.Figures["bytesCopied"])
		}
	}
}

func TestOddPartitionValuesOnDiskAndInABucket(t *testing.T) {
	for _, l := range []*tabletest.Site{tabletest.New(t), tabletest.InMemory(t)} {
		tb := l.Create("t", byKind)
		kinds := []string{"a/b", "é", "12:30", "etc...", "..", "", "100%", "a b+c", "null", "?#"}
		for round := range 2 {
			var all []tabletest.Row
			for i, kind := range kinds {
				all = append(all, rows(kind, 2*i+round)...)
			}
			tb.Append(all...)
		}
		compact(t, tb, eager)
		wantFiles(t, tb, len(kinds), 0)
	}
}

func TestDataInAnotherBucketIsReadAndWrittenThere(t *testing.T) {
	tb := newTable(t, tabletest.Options{Properties: map[string]string{"write.data.path": "s3://other/data/"}})
	for id := range 2 {
		f := tb.Write(rows("a", id)...)[0]
		data := must(tb.Files.Read(t.Context(), f.Path))
		f.Path = fmt.Sprintf("s3://other/data/%d.parquet", id)
		must(0, tb.Files.Write(t.Context(), f.Path, data))
		tb.Commit(f)
	}
	compact(t, tb, eager)
	if files := tb.Live(table.DataManifests); len(files) != 1 || !strings.HasPrefix(files[0].Path, "s3://other/data/icetender-") {
		t.Errorf("the first of %d files is %s", len(files), files[0].Path)
	}
}

func TestWherePicksFilesAndKeepsAllTheirRows(t *testing.T) {
	tb := newTable(t, byKind)
	for _, kind := range []string{"a", "b"} {
		tb.Append(rows(kind, 1, 50)...)
		tb.Append(rows(kind, 2, 60)...)
		tb.Append(rows(kind, 70)...)
	}
	result := compact(t, tb, policy.Options{keyMinInputs: "2", keyWhere: "kind = 'a' AND id < 10"})
	if wantFiles(t, tb, 5, 0); result.Figures["filesRewritten"] != 2 {
		t.Error(result.Summary)
	}
	if r := must(tb.Plan(New(), policy.Options{keyWhere: "kind = 'z'"})); r.Reason.Code != "no-match" {
		t.Errorf("got %+v", r.Reason)
	}
}

func TestAHotPartitionWaitsUntilItIsQuiet(t *testing.T) {
	tb := newTable(t, byKind)
	fragment(tb, "cold", 1, 2)
	cold := tb.Load().Metadata.CurrentSnapshot().TimestampMs
	var hot int64
	for id := 3; id < 5 || hot <= cold; id++ {
		fragment(tb, "hot", id)
		hot = tb.Load().Metadata.CurrentSnapshot().TimestampMs
	}
	options := policy.Options{keyMinInputs: "2", keyQuiet: "1h0m0s"}
	at := func(written int64) func(*tabletest.Input) {
		return func(in *tabletest.Input) { in.Now = time.UnixMilli(written).Add(time.Hour) }
	}
	if result := tb.Run(New(), options, at(cold)); result.Figures["filesRewritten"] != 2 || result.Figures["filesWritten"] != 1 {
		t.Errorf("while one partition was hot, it %s", result.Summary)
	}
	r := must(tb.Plan(New(), options, at(cold)))
	if ready := time.UnixMilli(hot).Add(time.Hour); r.Action != nil || r.Reason.Code != "hot-partitions" || !r.Revisit.Equal(ready) || !r.ValidUntil.Equal(ready) {
		t.Errorf("got %+v, want to wait until %v", r, ready)
	}
	tb.Run(New(), options, at(hot))
	wantFiles(t, tb, 2, 0)
}

func TestTheByteCapSpreadsWorkOverRuns(t *testing.T) {
	tb := newTable(t, byKind)
	fragment(tb, "a", span(10, 15)...)
	var limit int64
	for _, f := range fragment(tb, "b", span(20, 26)...) {
		limit += f.Size
	}
	options := policy.Options{keyMaxBytes: fmt.Sprint(limit)}
	if result := tb.Run(New(), options); result.Figures["bytesRewritten"] != limit || result.Left != nil {
		t.Errorf("under a cap of %d it %s, and left %v", limit, result.Summary, result.Left)
	}
	wantFiles(t, tb, 6, 0)
	compact(t, tb, options)
	wantFiles(t, tb, 2, 0)
}

func TestAJobsOwnLimitLeavesThePartThatIsDue(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	files := fragment(tb, "a", span(10, 20)...)
	result := tb.Run(New(), nil, func(in *tabletest.Input) { in.MaxBytes = 5 * files[0].Size })
	if wantFiles(t, tb, 6, 0); result.Left == nil || result.Left.Code != "slice" {
		t.Errorf("it %s, and left %v", result.Summary, result.Left)
	}
}

func TestFilesPastTheLimitOfOnePlanWaitForTheNextRun(t *testing.T) {
	tb := newTable(t, byKind)
	var files []manifest.File
	for id := range 70 {
		files = append(files, tb.Write(append(rows("a", id), rows("b", id)...)...)...)
	}
	tb.Commit(files...)
	p := &plan{settings: settingsFor(nil)}
	p.settings.mostPlanned = 10
	p.survey = must(newSurvey(t.Context(), tb.Load(), p.settings, nil))
	result := must(tb.Work(must(p.recommend(t.Context(), input{Table: p.table}, time.Time{})), tb.Job()))
	if wantFiles(t, tb, 2*(1+70-leastPlanned), 0); result.Left == nil || !strings.Contains(result.Left.Text, "12 more") {
		t.Errorf("it %s, and left %v", result.Summary, result.Left)
	}
	compact(t, tb, nil)
	wantFiles(t, tb, 2, 0)
}

func TestCommitTriggeredRunsDoNotRewriteTheSameBytesAgainAndAgain(t *testing.T) {
	// Like the appends, the outputs are not compressed, so shrinking does not flatter the ratio.
	tb := newTable(t, tabletest.Options{Properties: map[string]string{"write.parquet.compression-codec": "uncompressed"}})
	var ingested, rewritten int64
	for i := range 200 {
		ingested += tb.Append(noisy("a", span(100*i, 100*i+100)...)...)[0].Size
		if i%5 == 4 {
			rewritten += tb.Run(New(), nil, func(in *tabletest.Input) { in.Trigger = run.OnCommit }).Figures["bytesRewritten"]
		}
	}
	left := tb.Live(table.DataManifests)
	t.Logf("rewrote %.2f times the bytes ingested, and left %d files", float64(rewritten)/float64(ingested), len(left))
	if rewritten >= 5*ingested || len(left) > 25 {
		t.Error("want under 5 times, and at most 25 files")
	}
	wantIDs(t, tb, span(0, 20_000)...)
}

func TestNearTheDeadlineFinishedGroupsCommitAndTheRestWait(t *testing.T) {
	tb := newTable(t, byKind)
	fragment(tb, "a", 1, 2)
	fragment(tb, "b", 3, 4)
	job, asked := tb.Job(), make(chan struct{}, 1)
	job.Yield = func() bool {
		select {
		case asked <- struct{}{}:
			return false
		default:
			return true
		}
	}
	result := must(tb.Work(must(tb.Plan(New(), eager)), job))
	if wantFiles(t, tb, 3, 0); result.Left == nil || result.Left.Code != "deadline" {
		t.Errorf("it %s, and left %v", result.Summary, result.Left)
	}
	compact(t, tb, eager)
	wantFiles(t, tb, 2, 0)
}

func TestAFaultChangesNothingAndLeavesNoFile(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(tb *tabletest.Table, f *manifest.File, job *maintenance.Job)
		want  string
	}{
		"a missing file": {func(tb *tabletest.Table, f *manifest.File, _ *maintenance.Job) { f.Path += ".gone" }, "does not exist"},
		"a wrong count":  {func(_ *tabletest.Table, f *manifest.File, _ *maintenance.Job) { f.Records++ }, "its manifest says 2"},
		"a file cut short": {func(tb *tabletest.Table, f *manifest.File, _ *maintenance.Job) {
			must(0, tb.Files.Write(t.Context(), f.Path, must(tb.Files.Read(t.Context(), f.Path))[:f.Size/2]))
		}, "does not end as a Parquet file does"},
		"a lost fence": {func(_ *tabletest.Table, _ *manifest.File, job *maintenance.Job) {
			job.Fence = func(context.Context) error { return run.ErrStale }
		}, run.ErrStale.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t, byKind)
			fragment(tb, "spoilt", 3)
			f, job := tb.Write(rows("spoilt", 4)...)[0], tb.Job()
			c.spoil(tb, &f, &job)
			tb.Commit(f)
			before := tb.Stored()
			if _, err := tb.Work(must(tb.Plan(New(), eager)), job); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if after := tb.Stored(); !slices.Equal(before, after) {
				t.Errorf("the stored files changed from %v to %v", before, after)
			}
		})
	}
}

func TestFilesThatAreNotParquetAreLeftToSpark(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	fragment(tb, "a", 1)
	f := tb.Write(rows("a", 2)...)[0]
	f.Format = "ORC"
	tb.Commit(f)
	r := must(tb.Plan(New(), eager))
	if err := r.Check(native.Executor{}); !outcome.IsUnsupported(err) || outcome.CodeOf(err) != outcome.CodeUnsupportedFormat {
		t.Errorf("the native executor says %v", err)
	}
	if err := r.Check(spark.NewExecutor(spark.NoDriver{})); err != nil {
		t.Errorf("Spark's says %v", err)
	}
}

func TestValidationFindsRecordsThatASnapshotLost(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	files := fragment(tb, "a", 1, 2)
	r := must(tb.Plan(New(), eager))
	lossy := tb.Apply(tabletest.Change{Add: tb.Write(rows("a", 1)...), Remove: files})
	if err := r.Action.Validate(t.Context(), tb.Load(), maintenance.Result{Snapshots: []int64{lossy}}); outcome.CodeOf(err) != outcome.CodeRecordsMissing {
		t.Errorf("got %v", err)
	}
}

func TestASurveyOfManyPartitionsKeepsThoseWithMostToDo(t *testing.T) {
	for _, options := range []policy.Options{nil, {keyStrategy: "sort", keySortOrder: "id"}} {
		tb := newTable(t, byKind)
		var files []manifest.File
		for id := range 3 * leastPlanned {
			files = append(files, tb.Write(rows(fmt.Sprint("lone", id), id)...)...)
		}
		tb.Commit(files...)
		fragment(tb, "last", span(1000, 1012)...)
		s := must(settingsOf(input{Options: must(Type{}.Spec().Resolve(options, nil))}, tb.Load().Metadata))
		s.mostPlanned = 10
		if v := must(newSurvey(t.Context(), tb.Load(), s, nil)); len(v.partitions) != 1 || v.planned != 12 || v.dataFiles != len(files)+12 {
			t.Errorf("with %v, the survey has %d of %d files in %d partitions", options, v.planned, v.dataFiles, len(v.partitions))
		}
	}
}
