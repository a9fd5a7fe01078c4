package native_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"icetender/internal/engine/native"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

// commitsNothing checks that a compaction fails its check, and leaves the table and its folder as they were.
func commitsNothing(t *testing.T, table *tabletest.Table, options policy.Options, words string) {
	t.Helper()
	location, files := table.Load().Location, table.Stored()
	plan, err := table.Plan(compaction.New(), options)
	if err == nil {
		_, err = table.Work(plan, table.Job())
	}
	if outcome.CodeOf(err) != outcome.CodeRewriteCheckFailed || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a failed check that says %q", err, words)
	}
	if table.Load().Location != location || !slices.Equal(table.Stored(), files) {
		t.Error("the table changed")
	}
}

func fiveFiles(t *testing.T, version int) *tabletest.Table {
	table := tabletest.InMemory(t).Create("t", tabletest.Options{Version: version})
	for i := range 5 {
		table.Append(tabletest.Rows("x", 10*i+1, 10*i+2, 10*i+3)...)
	}
	return table
}

func TestASabotagedDecoderStopsTheCommit(t *testing.T) {
	longs := func(change func(low *byte)) func(*parquet.Page) {
		return func(page *parquet.Page) {
			if page.Values.Width == 8 {
				change(&page.Values.Data[len(page.Values.Data)-8])
			}
		}
	}
	for words, spoil := range map[string]func(*parquet.Page){
		"column id does not match the file's own statistics: the footer says that the maximum is": longs(func(low *byte) { *low-- }),
		"column id does not match the file's own statistics: the footer says that the minimum is": longs(func(low *byte) { *low = 0 }),
		"column kind does not match the file's own statistics": func(page *parquet.Page) {
			if page.Values.Width == 0 && len(page.Values.At(0)) == 1 {
				page.Values.At(0)[0] = 'y'
			}
		},
		"the footer says that the null count is 0, but 1 was found": func(page *parquet.Page) { page.Def[len(page.Def)-1] = 0 },
	} {
		t.Run(words, func(t *testing.T) {
			table := fiveFiles(t, 2)
			native.SabotageDecoder(t, spoil)
			commitsNothing(t, table, nil, words)
		})
	}
	t.Run("in a row group that is split", func(t *testing.T) {
		table := tabletest.InMemory(t).Create("t", tabletest.Options{})
		ids := make([]int, 9000)
		for i := range ids {
			ids[i] = i
		}
		table.Append(tabletest.Rows("x", ids...)...)
		native.SabotageDecoder(t, longs(func(low *byte) { *low-- }))
		commitsNothing(t, table, policy.Options{"target-file-size-bytes": "20000"}, "the maximum is 8999")
	})
}

func TestASabotagedDeleteMaskStopsTheCommit(t *testing.T) {
	for kind, remove := range map[string]func(*tabletest.Table, tabletest.At){
		"position": func(table *tabletest.Table, at tabletest.At) { table.Commit(table.PositionDeletes(at)) },
		"vector":   func(table *tabletest.Table, at tabletest.At) { table.Upgrade(3); table.Commit(table.Vectors(at)...) },
		"equality": func(table *tabletest.Table, _ tabletest.At) {
			table.Commit(table.EqualityDeletes([]string{"id"}, tabletest.Row{"id": 101})...)
		},
	} {
		for how, spoil := range map[string]func([]byte){
			"drops too few":   func(mask []byte) { clear(mask) },
			"drops too many":  func(mask []byte) { mask[1] = 1 },
			"drops the wrong": slices.Reverse[[]byte],
		} {
			t.Run(fmt.Sprintf("a mask of %s deletes %s", kind, how), func(t *testing.T) {
				table := fiveFiles(t, 2)
				remove(table, tabletest.In(table.Append(tabletest.Rows("x", 101, 102, 103)...)[0], 0))
				native.SabotageMasks(t, spoil)
				commitsNothing(t, table, nil, "not committed")
			})
		}
	}
}

func TestASabotagedMatchOfKeysStopsTheCommit(t *testing.T) {
	for _, more := range []bool{false, true} {
		t.Run(fmt.Sprint("too many: ", more), func(t *testing.T) {
			table := fiveFiles(t, 2)
			table.Commit(table.EqualityDeletes([]string{"id"}, tabletest.Row{"id": 12})...)
			native.SabotageMatches(t, more)
			commitsNothing(t, table, policy.Options{"min-file-size-bytes": "1"}, "two ways of matching")
		})
	}
}

func TestASortThatMovesValuesBetweenRowsStopsTheCommit(t *testing.T) {
	for column, width := range map[string]int{"id": 8, "kind": 0} {
		t.Run(column, func(t *testing.T) {
			table := fiveFiles(t, 2)
			table.Append(tabletest.Rows("y", 0)...)
			native.SabotageSort(t, width)
			commitsNothing(t, table, policy.Options{"strategy": "sort", "sort-order": "id"}, "the values of column "+column+" are not in the rows")
		})
	}
}
