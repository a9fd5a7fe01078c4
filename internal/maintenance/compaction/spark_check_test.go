package compaction_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"icetender/internal/engine/spark"
	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

// writing is a Spark whose every rewrite comes out as the given rows.
func writing(table *tabletest.Table, rows []tabletest.Row) draft.Driver {
	return sparkFunc(func(ctx context.Context, _ policy.Access, _ draft.Procedure) (string, error) {
		current := table.Load()
		w := current.NewWriter(1)
		var err error
		for _, f := range table.Write(rows...) {
			err = errors.Join(err, w.Add(ctx, manifest.Added, &manifest.Entry{File: f, Sequence: manifest.Inherit}))
		}
		list, unwritten := w.Finish(ctx)
		data, _ := manifest.WriteList(manifest.ListHeader{Version: 2, SnapshotID: 1, Sequence: 9}, list)
		path := current.MetadataPath("by-spark.avro")
		return path, errors.Join(err, unwritten, table.Files.Write(ctx, path, data))
	})
}

func TestWhatSparkWritesIsHeldAgainstItsInputs(t *testing.T) {
	rows := func(ids ...int) []tabletest.Row { return tabletest.Rows("x", ids...) }
	for name, c := range map[string]struct {
		deleted []tabletest.Row
		written []tabletest.Row
		want    string
	}{
		"the right rows":                       {written: rows(1, 2, 3, 4)},
		"the right rows after an equality key": {deleted: rows(4, 77), written: rows(1, 2, 3)},
		"no row after an equality key":         {deleted: rows(4), want: "wrote 0 rows where the manifests and delete files leave 3"},
		"one row too few after one":            {deleted: rows(4), written: rows(1, 2), want: "wrote 2 rows"},
		"a deleted row brought back":           {deleted: rows(4), written: rows(1, 2, 3, 4), want: "wrote 4 rows"},
		"a changed value":                      {written: rows(2, 2, 3, 4), want: "in column id, "},
		"a new value after an equality key":    {deleted: rows(4), written: rows(1, 2, 5), want: "in column id, "},
		"changed text":                         {written: tabletest.Rows("y", 1, 2, 3, 4), want: "in column kind, "},
		"a new null after an equality key":     {deleted: rows(4), written: append(rows(1, 2), tabletest.Row{"id": 3}), want: "1 null where the inputs have 0"},
	} {
		t.Run(name, func(t *testing.T) {
			table := tabletest.InMemory(t).Create("t", tabletest.Options{})
			table.Append(rows(1, 2)...)
			if table.Append(rows(3, 4)...); c.deleted != nil {
				table.Commit(table.EqualityDeletes([]string{"id"}, c.deleted...)...)
			}
			first := table.Live(manifest.DataManifests)[0].Path
			plan, err := table.Plan(compaction.New(), packTwo, func(in *tabletest.Input) { in.Executor = spark.Procedures{}.Capabilities() })
			noError(t, err)
			job := table.Job()
			job.Executor = spark.Procedures{Driver: writing(table, c.written)}
			_, err = table.Work(plan, job)
			if moved := !slices.ContainsFunc(table.Live(manifest.DataManifests), func(e *manifest.Entry) bool { return e.Path == first }); moved != (c.want == "") || c.want == "" && err != nil ||
				c.want != "" && (outcome.CodeOf(err) != outcome.CodeRewriteCheckFailed || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, and the files were replaced: %t; want %q", err, moved, c.want)
			}
		})
	}
}

func TestSparkIsNotGivenAFileThatEnginesReadDifferently(t *testing.T) {
	table := tabletest.InMemory(t).Create("t", tabletest.Options{Partition: tabletest.ByKind})
	misplaced := table.Write(tabletest.Rows("y", 2)...)[0]
	misplaced.Partition = table.Append(tabletest.Rows("x", 1)...)[0].Partition
	table.Commit(misplaced)
	plan, err := table.Plan(compaction.New(), packTwo, func(in *tabletest.Input) { in.Executor = spark.Procedures{}.Capabilities() })
	noError(t, err)
	job := table.Job()
	job.Executor = spark.Procedures{Driver: writing(table, tabletest.Rows("x", 1, 2))}
	if _, err := table.Work(plan, job); outcome.CodeOf(err) != outcome.CodeEnginesDisagree || !strings.Contains(err.Error(), misplaced.Path) {
		t.Errorf("got %v", err)
	}
}
