package compaction

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

var (
	in   = tabletest.In
	byID = []string{"id"}
	// Under spareLarge, a file of 1,000 noisy rows is the right size.
	spareLarge = policy.Options{keyMinInputs: "2", keyMin: "10000"}
)

func TestAPositionDeleteFileStaysWhileOneOfItsDataFilesDoes(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	large, small := tb.Append(noisy("a", span(10, 1010)...)...)[0], tb.Append(rows("a", 1, 2)...)[0]
	fragment(tb, "a", 3)
	tb.Commit(tb.PositionDeletes(in(large, 0), in(small, 0)))
	compact(t, tb, spareLarge)
	wantFiles(t, tb, 2, 1)
	wantIDs(t, tb, append([]int{2, 3}, span(11, 1010)...)...)
	compact(t, tb, policy.Options{keyMin: "1", keyDeleteFiles: "1"})
	wantFiles(t, tb, 2, 0)
}

func TestOnlyTheRewrittenFilesVectorLeavesASharedPuffinFile(t *testing.T) {
	tb := newTable(t, tabletest.Options{Version: 3})
	large, small := tb.Append(noisy("a", span(10, 1010)...)...)[0], tb.Append(rows("a", 1, 2)...)[0]
	tb.Commit(tb.Vectors(in(small, 1), in(large, 999))...)
	compact(t, tb, spareLarge)
	wantIDs(t, tb, append([]int{1}, span(10, 1009)...)...)
	if left := tb.Live(table.DeleteManifests); len(left) != 1 || left[0].ReferencedDataFile != large.Path {
		t.Errorf("%d vectors are left, want the large file's", len(left))
	}
}

func TestALoneFileWithManyDeletesIsRewrittenOnce(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	f := tb.Append(rows("a", 1, 2, 3)...)[0]
	tb.Commit(tb.PositionDeletes(in(f, 1)))
	if result := compact(t, tb, nil); result.Figures["rowsDeleted"] != 1 || result.Figures["deleteFilesRemoved"] != 1 {
		t.Error(result.Summary)
	}
	wantFiles(t, tb, 1, 0)
	wantIDs(t, tb, 1, 3)
}

func TestAFileWithNoLiveRowGoesWithoutAnOutput(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	tb.Commit(tb.PositionDeletes(in(tb.Append(rows("a", 1)...)[0], 0)))
	compact(t, tb, nil)
	wantFiles(t, tb, 0, 0)
}

func TestUpsertsLeaveNoDeleteFileBehind(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	for i := range 50 {
		row := tabletest.Row{"id": i % 7, "note": fmt.Sprint("version ", i)}
		tb.Commit(append(tb.Write(row), tb.EqualityDeletes(byID, row)...)...)
	}
	compact(t, tb, nil)
	wantFiles(t, tb, 1, 0)
	wantIDs(t, tb, span(0, 7)...)
}

func TestAnUnpartitionedEqualityDeleteAppliesToEveryPartition(t *testing.T) {
	tb := newTable(t, byKind)
	tb.Append(append(rows("a", span(0, 20)...), rows("b", span(0, 20)...)...)...)
	tb.Append(append(rows("a", 20), rows("b", 20)...)...)
	tb.Repartition()
	tb.Commit(tb.EqualityDeletes(byID, rows("", 0)...)...)
	compact(t, tb, policy.Options{keyMinInputs: "2", keyWhere: "kind = 'a'"})
	wantFiles(t, tb, 3, 1)
	compact(t, tb, eager)
	wantFiles(t, tb, 2, 0)
	wantIDs(t, tb, slices.Sorted(slices.Values(append(span(1, 21), span(1, 21)...)))...)
}

func TestDeleteFilesThatApplyToNothingAreDroppedOnTheirOwn(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	old := tb.Append(rows("a", 1, 2)...)
	tb.Commit(append(tb.EqualityDeletes(byID, rows("a", 2)...), tb.PositionDeletes(in(old[0], 0)))...)
	tb.Apply(tabletest.Change{Remove: old, Add: tb.Write(rows("a", 2)...)})
	if result := compact(t, tb, nil); result.Summary != "dropped 2 delete files" {
		t.Error(result.Summary)
	}
	wantFiles(t, tb, 1, 0)
	wantIDs(t, tb, 2)
}

