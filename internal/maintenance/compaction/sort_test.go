package compaction

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

var byIDs = policy.Options{keyStrategy: "sort", keySortOrder: "id"}

func with(options policy.Options, pairs ...string) policy.Options {
	options = maps.Clone(options)
	for pair := range slices.Chunk(pairs, 2) {
		options[pair[0]] = pair[1]
	}
	return options
}

func sortByID(tb *tabletest.Table, direction icetable.SortDirection) {
	order := must(icetable.NewSortOrder(1, []icetable.SortField{{SourceIDs: []int{1}, Transform: iceberg.IdentityTransform{}, Direction: direction, NullOrder: icetable.NullsFirst}}))
	tb.Update(icetable.NewAddSortOrderUpdate(&order), icetable.NewSetDefaultSortOrderUpdate(-1))
}

// filesOver is the most data files whose bounds have one id.
func filesOver(tb *tabletest.Table) (most int) {
	var ranges [][2]int64
	for _, e := range tb.Live(table.DataManifests) {
		stats := e.Metrics.Decode()
		ranges = append(ranges, [2]int64{int64(binary.LittleEndian.Uint64(stats.Lower[1])), int64(binary.LittleEndian.Uint64(stats.Upper[1]))})
	}
	for _, at := range ranges {
		most = max(most, len(slices.DeleteFunc(slices.Clone(ranges), func(r [2]int64) bool { return r[0] > at[0] || r[1] < at[0] })))
	}
	return most
}

func randomIDs(random *rand.Rand, n int) (ids []int) {
	for range n {
		ids = append(ids, random.IntN(1<<40))
	}
	return ids
}

func TestANewFileDoesNotSortItsPartitionAgain(t *testing.T) {
	tb, random := newTable(t, tabletest.Options{}), rand.New(rand.NewPCG(1, 2))
	var rewritten []int64
	for range 12 {
		tb.Append(noisy("a", randomIDs(random, 100)...)...)
		if rewritten = append(rewritten, compact(t, tb, byIDs).Figures["filesRewritten"]); filesOver(tb) > mostRuns {
			t.Fatalf("%d files lie over one key", filesOver(tb))
		}
	}
	if want := []int64{1, 1, 1, 1, 1, 6, 1, 1, 1, 1, 5, 1}; !slices.Equal(rewritten, want) {
		t.Errorf("the runs rewrote %v files, want %v", rewritten, want)
	}
	if r := must(tb.Plan(New(), byIDs)); r.ValidUntil != r.Wake || time.Until(r.Wake).Round(time.Hour) != defaultSettle {
		t.Errorf("the answer holds until %s, and the policy wakes at %s", r.ValidUntil, r.Wake)
	}
	tb.Run(New(), byIDs, tabletest.After(defaultSettle+time.Minute))
	wantFiles(t, tb, 1, 0)
}

func TestALargeMergeGoesOnOverSeveralRuns(t *testing.T) {
	for strategy, columns := range map[string]string{"sort": "id DESC", "hilbert": "id, note"} {
		t.Run(strategy, func(t *testing.T) {
			tb, random := newTable(t, tabletest.Options{}), rand.New(rand.NewPCG(1, 2))
			options := policy.Options{keyStrategy: strategy, keySortOrder: columns, keyTarget: "65536"}
			for range 3 {
				tb.Append(noisy("a", randomIDs(random, 16_000)...)...)
				tb.Run(New(), options)
			}
			before, quiet, runs := tb.Read(), tabletest.After(defaultSettle+time.Minute), 0
			for limit := int64(480 << 10); ; runs++ {
				result := tb.Run(New(), options, quiet, func(in *input) { in.MaxBytes = limit })
				if result.Figures["bytesRewritten"] > limit || runs > 20 {
					t.Fatalf("run %d %s", runs, result.Summary)
				} else if result.Left == nil {
					break
				} else if result.Left.Code != outcome.CodeSlice {
					t.Fatal(result.Left)
				}
			}
			if r := must(tb.Plan(New(), options, quiet)); runs < 2 || r.Action != nil || !slices.Equal(before, tb.Read()) {
				t.Errorf("after %d partial runs the rows differ, or: %s", runs, r.Reason.Text)
			}
			health := must(tb.Load().Sample(t.Context(), sample.FileSizes{SortColumns: "id\nnote"}))
			if t.Logf("%d files: %v", health.DataFiles, health.Pruning); strategy == "sort" && filesOver(tb) > 1 || strategy == "hilbert" && max(health.Pruning[0].Share, health.Pruning[1].Share) > 0.36 {
				t.Errorf("%d files lie over one id", filesOver(tb))
			}
			wantNoLitter(t, tb)
		})
	}
}

