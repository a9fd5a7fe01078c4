package compaction

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"icetender/internal/engine/spark"
	"icetender/internal/engine/spark/task"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/sample"
	"icetender/internal/model/version"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

// inRanges has files so small that a table of shuffled is sorted in four ranges.
var inRanges = with(byIDs, keyTarget, "32768")

// shuffled is a table on a disk with 12,000 ids in no order, in six files.
func shuffled(t *testing.T, o tabletest.Options) (tb *tabletest.Table, files []manifest.File) {
	tb = tabletest.New(t).Create("t", o)
	for ids := range slices.Chunk(rand.New(rand.NewPCG(1, 2)).Perm(12_000), 2000) {
		files = append(files, tb.Append(noisy("a", ids...)...)...)
	}
	return tb, files
}

func TestSmallGroupsShareSparkTasksAndCarryLateDeletes(t *testing.T) {
	inBothFormats(t, func(t *testing.T, version int) {
		tb, c := tabletest.New(t).Create("t", tabletest.Options{Version: version, Partition: tabletest.ByKind}), newCluster(t)
		var files []manifest.File
		for id := range 2 {
			var some []tabletest.Row
			for kind := range 200 {
				some = append(some, rows(fmt.Sprint("k", kind), 2*id, 2*id+1)...)
			}
			files = tb.Append(some...)
		}
		deleteAt(tb, files[0], 0)
		r := c.plan(tb, eager)
		deleteAt(tb, files[1], 1)
		before := tb.Read()
		result := must(c.work(tb, r))
		if f := result.Figures; f["filesWritten"] != 200 || f["rowsDeleted"] != 1 || f["deletesCarried"] != 1 || !slices.Equal(before, tb.Read()) {
			t.Errorf("the rows differ, or it %s", result.Summary)
		}
		if n := c.ran[task.Rewrite]; n < 13 || n == 200 {
			t.Errorf("200 small groups took %d tasks", n)
		}
	})
}

func TestALargeSortIsDividedByKeyRangeIntoOneRun(t *testing.T) {
	inBothFormats(t, func(t *testing.T, version int) {
		tb, files := shuffled(t, tabletest.Options{Version: version})
		deleteAt(tb, files[0], 0, 7)
		deleteAt(tb, files[5], 1999)
		if version == 2 {
			tb.Commit(tb.EqualityDeletes(byID, rows("a", span(100, 200)...)...)...)
		}
		c, before := newCluster(t), tb.Read()
		if version == 3 {
			before = lineage(tb)
		}
		result := c.compact(tb, inRanges)
		if c.ran[task.Scatter] < 3 || c.ran[task.Collect] != 4 || filesOver(tb) != 1 || result.Figures["rowsDeleted"] < 3 || version == 3 && !slices.Equal(before, lineage(tb)) {
			t.Errorf("the lineage changed, or the tasks %v %s, with %d files over one id", c.ran, result.Summary, filesOver(tb))
		}
		if r := c.plan(tb, inRanges, tabletest.After(1000*time.Hour)); r.Action != nil {
			t.Errorf("the ranges are not one run: %s", r.Reason.Text)
		}
	})
}

func TestRangesAreEvenWhateverTheKeys(t *testing.T) {
	for _, options := range []policy.Options{
		with(inRanges, keySortOrder, "kind"), with(inRanges, keySortOrder, "bucket(3, id) DESC, note"), with(inRanges, keyStrategy, "hilbert", keySortOrder, "id, note"),
	} {
		tb, _ := shuffled(t, tabletest.Options{})
		c := newCluster(t)
		c.reported = func(of task.Task, reports []task.Report) []task.Report {
			if rows := reports[0].Account.Rows; of.Kind == task.Collect && (rows < 2400 || rows > 3600) {
				t.Errorf("by %s, one of four ranges has %d of 12,000 rows", options[keySortOrder], rows)
			}
			return reports
		}
		c.compact(tb, options)
		health := must(tb.Load().Sample(t.Context(), sample.FileSizes{SortColumns: "id\nnote"}))
		if c.ran[task.Collect] != 4 || options[keyStrategy] == "hilbert" && max(health.Pruning[0].Share, health.Pruning[1].Share) > 0.65 {
			t.Errorf("by %s, the tasks %v leave %v", options[keySortOrder], c.ran, health.Pruning)
		}
	}
}