func TestANullEqualityKeyDeletesOnlyTheNullRow(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	tb.Append(tabletest.Row{"note": "null"}, tabletest.Row{"id": 0}, tabletest.Row{"id": 1})
	tb.Commit(tb.EqualityDeletes(byID, tabletest.Row{})...)
	compact(t, tb, nil)
	wantFiles(t, tb, 1, 0)
	if got := fmt.Sprint(tb.Read()); got != `[{"id":0,"kind":null,"note":null} {"id":1,"kind":null,"note":null}]` {
		t.Error(got)
	}
}

func TestADeleteThatSpellsItsFileAnotherWayIsRefused(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	f := tb.Append(rows("a", 1, 2)...)[0]
	f.Path = "s3a" + f.Path[len("s3"):]
	tb.Commit(tb.PositionDeletes(in(f, 0)))
	if _, err := tb.Work(must(tb.Plan(New(), nil)), tb.Job()); outcome.CodeOf(err) != outcome.CodeDeletePathMismatch {
		t.Errorf("got %v", err)
	}
	wantFiles(t, tb, 1, 1)
}

func lineage(tb *tabletest.Table) []string {
	return tb.Read(icetable.WithSelectedFields("id"), icetable.WithRowLineage())
}

func TestRowsKeepTheirIDsAndSequenceNumbers(t *testing.T) {
	tb := newTable(t, tabletest.Options{Version: 3})
	f := tb.Append(rows("a", span(0, 5)...)...)[0]
	fragment(tb, "a", 5)
	tb.Commit(tb.Vectors(in(f, 1))...)
	compact(t, tb, eager)
	fragment(tb, "a", 6)
	last := tb.Live(table.DataManifests)[0]
	compact(t, tb, eager)
	wantFiles(t, tb, 1, 0)
	var want []string
	for _, row := range [][3]int64{{1, 0, 0}, {1, 2, 2}, {1, 3, 3}, {1, 4, 4}, {2, 5, 5}, {last.Sequence, *last.FirstRowID, 6}} {
		want = append(want, fmt.Sprintf(`{"_last_updated_sequence_number":%d,"_row_id":%d,"id":%d}`, row[0], row[1], row[2]))
	}
	if got := lineage(tb); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRowIDsGivenAfterAnUpgradeAreKept(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	old := tb.Append(rows("a", 1, 2, 3)...)[0]
	tb.Commit(tb.PositionDeletes(in(old, 0)))
	tb.Upgrade(3)
	r := must(tb.Plan(New(), eager))
	// The first commit after the upgrade numbers the old rows, while they are being rewritten without numbers.
	fragment(tb, "a", 4)
	before := lineage(tb)
	must(tb.Work(r, tb.Job()))
	if wantFiles(t, tb, 2, 0); !slices.Equal(before, lineage(tb)) {
		t.Errorf("the lineage changed from %v to %v", before, lineage(tb))
	}
}

func TestRowsCompactedBeforeAnUpgradeInheritTheDataSequenceNumber(t *testing.T) {
	tb := newTable(t, tabletest.Options{})
	fragment(tb, "a", 1, 2)
	compact(t, tb, eager)
	tb.Upgrade(3)
	fragment(tb, "a", 3)
	before := lineage(tb)
	compact(t, tb, eager)
	if after := lineage(tb); !slices.Equal(before, after) || !strings.HasPrefix(after[0], `{"_last_updated_sequence_number":2,`) {
		t.Errorf("the lineage was %v and is %v, want the first rows last updated at 2", before, after)
	}
}

// history makes random commits.
type history struct {
	*tabletest.Table
	random  *rand.Rand
	version int
	next    int
	// live has the kind of each row that no equality delete has removed. fresh has the ids of each appended file
	// that has no position delete yet.
	live  map[int]string
	fresh map[string][]int
}

func (h *history) step() {
	kind := []string{"a", "b"}[h.random.IntN(2)]
	switch n := h.random.IntN(10); {
	case n < 4 || len(h.live) == 0:
		ids := span(h.next, h.next+1+h.random.IntN([]int{5, 400}[n%2]))
		h.next += len(ids)
		h.fresh[h.Append(noisy(kind, ids...)...)[0].Path] = ids
		for _, id := range ids {
			h.live[id] = kind
		}
	case n < 6 && h.version > 1:
		ids := slices.Sorted(maps.Keys(h.live))
		id := ids[h.random.IntN(len(ids))]
		row := rows(h.live[id], id)
		if n == 4 {
			h.Commit(append(h.EqualityDeletes(byID, row...), h.Write(row...)...)...)
			return
		}
		h.Commit(h.EqualityDeletes(byID, row...)...)
		delete(h.live, id)
	case n < 9 && h.version > 1:
		h.deleteByPosition()
	}
}

func (h *history) deleteByPosition() {
	var deleted []tabletest.At
	for _, e := range h.Live(table.DataManifests) {
		ids := h.fresh[e.Path]
		if ids == nil || h.random.IntN(2) == 0 || len(deleted) > 0 && e.Partition != deleted[0].File.Partition {
			continue
		}
		position := h.random.IntN(len(ids))
		deleted = append(deleted, in(e.File, int64(position)))
		delete(h.fresh, e.Path)
	}
	var files []manifest.File
	switch {
	case len(deleted) == 0:
		return
	case h.version == 3:
		files = h.Vectors(deleted...)
	default:
		files = append(files, h.PositionDeletes(deleted...))
	}
	h.Commit(files...)
}

func TestSoakRandomHistoriesKeepTheirRows(t *testing.T) {
	seeds := uint64(6)
	if os.Getenv("ICETENDER_SOAK") != "" {
		seeds = 300
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{random: rand.New(rand.NewPCG(seed, 0)), version: []int{2, 3, 2, 3, 1}[seed%5], live: map[int]string{}, fresh: map[string][]int{}}
			h.Table = newTable(t, tabletest.Options{Version: h.version, Partition: tabletest.ByKind})
			h.RowGroupRows = 150
			options := policy.Options{keyMinInputs: "2", keyTarget: fmt.Sprint(6000 << h.random.IntN(4))}
			for range 3 {
				for range 8 {
					h.step()
				}
				r := must(h.Plan(New(), options))
				for range h.random.IntN(3) {
					h.step()
				}
				read := func() []string { return h.Read() }
				if h.version == 3 {
					read = func() []string { return h.Read(icetable.WithRowLineage()) }
				}
				before := read()
				if _, err := h.Work(r, h.Job()); err != nil && outcome.CodeOf(err) != "no-gain" {
					t.Fatal(err)
				}
				compact(t, h.Table, options)
				if after := read(); !slices.Equal(before, after) {
					t.Fatalf("%d rows became %d, or their lineage changed", len(before), len(after))
				}
			}
			wantNoLitter(t, h.Table)
		})
	}
}

