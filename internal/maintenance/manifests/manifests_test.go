package manifests

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// fragmented has the ids 0 to 5, each in a manifest of its own.
func fragmented(t *testing.T, version int) *tabletest.Table {
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{Version: version, Partition: tabletest.ByKind})
	for id, kind := range []string{"c", "a", "b", "c", "a", "b"} {
		tb.Append(tabletest.Rows(kind, id)...)
	}
	return tb
}

func manifests(t testing.TB, tb *tabletest.Table) []table.Manifest {
	list, err := tb.Load().Manifests(t.Context())
	must(t, err)
	return list
}

// entries are the live ones by path, without what a rewrite may change.
func entries(tb *tabletest.Table) map[string]table.Entry {
	all := map[string]table.Entry{}
	for _, e := range slices.Concat(tb.Live(table.DataManifests), tb.Live(table.DeleteManifests)) {
		e.Status, e.Manifest = manifest.Existing, ""
		all[e.Path] = *e
	}
	return all
}

func wantQuiet(t *testing.T, tb *tabletest.Table, options policy.Options) {
	t.Helper()
	r, err := tb.Plan(New(), options)
	if err != nil || r.Action != nil || r.ValidUntil != maintenance.Forever {
		t.Errorf("a second run finds work, or does not hold: %v %v", r.Reason, err)
	}
}

func TestEveryEntrySurvivesAndASecondRunIsQuiet(t *testing.T) {
	for version := 1; version <= 3; version++ {
		t.Run(fmt.Sprint("format ", version), func(t *testing.T) {
			tb := fragmented(t, version)
			want := 1
			if version > 1 {
				want++
				tb.Commit(tb.EqualityDeletes([]string{"id"}, tabletest.Rows("a", 1)...)...)
				tb.Append(tabletest.Rows("a", 1)...)
				if at := tabletest.In(tb.Append(tabletest.Rows("d", 6, 7)...)[0], 0); version == 2 {
					tb.Commit(tb.PositionDeletes(at))
				} else {
					tb.Commit(tb.Vectors(at)...)
				}
			}
			var options []icetable.ScanOption
			if version == 3 {
				options = append(options, icetable.WithRowLineage())
			}
			rows, listed := tb.Read(options...), entries(tb)
			result := tb.Run(New(), nil)
			equal(t, "rows", tb.Read(options...), rows)
			equal(t, "entries", entries(tb), listed)
			equal(t, "manifests", len(manifests(t, tb)), want)
			head := tb.Load().Metadata.CurrentSnapshot()
			equal(t, "snapshots", result.Snapshots, []int64{head.SnapshotID})
			equal(t, "our mark", head.Summary.Properties[table.SummaryRun], "r-test")
			wantQuiet(t, tb, policy.Options{keyMinManifests: "1"})
		})
	}
}

func TestTooFewManifestsCostOneRead(t *testing.T) {
	tb := fragmented(t, 2)
	loaded, err := tb.Open().Load(t.Context(), tb.Name)
	must(t, err)
	calls := 0
	tb.Intercept(func(_ tabletest.Call, do func() error) error { calls++; return do() })
	options, err := New().Spec().Resolve(policy.Options{keyMinManifests: "7"}, nil)
	must(t, err)
	r, err := New().Recommend(t.Context(), tabletest.Input{Table: loaded, Options: options})
	must(t, err)
	equal(t, "reason", r.Reason, outcome.Reason{Code: "few-manifests", Text: "nothing to merge: 6 of 6 manifests are under 6 MiB; a rewrite needs 7 small manifests"})
	equal(t, "calls", calls, 1)
	wantQuiet(t, tb.Create("empty", tabletest.Options{}), nil)
}

// listing commits manifests whose made-up files are spread over all the partitions.
func listing(t testing.TB, manifests, files, partitions int) *tabletest.Table {
	tb := tabletest.InMemory(t).Create("t", tabletest.Options{Partition: []tabletest.Field{{Column: "id"}}})
	for m := range manifests {
		var batch []manifest.File
		for i := range files {
			id := iceberg.Int64Literal((m*files+i)*7%partitions - partitions/2)
			batch = append(batch, manifest.File{Path: "s3://warehouse/" + uuid.NewString(), Format: "PARQUET", Records: 1, Size: 1, Partition: manifest.NewPartition(id)})
		}
		tb.Commit(batch...)
	}
	return tb
}

