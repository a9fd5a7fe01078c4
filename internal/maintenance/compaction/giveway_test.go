package compaction_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/manifests"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

func sixAppends(t *testing.T) *tabletest.Table {
	table := tabletest.InMemory(t).Create("t", tabletest.Options{Properties: map[string]string{"write.wap.enabled": "true"}})
	for id := range 6 {
		table.Append(tabletest.Rows("x", id)...)
	}
	return table
}

// answer is what a type says of the table at a later time: "planned", or the reason's code and how long it will wait.
func answer(t *testing.T, table *tabletest.Table, kind maintenance.Type[*table.Table], path run.Trigger, now time.Time) string {
	t.Helper()
	r, err := table.Plan(kind, nil, func(in *tabletest.Input) { in.Trigger, in.Now = path, now })
	if err != nil {
		t.Fatal(err)
	}
	if r.Action != nil {
		return "planned"
	}
	return fmt.Sprint(r.Reason.Code, " ", r.Revisit.Sub(now).Round(time.Minute), " ", r.Postponed)
}

func TestMainStaysWhileWorkWaitsToBePublished(t *testing.T) {
	audit := func(table *tabletest.Table) int64 {
		return table.Apply(tabletest.Change{Add: table.Write(tabletest.Rows("x", 9)...), Branch: "audit"})
	}
	stage := func(operation string) func(*tabletest.Table) {
		return func(table *tabletest.Table) {
			audit(table)
			table.Edit(func(m map[string]any) {
				delete(m["refs"].(map[string]any), "audit")
				maps.Copy(m["snapshots"].([]any)[6].(map[string]any)["summary"].(map[string]any), map[string]any{"wap.id": "7", "operation": operation})
			})
		}
	}
	for name, c := range map[string]struct {
		prepare func(*tabletest.Table)
		later   time.Duration
		want    string
	}{
		"a branch is ahead":           {func(table *tabletest.Table) { audit(table); audit(table) }, 23 * time.Hour, "unpublished-work 1h0m0s true"},
		"it was written a day ago":    {func(table *tabletest.Table) { audit(table) }, 25 * time.Hour, "planned"},
		"it has been published":       {func(table *tabletest.Table) { table.Branch("main", audit(table)) }, 0, "planned"},
		"main has gone its own way":   {func(table *tabletest.Table) { audit(table); table.Append(tabletest.Rows("x", 10)...) }, 0, "planned"},
		"an overwrite is staged":      {stage("overwrite"), time.Hour, "unpublished-work 23h0m0s true"},
		"a staged append can be kept": {stage("append"), 0, "planned"},
	} {
		t.Run(name, func(t *testing.T) {
			tbl := sixAppends(t)
			c.prepare(tbl)
			for _, kind := range []maintenance.Type[*table.Table]{compaction.New(), manifests.New()} {
				if got := answer(t, tbl, kind, run.Manual, time.Now().Add(c.later)); got != c.want {
					t.Errorf("%s: got %s, want %s", kind.Spec().Name, got, c.want)
				}
			}
		})
	}
	t.Run("the branch is written during the rewrite", func(t *testing.T) {
		tbl := sixAppends(t)
		head := tbl.Load().Version().SnapshotID
		r, err := tbl.Plan(compaction.New(), nil)
		if err != nil {
			t.Fatal(err)
		}
		tbl.BeforeCommit(func() { audit(tbl) })
		if _, err := tbl.Work(r, tbl.Job()); outcome.CodeOf(err) != outcome.CodeUnpublishedWork || tbl.Load().Version().SnapshotID != head {
			t.Errorf("got %v, and main is at %d", err, tbl.Load().Version().SnapshotID)
		}
	})
}

func TestTriggeredCompactionGivesWayToBatchMergesForAWhile(t *testing.T) {
	every := func(step, since int) (minutes []int) {
		for ago := since; ago >= 5; ago -= step {
			minutes = append(minutes, ago)
		}
		return minutes
	}
	for name, c := range map[string]struct {
		minutesAgo []int
		summary    map[string]any
		expired    bool
		want       string
	}{
		"one merge":                       {minutesAgo: []int{10}, want: "merges-under-way 20m0s true"},
		"a pause since":                   {minutesAgo: []int{50, 31}, want: "planned"},
		"a new series":                    {minutesAgo: append(every(20, 600)[:20], 5), want: "merges-under-way 25m0s true"},
		"a series near the most wait":     {minutesAgo: every(25, 230), want: "merges-under-way 10m0s true"},
		"a series that never pauses":      {minutesAgo: every(20, 245), want: "planned"},
		"a series whose start is expired": {minutesAgo: []int{20, 5}, expired: true, want: "planned"},
		"a streaming sink":                {minutesAgo: []int{1}, summary: map[string]any{"flink.max-committed-checkpoint-id": "4"}, want: "planned"},
		"upserts by equality":             {minutesAgo: []int{1}, summary: map[string]any{"added-equality-deletes": "4"}, want: "planned"},
		"whole partitions replaced":       {minutesAgo: []int{1}, summary: map[string]any{"replace-partitions": "true"}, want: "planned"},
	} {
		t.Run(name, func(t *testing.T) {
			tbl := sixAppends(t)
			for range c.minutesAgo {
				tbl.Apply(tabletest.Change{Add: tbl.Write(tabletest.Rows("x", 0)...), Remove: []manifest.File{tbl.Live(table.DataManifests)[0].File}})
			}
			now := time.Now().Add(24 * time.Hour)
			tbl.Edit(func(m map[string]any) {
				merges := m["snapshots"].([]any)[6:]
				for i, s := range merges {
					s.(map[string]any)["timestamp-ms"] = json.Number(fmt.Sprint(now.Add(-time.Duration(c.minutesAgo[i]) * time.Minute).UnixMilli()))
					maps.Copy(s.(map[string]any)["summary"].(map[string]any), c.summary)
				}
				if c.expired {
					m["snapshots"] = slices.Clone(merges)
				}
			})
			for path, want := range map[run.Trigger]string{run.OnCommit: c.want, run.OnCron: c.want, run.Manual: "planned"} {
				if got := answer(t, tbl, compaction.New(), path, now); got != want {
					t.Errorf("on the %s path: got %s, want %s", path, got, want)
				}
			}
		})
	}
}
