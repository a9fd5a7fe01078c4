package rewrite_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"icetender/internal/laketest"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/policy"
	"icetender/internal/rewrite"
	"icetender/internal/rewrite/column"
	"icetender/internal/run"
)

// commitsNothing checks that a compaction fails its check, and leaves the table and its folder as they were.
func commitsNothing(t *testing.T, table *laketest.Table, options policy.Options, words string) {
	t.Helper()
	location, files := table.Load().Location, table.Stored()
	plan, err := table.Plan(compaction.New(), options)
	if err == nil {
		_, err = table.Work(plan, table.Job())
	}
	if run.CodeOf(err) != rewrite.CodeCheckFailed || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a failed check that says %q", err, words)
	}
	if table.Load().Location != location || !slices.Equal(table.Stored(), files) {
		t.Error("the table changed")
	}
}

func fiveFiles(t *testing.T, version int) *laketest.Table {
	table := laketest.InMemory(t).Create("t", laketest.Options{Version: version})
	for i := range 5 {
		table.Append(laketest.Rows("x", 10*i+1, 10*i+2, 10*i+3)...)
	}
	return table
}

func TestASabotagedDecoderStopsTheCommit(t *testing.T) {
	longs := func(change func(low *byte)) func(*column.Page) {
		return func(page *column.Page) {
			if page.Values.Width == 8 {
				change(&page.Values.Data[len(page.Values.Data)-8])
			}
		}
	}
	for words, spoil := range map[string]func(*column.Page){
		"column id was not read as it was written: its footer says that the greatest value is": longs(func(low *byte) { *low-- }),
		"column id was not read as it was written: its footer says that the least value is":    longs(func(low *byte) { *low = 0 }),
		"column kind was not read as it was written": func(page *column.Page) {
			if page.Values.Width == 0 && len(page.Values.At(0)) == 1 {
				page.Values.At(0)[0] = 'y'
			}
		},
		"its footer says 0 nulls, and 1 were decoded": func(page *column.Page) { page.Def[len(page.Def)-1] = 0 },
	} {
		t.Run(words, func(t *testing.T) {
			table := fiveFiles(t, 2)
			rewrite.SabotageDecoder(t, spoil)
			commitsNothing(t, table, nil, words)
		})
	}
	t.Run("in a row group that is split", func(t *testing.T) {
		table := laketest.InMemory(t).Create("t", laketest.Options{})
		ids := make([]int, 9000)
		for i := range ids {
			ids[i] = i
		}
		table.Append(laketest.Rows("x", ids...)...)
		rewrite.SabotageDecoder(t, longs(func(low *byte) { *low-- }))
		commitsNothing(t, table, policy.Options{"target-file-size-bytes": "20000"}, "the greatest value is 8999")
	})
}

func TestASabotagedDeleteMaskStopsTheCommit(t *testing.T) {
	for kind, remove := range map[string]func(*laketest.Table, laketest.At){
		"position": func(table *laketest.Table, at laketest.At) { table.Commit(table.PositionDeletes(at)) },
		"vector":   func(table *laketest.Table, at laketest.At) { table.Upgrade(3); table.Commit(table.Vectors(at)...) },
		"equality": func(table *laketest.Table, _ laketest.At) {
			table.Commit(table.EqualityDeletes([]string{"id"}, laketest.Row{"id": 101})...)
		},
	} {
		for how, spoil := range map[string]func([]byte){
			"drops too few":   func(mask []byte) { clear(mask) },
			"drops too many":  func(mask []byte) { mask[1] = 1 },
			"drops the wrong": slices.Reverse[[]byte],
		} {
			t.Run(fmt.Sprintf("a mask of %s deletes %s", kind, how), func(t *testing.T) {
				table := fiveFiles(t, 2)
				remove(table, laketest.In(table.Append(laketest.Rows("x", 101, 102, 103)...)[0], 0))
				rewrite.SabotageMasks(t, spoil)
				commitsNothing(t, table, nil, "not committed")
			})
		}
	}
}