// Iceberg 1.10 on Spark shows the deleted row in each case that is refused here.
func TestKeysThatJavaOverlooksForTheirBoundsAreRefused(t *testing.T) {
	const low, high = "10000000-0000-4000-8000-000000000000", "f0000000-0000-4000-8000-000000000000"
	bound := func(value any) []byte {
		if text, is := value.(string); is {
			return must(uuid.MustParse(text).MarshalBinary())
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(value.(float64)))
	}
	for name, c := range map[string]struct {
		// The first two of each are its bounds.
		data, keys         []any
		unbounded, refused bool
	}{
		"UUIDs of both signs":     {data: []any{low, high}, keys: []any{high, high}, refused: true},
		"UUIDs of one sign":       {data: []any{low, low}, keys: []any{low, low}},
		"UUIDs without bounds":    {data: []any{low, high}, keys: []any{high, high}, unbounded: true},
		"NaN outside the bounds":  {data: []any{5.0, 5.0, "NaN"}, keys: []any{1.0, 1.0, "NaN"}, refused: true},
		"NaN beside a shared key": {data: []any{1.0, 5.0, "NaN"}, keys: []any{2.0, 2.0, "NaN"}},
	} {
		t.Run(name, func(t *testing.T) {
			key := iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Float64}
			if _, is := c.data[0].(string); is {
				key.Type = iceberg.PrimitiveTypes.UUID
			}
			tb := newTable(t, tabletest.Options{Schema: iceberg.NewSchema(0, key)})
			commit := func(values []any, write func(...tabletest.Row) []manifest.File) {
				var rows []tabletest.Row
				for _, value := range values {
					rows = append(rows, tabletest.Row{"id": value})
				}
				file := write(rows...)[0]
				if stats := file.Metrics.Decode(); !c.unbounded {
					stats.Lower, stats.Upper = map[int][]byte{1: bound(values[0])}, map[int][]byte{1: bound(values[1])}
					file.Metrics = stats.Pack()
				}
				tb.Commit(file)
			}
			commit(c.data, tb.Write)
			commit(c.keys, func(rows ...tabletest.Row) []manifest.File { return tb.EqualityDeletes(byID, rows...) })
			_, err := tb.Work(must(tb.Plan(New(), nil)), tb.Job())
			if c.refused && outcome.CodeOf(err) != outcome.CodeEnginesDisagree || !c.refused && err != nil {
				t.Errorf("got %v", err)
			}
		})
	}
}