func TestEntriesAreClusteredByPartition(t *testing.T) {
	defer func(was int64) { table.MergeMemory = was }(table.MergeMemory)
	for _, c := range []struct {
		name, target, code string
		memory             int64
	}{
		{"small manifests", "20000", "small-manifests", table.MergeMemory},
		{"in several passes", "20000", "small-manifests", 200_000},
		{"with one partition past the memory", "20000", "small-manifests", 1},
		{"full manifests that overlap", "8000", "scattered-manifests", table.MergeMemory},
		{"a target smaller than a header", "1", "scattered-manifests", table.MergeMemory},
	} {
		t.Run(c.name, func(t *testing.T) {
			table.MergeMemory = c.memory
			tb, options := listing(t, 8, 200, 20), policy.Options{keyTarget: c.target}
			listed := entries(tb)
			r, err := tb.Plan(New(), options)
			must(t, err)
			equal(t, "reason", r.Reason.Code, c.code)
			_, err = tb.Work(r, tb.Job())
			must(t, err)
			equal(t, "entries", entries(tb), listed)
			spec, err := tb.Load().Spec(0)
			must(t, err)
			var ids []int64
			for _, e := range tb.Live(table.DataManifests) {
				values, err := spec.Values(e.Partition)
				must(t, err)
				ids = append(ids, values[0].Any().(int64))
			}
			if n := len(manifests(t, tb)); n < 2 || n > len(ids)/5 || !slices.IsSorted(ids) {
				t.Errorf("%d manifests list the partitions %v", n, slices.Compact(ids))
			}
			wantQuiet(t, tb, options)
		})
	}
}

func TestAHugeManifestIsSplitAndFullOnesAreLeft(t *testing.T) {
	s := settings{minManifests: 5, target: 8 << 20}
	sized := func(path string, bytes int64) table.Manifest {
		return table.Manifest{Path: path, Length: bytes, Files: [3]int64{1}}
	}
	c, err := s.choose([]table.Manifest{sized("full", 9<<20), sized("huge", 40<<20)}, fragmented(t, 2).Load().Spec)
	must(t, err)
	equal(t, "picked", c.picked, []table.Manifest{sized("huge", 40<<20)})
	equal(t, "reason", c.reason.Text, "picked 1 of 2 manifests to split (over 16 MiB)")
}

func TestReasonsCountEverySmallManifestOrSayWhichWerePicked(t *testing.T) {
	specOf := fragmented(t, 2).Load().Spec
	data := table.Manifest{Length: 1 << 10, Files: [3]int64{1}}
	deletes := table.Manifest{Length: 1 << 10, Files: [3]int64{1}, Kind: table.DeleteManifests}
	full, empty := table.Manifest{Length: 8 << 20, Files: [3]int64{1}}, table.Manifest{Length: 1 << 10}
	for want, list := range map[string][]table.Manifest{
		"nothing to merge: the table has 1 manifest":                                                                                {data},
		"nothing to merge: 1 of 2 manifests is under 6 MiB; a rewrite needs 3 small manifests":                                      {data, full},
		"nothing to merge: 2 of 2 manifests are under 6 MiB; a rewrite needs 3 small manifests":                                     {data, deletes},
		"nothing to merge: 3 of 3 manifests are under 6 MiB, but none of them can be combined; a rewrite needs 3 small manifests":   {data, deletes, empty},
		"nothing to merge: 3 of 3 manifests are under 6 MiB, but only 2 of them can be combined; a rewrite needs 3 small manifests": {data, data, deletes},
		"picked 3 of 4 manifests to merge (each under 6 MiB)":                                                                       {data, data, data, deletes},
	} {
		c, err := settings{minManifests: 3, target: 8 << 20}.choose(list, specOf)
		must(t, err)
		equal(t, "reason", c.reason.Text, want)
	}
}