func TestAMergeLargerThanTheScratchSpaceIsFinishedInOneRun(t *testing.T) {
	tb, random := newTable(t, tabletest.Options{}), rand.New(rand.NewPCG(1, 2))
	for range 14 {
		tb.Append(noisy("a", randomIDs(random, 3000)...)...)
	}
	options, small := with(byIDs, keyTarget, "16384"), func(in *input) { in.Executor.SortBytes = 170 << 10 }
	if result := tb.Run(New(), options, small); result.Left != nil || len(result.Snapshots) < 2 || filesOver(tb) > mostRuns || must(tb.Plan(New(), options, small)).Action != nil {
		t.Errorf("it %s in %d commits, left %v, and %d files lie over one id", result.Summary, len(result.Snapshots), result.Left, filesOver(tb))
	}
}

// The released version had Spark write all of a partition into this folder, under these names.
func TestFilesThatSparkSortedAreOneRun(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	var files []manifest.File
	for i := range 8 {
		// Their bounds overlap, as those of a z-order do.
		f := tb.Write(rows("a", i, 100+i)...)[0]
		data := must(tb.Files.Read(t.Context(), f.Path))
		f.Path = fmt.Sprintf("%s/data/sorted-v1-d14000373807/%05d-9-0b5c1e0e-6d6c-4f0e-9d1c-3f6a1b2c3d4e-0-00001.parquet", tb.Load().Metadata.Location(), i)
		must(0, tb.Files.Write(t.Context(), f.Path, data))
		files = append(files, f)
	}
	tb.Commit(files...)
	if r := must(tb.Plan(New(), byIDs, tabletest.After(1000*time.Hour))); r.Action != nil {
		t.Error(r.Reason.Text)
	}
	fragment(tb, "a", 50)
	if result := compact(t, tb, byIDs); result.Figures["filesRewritten"] != 1 {
		t.Error(result.Summary)
	}
}

func TestASortAppliesDeletesKeepsLineageAndCarriesLateDeletes(t *testing.T) {
	for _, version := range []int{2, 3} {
		tb := newTable(t, tabletest.Options{Version: version})
		deleteRows := func(at ...tabletest.At) {
			if version == 3 {
				tb.Commit(tb.Vectors(at...)...)
			} else {
				tb.Commit(tb.PositionDeletes(at...))
			}
		}
		ids := rand.New(rand.NewPCG(1, 2)).Perm(9000)
		first, second, third := tb.Append(noisy("a", ids[:3000]...)...)[0], tb.Append(noisy("a", ids[3000:6000]...)...)[0], tb.Append(noisy("a", ids[6000:]...)...)[0]
		deleteRows(in(first, 0, 7))
		tb.Commit(tb.EqualityDeletes(byID, rows("a", ids[3001])...)...)
		r := must(tb.Plan(New(), with(byIDs, keyTarget, "65536")))
		deleteRows(in(second, 0, 1, 2, 2999), in(third, 1500))
		head := tb.Load().Version().SnapshotID
		result := must(tb.Work(r, tb.Job()))
		all := tb.ReadAll()
		if result.Figures["rowsDeleted"] != 3 || result.Figures["deletesCarried"] != 4 || result.Figures["filesWritten"] < 3 || len(all[head]) != 8993 ||
			!slices.Equal(all[head], all[tb.Load().Version().SnapshotID]) {
			t.Errorf("in format %d the rows differ, or it %s", version, result.Summary)
		}
	}
}