func TestAMergeInStepsIsDividedToo(t *testing.T) {
	for strategy, columns := range map[string]string{"sort": "id DESC", "hilbert": "id, note"} {
		tb, c, random := tabletest.New(t).Create("t", tabletest.Options{}), newCluster(t), rand.New(rand.NewPCG(1, 2))
		options := policy.Options{keyStrategy: strategy, keySortOrder: columns, keyTarget: "16384"}
		for range 3 {
			tb.Append(noisy("a", randomIDs(random, 5000)...)...)
			tb.Run(New(), options)
		}
		result := c.compact(tb, options, tabletest.After(defaultSettle+time.Minute), func(in *input) { in.Executor.SortBytes = 220 << 10 })
		if len(result.Snapshots) < 2 || c.ran[task.Collect] < 4 || strategy == "sort" && filesOver(tb) > 1 {
			t.Errorf("%s: the tasks %v %s, with %d files over one id", strategy, c.ran, result.Summary, filesOver(tb))
		}
	}
}

func TestAMoveIntoTheCurrentSpecIsDividedByPartition(t *testing.T) {
	tb, _ := shuffled(t, tabletest.Options{})
	tb.Repartition(tabletest.Field{Column: "id", Transform: "bucket[40]"})
	c := newCluster(t)
	c.compact(tb, policy.Options{keyOldSpecs: "true", keyTarget: "32768"})
	if files := len(tb.Live(table.DataManifests)); c.ran[task.Collect] != 4 || files < 40 || files > 43 {
		t.Errorf("the tasks %v made %d files for 40 partitions", c.ran, files)
	}
}

func TestADeleteDuringASortOnSparkHasItDoneAgain(t *testing.T) {
	for _, options := range []policy.Options{byIDs, inRanges} {
		tb, files := shuffled(t, tabletest.Options{})
		c := newCluster(t)
		r := c.plan(tb, options)
		deleteAt(tb, files[2], 5)
		before := tb.Read()
		if result := must(c.work(tb, r)); result.Left != nil || result.Figures["rowsDeleted"] != 1 || !slices.Equal(before, tb.Read()) {
			t.Errorf("the rows differ, or it %s and left %v", result.Summary, result.Left)
		}
		wantNoLitter(t, tb)
	}
}

func TestSparkTasksFindTheDeletedRowsOfFilesThatStay(t *testing.T) {
	inBothFormats(t, func(t *testing.T, version int) {
		tb, files := shuffled(t, tabletest.Options{Version: version})
		deleteAt(tb, files[4], 1, 2)
		upsert(tb, span(0, 60)...)
		c := newCluster(t)
		if c.plan(tb, allLarge).Check == nil {
			t.Error("the search could never be handed to Spark")
		}
		result := c.compact(tb, allLarge)
		if f := result.Figures; c.ran[task.Search] < 2 || f["filesRewritten"] != 0 || f["deleteFilesWritten"] != 6 || f["equalityFilesRemoved"] != 1 {
			t.Errorf("the tasks %v %s", c.ran, result.Summary)
		}
	})
}

func TestATaskThatRunsTwiceIsCommittedOnce(t *testing.T) {
	for _, options := range []policy.Options{eager, inRanges} {
		tb, _ := shuffled(t, tabletest.Options{})
		c := newCluster(t)
		c.twice = true
		written := c.compact(tb, options).Figures["filesWritten"]
		if ours := slices.DeleteFunc(tb.Stored(), func(path string) bool {
			return !strings.Contains(path, "/data/") || !strings.Contains(path, "icetender-")
		}); int64(len(ours)) != 2*written {
			t.Errorf("two attempts at %d files left %d", written, len(ours))
		}
	}
}

func TestABadFileIsSetAsideOnSpark(t *testing.T) {
	for name, options := range map[string]policy.Options{"bin-packing": eager, "a divided sort": inRanges, "a search": allLarge} {
		tb, files := shuffled(t, tabletest.Options{})
		if name == "a search" {
			upsert(tb, span(0, 60)...)
		}
		tb.Alter(files[3].Path, tabletest.FirstPageSpoiled)
		c := newCluster(t)
		result := must(c.work(tb, c.plan(tb, options)))
		if left := result.Left; left == nil || left.Code != outcome.CodeBadFiles || !strings.Contains(left.Text, files[3].Path) || !strings.Contains(left.Text, "icetender repair") || result.Figures["filesSetAside"] != 1 {
			t.Errorf("%s %s, and left %v", name, result.Summary, left)
		}
		wantNoLitter(t, tb)
	}
}