func TestFilesFromFormat1KeepSequenceZero(t *testing.T) {
	tb := fragmented(t, 1)
	tb.Upgrade(2)
	tb.Commit(tb.EqualityDeletes([]string{"id"}, tabletest.Rows("a", 1)...)...)
	tb.Run(New(), nil)
	equal(t, "ids", tb.IDs(), []int{0, 2, 3, 4, 5})
	list, err := tb.Load().Metadata.CurrentSnapshot().Manifests(must2(tb.Library().FS(t.Context())))
	must(t, err)
	equal(t, "the manifest's own and least sequence numbers", []int64{list[0].SequenceNum(), list[0].MinSequenceNum()}, []int64{2, 0})
	for _, e := range tb.Live(table.DataManifests) {
		equal(t, "sequence numbers", []int64{e.Sequence, e.FileSequence}, []int64{0, 0})
	}
}

func must2[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRowIDsThatARivalGivesAfterAnUpgradeAreKept(t *testing.T) {
	tb := fragmented(t, 2)
	tb.Upgrade(3)
	var rows []string
	tb.BeforeCommit(func() {
		tb.Append(tabletest.Rows("a", 6)...)
		rows = tb.Read(icetable.WithRowLineage())
	})
	tb.Run(New(), nil)
	equal(t, "rows", tb.Read(icetable.WithRowLineage()), rows)
	equal(t, "manifests", len(manifests(t, tb)), 1)
}

func TestEachSpecKeepsItsOwnManifestsAndBounds(t *testing.T) {
	tb := fragmented(t, 2)
	tb.Repartition(tabletest.Field{Column: "id", Transform: "truncate[10]"})
	tb.Append(tabletest.Rows("a", 15)...)
	tb.Append(tabletest.Rows("z", 25)...)
	tb.Run(New(), nil)
	var bounds [][]byte
	for _, m := range manifests(t, tb) {
		bounds = append(bounds, m.Partitions[0].Lower, m.Partitions[0].Upper)
	}
	equal(t, "bounds", bounds, [][]byte{[]byte("a"), []byte("c"), {10, 0, 0, 0, 0, 0, 0, 0}, {20, 0, 0, 0, 0, 0, 0, 0}})
	equal(t, "a filtered scan", tb.IDs(icetable.WithRowFilter(iceberg.EqualTo(iceberg.Reference("kind"), "a"))), []int{1, 4, 15})
}

func TestRacingWritersLoseNothing(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5}
	for name, c := range map[string]struct {
		race      func(*tabletest.Table, manifest.File)
		ids       []int
		manifests int
	}{
		"append": {func(tb *tabletest.Table, _ manifest.File) { tb.Append(tabletest.Rows("a", 6)...) }, append(all, 6), 2},
		"merging append": {func(tb *tabletest.Table, _ manifest.File) {
			tb.Apply(tabletest.Change{Add: tb.Write(tabletest.Rows("a", 6)...), Merge: true})
		}, append(all, 6), 1},
		"file removed": {func(tb *tabletest.Table, last manifest.File) {
			tb.Apply(tabletest.Change{Remove: []manifest.File{last}})
		}, all[:5], 1},
		"row deleted": {func(tb *tabletest.Table, last manifest.File) { tb.Commit(tb.PositionDeletes(tabletest.In(last, 0))) }, all[:5], 2},
		"rollback": {func(tb *tabletest.Table, _ manifest.File) {
			tb.Branch("main", *tb.Load().Metadata.CurrentSnapshot().ParentSnapshotID)
		}, all[:5], 1},
	} {
		t.Run(name, func(t *testing.T) {
			tb := fragmented(t, 2)
			last := tb.Live(table.DataManifests)[0].File
			tb.BeforeCommit(func() { c.race(tb, last) })
			equal(t, "left undone", tb.Run(New(), nil).Left, nil)
			equal(t, "ids", tb.IDs(), c.ids)
			equal(t, "manifests", len(manifests(t, tb)), c.manifests)
		})
	}
}

func TestValidationNoticesALostFile(t *testing.T) {
	tb := fragmented(t, 2)
	r, err := tb.Plan(New(), nil)
	must(t, err)
	id := tb.Apply(tabletest.Change{Remove: []manifest.File{tb.Live(table.DataManifests)[0].File}, Merge: true})
	equal(t, "code", outcome.CodeOf(r.Action.Validate(t.Context(), tb.Load(), maintenance.Result{Snapshots: []int64{id}})), outcome.CodeRecordsMissing)
}

func BenchmarkRewriteThousandManifests(b *testing.B) {
	tb := listing(b, 1000, 2, 50)
	restore := tb.Save()
	for b.Loop() {
		restore()
		tb.Run(New(), nil)
	}
}