func TestBinPackingKeepsATablesOrder(t *testing.T) {
	options := policy.Options{keyMinInputs: "2", keyTarget: "131072"}
	claims := func(tb *tabletest.Table) (n int) {
		for _, e := range tb.Live(table.DataManifests) {
			if e.SortOrderID != nil {
				n++
			}
		}
		return n
	}
	for name, c := range map[string]struct {
		// Each file has 1,000 rows for each of its numbers, with ids from 1,000 times that.
		files               [][]int
		data, over, claimed int
	}{
		"files that overlap are sorted":          {[][]int{{0, 9}, {1, 8}, {2, 7}, {3, 6}, {4, 5}, {10, 0}}, 2, 1, 2},
		"files that do not are put in order":     {[][]int{{9}, {0}, {8}, {1}, {7}, {2}, {6}, {3}, {5}, {4}, {11}, {10}}, 2, 1, 0},
		"files on both sides of a large one":     {[][]int{{0}, {20}, {5, 6, 7}, {1}, {21}}, 3, 1, 0},
		"an oversized file that is not in order": {[][]int{{0, 9, 1, 8, 2, 7, 3, 6, 4, 5, 10, 11}}, 2, 1, 2},
		"one file on each side of a large one":   {[][]int{{0}, {20}, {5, 6, 7}}, 3, 1, 0},
	} {
		for _, direction := range []icetable.SortDirection{icetable.SortASC, icetable.SortDESC} {
			tb := newTable(t, tabletest.Options{})
			sortByID(tb, direction)
			for _, thousands := range c.files {
				var ids []int
				for _, n := range thousands {
					ids = append(ids, span(1000*n, 1000*n+1000)...)
				}
				tb.Append(noisy("a", ids...)...)
			}
			compact(t, tb, options)
			if data := len(tb.Live(table.DataManifests)); data != c.data || filesOver(tb) != c.over || claims(tb) != c.claimed {
				t.Errorf("%s, %s: %d files, %d over one id, of which %d claim the order", name, direction, data, filesOver(tb), claims(tb))
			}
		}
	}
}

func TestOldSpecsAreRewrittenIntoTheCurrentOne(t *testing.T) {
	moving := policy.Options{keyOldSpecs: "true", keyMinInputs: "2"}
	prepare := func() (*tabletest.Table, manifest.File) {
		tb := newTable(t, tabletest.Options{Partition: []tabletest.Field{{Column: "id", Transform: "truncate[10]"}}})
		first := tb.Append(slices.Concat(rows("a", 1, 2), rows("b", 3), []tabletest.Row{{"id": 4}})...)[0]
		tb.Append(slices.Concat(rows("a", 11), rows("b", 12, 13))...)
		tb.Commit(tb.EqualityDeletes(byID, rows("b", 13)...)...)
		return tb, first
	}
	for _, options := range []policy.Options{moving, with(byIDs, keyOldSpecs, "true")} {
		tb, _ := prepare()
		tb.Repartition(tabletest.ByKind...)
		// This does not apply to the row 1, which is in the old spec, and must not come to.
		tb.Commit(tb.EqualityDeletes(byID, rows("a", 1)...)...)
		compact(t, tb, options)
		partitions := map[string]int64{}
		for _, e := range tb.Live(table.DataManifests) {
			partitions[must(tb.Load().Spec(e.SpecID)).Path(e.Partition)] += e.Records
		}
		if got := fmt.Sprint(partitions); got != "map[kind=a:3 kind=b:2 kind=null:1]" {
			t.Errorf("%v: the rows are in %s", options, got)
		}
	}
	for name, c := range map[string]struct {
		race func(tb *tabletest.Table, first manifest.File, old []manifest.File)
		ids  []int
	}{
		"a position delete":     {func(tb *tabletest.Table, f manifest.File, _ []manifest.File) { tb.Commit(tb.PositionDeletes(in(f, 2))) }, []int{1, 2, 4, 11, 12}},
		"a key in the old spec": {func(tb *tabletest.Table, _ manifest.File, old []manifest.File) { tb.Commit(old...) }, []int{1, 3, 4, 11, 12}},
		"a key in the current spec": {func(tb *tabletest.Table, _ manifest.File, _ []manifest.File) {
			tb.Commit(tb.EqualityDeletes(byID, rows("a", 2)...)...)
		}, []int{1, 2, 3, 4, 11, 12}},
	} {
		for _, late := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, late %t", name, late), func(t *testing.T) {
				tb, first := prepare()
				old := tb.EqualityDeletes(byID, rows("a", 2)...)
				tb.Repartition(tabletest.ByKind...)
				r := must(tb.Plan(New(), moving))
				if late {
					tb.BeforeCommit(func() { c.race(tb, first, old) })
				} else {
					c.race(tb, first, old)
				}
				if result := must(tb.Work(r, tb.Job())); result.Left != nil || slices.ContainsFunc(tb.Live(table.DataManifests), func(e *table.Entry) bool { return e.SpecID == first.SpecID }) {
					t.Errorf("it %s, and left %v", result.Summary, result.Left)
				}
				wantIDs(t, tb, c.ids...)
			})
		}
	}
}