func TestWhatTasksReturnIsCheckedBeforeItIsCommitted(t *testing.T) {
	spoiling := func(kind task.Kind, spoil func(*tabletest.Table, *task.Report)) func(*tabletest.Table, *cluster) {
		return func(tb *tabletest.Table, c *cluster) {
			c.reported = func(of task.Task, reports []task.Report) []task.Report {
				if of.Kind == kind {
					spoil(tb, &reports[0])
				}
				return reports
			}
		}
	}
	shuffling := func(spoil func(parcels [][][]byte)) func(*tabletest.Table, *cluster) {
		return func(_ *tabletest.Table, c *cluster) { c.shuffled = spoil }
	}
	for name, k := range map[string]struct {
		options policy.Options
		spoil   func(*tabletest.Table, *cluster)
		want    string
	}{
		"a lost parcel":    {inRanges, shuffling(func(p [][][]byte) { p[1] = p[1][1:] }), "read 12000 live rows and wrote"},
		"a doubled parcel": {inRanges, shuffling(func(p [][][]byte) { p[1] = append(p[1], p[1][0]) }), "read 12000 live rows and wrote"},
		"a damaged parcel": {inRanges, shuffling(func(p [][][]byte) { p[2][0][100]++ }), "damaged on their way"},
		"other values":     {inRanges, spoiling(task.Collect, func(_ *tabletest.Table, r *task.Report) { r.Account.Digests[2]++ }), "values of column note"},
		"a row too few":    {eager, spoiling(task.Rewrite, func(_ *tabletest.Table, r *task.Report) { r.Result.Files[0].Records-- }), "wrote 11,999"},
		"a row deleted by nothing": {eager, spoiling(task.Rewrite, func(_ *tabletest.Table, r *task.Report) {
			r.Result.Files[0].Records, r.Result.RowsDeleted = 11_999, 1
		}), "found 1 deleted"},
		"a file on the executor's own disk": {eager, spoiling(task.Rewrite, func(tb *tabletest.Table, r *task.Report) { tb.Lose(r.Result.Paths()...) }), "must reach the same files"},
		"an input that only the driver sees": {eager, spoiling(task.Rewrite, func(tb *tabletest.Table, r *task.Report) {
			tb.Lose(r.Result.Paths()...)
			ending := outcome.Fail(outcome.CodeMissingFile, "missing").(*outcome.Ending) //nolint:errorlint // that is what Fail returns
			*r = task.Report{Failure: &task.Failure{Ending: ending, Damage: true, Fault: true, Path: tb.Live(table.DataManifests)[0].Path}}
		}), "which exists"},
		"another release": {eager, func(_ *tabletest.Table, c *cluster) { c.before = func(t *task.Task) { t.Build = "v0" } }, "the driver runs v0"},
	} {
		t.Run(name, func(t *testing.T) {
			tb, _ := shuffled(t, tabletest.Options{})
			c, before := newCluster(t), tb.Load().Location
			k.spoil(tb, c)
			if _, err := c.work(tb, c.plan(tb, k.options)); err == nil || !strings.Contains(err.Error(), k.want) || outcome.IsDamage(err) || tb.Load().Location != before {
				t.Errorf("the table was changed, or the error is %v", err)
			}
			wantNoLitter(t, tb)
		})
	}
}

func TestWhatATaskTurnsOutNotToSupportGoesToTheProcedure(t *testing.T) {
	for strategy, want := range map[string]string{"sort": "not part of a Spark job", "hilbert": "procedure cannot order rows on a Hilbert curve"} {
		tb, _ := shuffled(t, tabletest.Options{})
		c := newCluster(t)
		c.reported = func(_ task.Task, reports []task.Report) []task.Report {
			return []task.Report{{Failure: &task.Failure{Ending: &outcome.Ending{Unsupported: true}}}}
		}
		if _, err := c.work(tb, c.plan(tb, policy.Options{keyStrategy: strategy, keySortOrder: "id, note"})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", strategy, err)
		}
	}
}

// unheard is a cluster on which Spark has given up every task by the time that it reports.
type unheard struct{ *cluster }

func (c unheard) Run(ctx context.Context, stage spark.Stage) ([][]byte, error) {
	if strings.Contains(string(stage.Tasks[0]), "hunter2") || !strings.Contains(string(stage.Access), "hunter2-files") || strings.Contains(string(stage.Access), "hunter2-catalog") {
		c.t.Errorf("a secret is in the task, or its access has the wrong ones: %s", stage.Access)
	}
	var sent task.Task
	if must(0, json.Unmarshal(stage.Tasks[0], &sent)); sent.Build != version.String() || strings.Contains(string(sent.Table), "manifest-list") {
		c.t.Errorf("the task is of build %s, with the table %s", sent.Build, sent.Table)
	}
	closed, out := io.Pipe()
	must(0, closed.Close())
	return nil, serve(ctx, c.t, [][]byte{stage.Access, stage.Tasks[0]}, out)
}

func TestATaskThatCannotReportRemovesItsFiles(t *testing.T) {
	tb, _ := shuffled(t, tabletest.Options{})
	c, job := newCluster(t), tb.Job()
	job.Executor, job.Access.Auth = spark.NewExecutor(unheard{c}), policy.Auth{"s3.secret-access-key": "hunter2-files", "password": "hunter2-catalog"}
	if _, err := tb.Work(c.plan(tb, eager), job); err == nil || !strings.Contains(err.Error(), io.ErrClosedPipe.Error()) {
		t.Errorf("got %v", err)
	}
	wantNoLitter(t, tb)
}
