package runner_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

// An appender and an upserter commit in the midst of maintenance, at every so many of its calls.
func TestSoakWritersCommitAllThroughMaintenance(t *testing.T) {
	// The table is sorted where the period is even.
	periods := []int64{13, 14}
	if soak {
		periods = []int64{7, 8, 9, 11, 12, 13, 14, 17, 19}
	}
	for _, period := range periods {
		t.Run(fmt.Sprint("every ", period, " calls"), func(t *testing.T) {
			tb := tabletest.InMemory(t).Create("t", tabletest.Options{Partition: tabletest.ByKind})
			model, commits := map[int]tabletest.Row{}, 0
			var mu sync.Mutex
			write := func() {
				mu.Lock()
				defer mu.Unlock()
				commits++
				row := tabletest.Row{"id": 100 + commits, "kind": "x", "note": fmt.Sprint("commit ", commits)}
				if commits%2 == 0 {
					tb.Append(row)
				} else {
					// As Flink does for a key that changes twice in one checkpoint.
					row["id"] = commits % 5
					first, second := tb.Write(tabletest.Rows("x", commits%5)...)[0], tb.Write(tabletest.Rows("x", commits%5)[0], row)[0]
					tb.Commit(first, second, tb.EqualityDeletes([]string{"id"}, row)[0], tb.PositionDeletes(tabletest.In(first, 0), tabletest.In(second, 0)))
				}
				model[row["id"].(int)] = row
			}
			for range 6 {
				write()
			}
			var calls atomic.Int64
			tb.Intercept(func(call tabletest.Call, do func() error) error {
				// Reads grow with the commits, so counting them would let the writers speed up without end.
				if call.Op != "read" && call.Op != "open" && calls.Add(1)%period == 0 {
					write()
				}
				return do()
			})
			m := newMaintainer(t, tb)
			m.options = map[string]policy.Options{"manifest-rewrite": {"min-manifests": "2"}, "snapshot-expiry": {"older-than": "1ms"}}
			if period%2 == 0 {
				m.options["compaction"] = policy.Options{"strategy": "sort", "sort-order": "note DESC"}
			}
			done := map[string]int{}
			for round := range 5 {
				if round == 4 {
					// A compaction may leave no manifests to merge.
					m.only = "manifest-rewrite"
					write()
					write()
				}
				steps, err := m.run()
				if err != nil {
					t.Fatal(err)
				}
				for _, s := range steps {
					if s.Outcome == outcome.Done {
						done[s.Type]++
					} else if s.Outcome != outcome.NotNeeded {
						t.Errorf("%s is %s: %s", s.Type, s.Outcome, s.Text)
					}
				}
				var want []string
				for _, row := range model {
					text, _ := json.Marshal(row)
					want = append(want, string(text))
				}
				if diff := cmp.Diff(slices.Sorted(slices.Values(want)), tb.Read()); diff != "" {
					t.Fatalf("rows (-want +got):\n%s", diff)
				}
			}
			if done["compaction"] == 0 || done["manifest-rewrite"] == 0 || done["snapshot-expiry"] == 0 || commits < 10 {
				t.Errorf("beside %d commits, the steps done were %v", commits, done)
			}
		})
	}
}