func TestABranchIsCompactedAndMainIsLeftAlone(t *testing.T) {
	tb, audit := newTable(t, tabletest.Options{}), with(eager, keyBranch, "audit")
	fragment(tb, "a", 1, 2)
	main := tb.Load().Version().SnapshotID
	tb.Tag("audit", main)
	if r := must(tb.Plan(New(), audit)); r.Action != nil || r.Reason.Code != outcome.CodeNoBranch {
		t.Errorf("on a tag: %s", r.Reason.Text)
	}
	tb.Branch("audit", main)
	tb.Apply(tabletest.Change{Branch: "audit", Add: tb.Write(rows("a", 3)...)})
	tb.BeforeCommit(func() { tb.Apply(tabletest.Change{Branch: "audit", Add: tb.Write(rows("a", 4)...)}) })
	result := tb.Run(New(), audit)
	after := tb.Load()
	head := after.OnBranch("audit").Head()
	if !strings.HasSuffix(result.Summary, "on branch audit") || head.Summary.Properties["total-data-files"] != "2" || after.Version().SnapshotID != main ||
		!slices.Equal(tb.IDs(icetable.WithSnapshotID(head.SnapshotID)), []int{1, 2, 3, 4}) || len(slices.Collect(after.Metadata.SnapshotLogs())) != 2 {
		t.Errorf("it %s, and the branch has %v", result.Summary, head.Summary.Properties)
	}
	if r := must(tb.Plan(New(), eager)); r.Reason.Code != outcome.CodeUnpublishedWork {
		t.Errorf("main does not wait for the branch: %s", r.Reason.Text)
	}

	// A branch that only icetender has moved has nothing to publish.
	tb.Branch("audit", main)
	tb.Run(New(), audit)
	if result := compact(t, tb, eager); result.Figures["filesRewritten"] != 2 {
		t.Errorf("main: %s", result.Summary)
	}
}

func TestABadNewFileDoesNotHaveASortedRunRewrittenEveryTime(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	for _, n := range []int{3000, 400, 60, 8, 1} {
		tb.Append(rows("a", span(0, n)...)...)
		compact(t, tb, byIDs)
	}
	tb.Alter(tb.Append(rows("a", 0)...)[0].Path, tabletest.Half)
	if result, err := tb.Work(must(tb.Plan(New(), byIDs)), tb.Job()); !outcome.IsDamage(err) || len(result.Snapshots) > 0 {
		t.Errorf("it %s: %v", result.Summary, err)
	}
}

func TestALongPartitionValueGetsAFolderThatADiskAllows(t *testing.T) {
	tb := tabletest.New(t).Create("t", tabletest.Options{})
	tb.Append(slices.Concat(rows(strings.Repeat("é", 500)+"a", 1), rows(strings.Repeat("é", 500)+"b", 2))...)
	tb.Repartition(tabletest.ByKind...)
	compact(t, tb, policy.Options{keyOldSpecs: "true"})
	wantFiles(t, tb, 2, 0)
}
