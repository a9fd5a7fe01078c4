package undo_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/manifests"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/maintenance/undo"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
	"icetender/internal/testkit/tabletest"
)

var (
	must = gctest.Must
	rows = tabletest.Rows
)

// subject is a partitioned table with two files in each of x and y.
type subject struct {
	*tabletest.Table
	t *testing.T
	x []manifest.File
}

func newSubject(t *testing.T, version int) subject {
	s := subject{Table: tabletest.InMemory(t).Create("t", tabletest.Options{Version: version, Partition: tabletest.ByKind}), t: t}
	s.x = slices.Concat(s.Append(rows("x", 1, 2)...), s.Append(rows("x", 3, 4)...))
	s.Append(rows("y", 5)...)
	s.Append(rows("y", 6)...)
	return s
}

func (s subject) compact(id string) {
	s.t.Helper()
	result, err := s.RunAs(id, compaction.New(), policy.Options{"min-input-files": "2"})
	if must(s.t, err); len(result.Snapshots) == 0 {
		s.t.Fatal("nothing was compacted")
	}
}

func (s subject) expire(id string, options policy.Options) {
	s.t.Helper()
	_, err := s.RunAs(id, expiry.New(ownership.NewIndex(nil, nil)), options, tabletest.After(30*units.Day), func(in *tabletest.Input) { in.Resumed = in.Now })
	must(s.t, err)
}

// undo checks what is left undone and what the step says, and that the table is sound afterwards.
func (s subject) undo(id, wantLeft string, words ...string) {
	s.t.Helper()
	said, left, err := s.Cure(undo.New(), policy.Options{undo.Run: id})
	if must(s.t, err); left != wantLeft || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
		s.t.Fatalf("the undo of %s leaves %q, want %q and the words %q in: %s", id, left, wantLeft, words, said)
	}
	report, err := verify.Current(s.t.Context(), s.Load(), verify.Pages, nil)
	must(s.t, err)
	gctest.Same(s.t, "damage", report.Damage())
}

// live describes main's files, with all that decides which rows they give.
func (s subject) live() (files []string) {
	for _, e := range slices.Concat(s.Live(table.DataManifests), s.Live(table.DeleteManifests)) {
		files = append(files, fmt.Sprint(e.Path, " ", e.ContentOffset, " ", e.Sequence, " ", e.FileSequence, " ", *orNone(e.FirstRowID)))
	}
	return files
}

func orNone(id *int64) *int64 {
	if id == nil {
		return new(int64(-1))
	}
	return id
}

// unmarked checks that no snapshot marks a live file as deleted, since Java's expiry would then delete it.
func (s subject) unmarked() {
	s.t.Helper()
	current, live := s.Load(), strings.Join(s.live(), "\n")
	for _, snapshot := range current.Metadata.Snapshots() {
		for _, m := range s.ListOf(snapshot.SnapshotID) {
			entries, err := current.AllEntries(s.t.Context(), m)
			must(s.t, err)
			for _, e := range entries {
				if e.Status == manifest.Deleted && strings.Contains(live, e.Path) {
					s.t.Errorf("snapshot %d marks %s as deleted", snapshot.SnapshotID, e.Path)
				}
			}
		}
	}
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRestatedAndCarriedDeletesAreUndoneToo(t *testing.T) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("format ", version), func(t *testing.T) {
			s := newSubject(t, version)
			start := s.live()
			s.compact("r-1")
			compacted := s.live()
			s.Commit(s.EqualityDeletes([]string{"id"}, rows("x", 2)...)...)
			keyed := s.live()
			s.compact("r-2")
			s.undo("r-2", "")
			if diff := cmp.Diff(keyed, s.live()); diff != "" {
				t.Error(diff)
			}
			s.undo("r-1", "")
			start = slices.Sorted(slices.Values(append(start, slices.DeleteFunc(keyed, func(f string) bool { return slices.Contains(compacted, f) })...)))
			if diff := cmp.Diff(start, slices.Sorted(slices.Values(s.live()))); diff != "" {
				t.Error(diff)
			}

			s.BeforeCommit(func() {
				if version == 2 {
					s.Commit(s.PositionDeletes(tabletest.In(s.x[1], 0)))
				} else {
					s.Commit(s.Vectors(tabletest.In(s.x[1], 0))...)
				}
				start = s.live()
			})
			s.compact("r-3")
			s.undo("r-3", "")
			if diff := cmp.Diff(start, s.live()) + cmp.Diff([]int{1, 4, 5, 6}, s.IDs()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestInputsComeBackWithTheirDeletesAndLaterWritesStay(t *testing.T) {
	for version := 1; version <= 3; version++ {
		t.Run(fmt.Sprint("format ", version), func(t *testing.T) {
			s := newSubject(t, version)
			switch both := []tabletest.At{tabletest.In(s.x[0], 0), tabletest.In(s.x[1], 1)}; version {
			case 2:
				s.Commit(s.PositionDeletes(both...))
				s.Commit(s.EqualityDeletes([]string{"id"}, rows("y", 5)...)...)
			case 3:
				s.Commit(s.Vectors(both...)...)
			}
			inputs := s.live()
			s.compact("r-1")
			_, err := s.RunAs("r-1", manifests.New(), policy.Options{"min-manifests": "2"})
			must(t, err)
			compacted := s.live()
			s.Apply(tabletest.Change{Add: s.Write(rows("x", 7)...), Merge: true})
			if version == 2 {
				s.Commit(s.EqualityDeletes([]string{"id"}, rows("x", 2)...)...)
			}
			later := slices.DeleteFunc(s.live(), func(file string) bool { return slices.Contains(compacted, file) })
			before, head := s.ReadAll(), s.Load().Version().SnapshotID

			s.undo("r-1", "", "swapped 4 data files")
			gctest.Same(t, "main's files", s.live(), slices.Concat(inputs, later)...)
			before[s.Load().Version().SnapshotID] = before[head]
			same(t, before, s.ReadAll())
			s.unmarked()

			at := s.Load().Location
			if s.undo("r-1", "", "undone already"); s.Load().Location != at {
				t.Error("a second undo committed")
			}
		})
	}
}

func TestAPartitionWhoseOutputHasChangedStaysCompacted(t *testing.T) {
	for change, says := range map[string]string{"delete rows": "have been deleted since", "remove": "a later commit removed its output", "compact": "undo that one first"} {
		t.Run(change, func(t *testing.T) {
			s := newSubject(t, 2)
			s.compact("r-1")
			outputs := s.Live(table.DataManifests)
			x := outputs[slices.IndexFunc(outputs, func(e *table.Entry) bool { return e.Records == 4 })].File
			switch change {
			case "delete rows":
				s.Commit(s.PositionDeletes(tabletest.In(x, 0)))
			case "remove":
				s.Apply(tabletest.Change{Remove: []manifest.File{x}})
			case "compact":
				s.Append(rows("x", 7)...)
				s.compact("r-2")
			}
			ids := s.IDs()
			s.undo("r-1", outcome.CodeNotUndoable, "swapped 2 data files", "partition kind=x", says)
			if same(t, ids, s.IDs()); change == "compact" {
				s.undo("r-2", "")
				s.undo("r-1", "", "swapped 2 data files")
				same(t, ids, s.IDs())
				same(t, 5, len(s.live()))
				s.unmarked()
			}
		})
	}
}

func TestADeleteThatLandsDuringTheUndoIsNotLost(t *testing.T) {
	s := newSubject(t, 2)
	s.compact("r-1")
	var ids []int
	s.BeforeCommit(func() {
		for _, e := range s.Live(table.DataManifests) {
			s.Commit(s.PositionDeletes(tabletest.In(e.File, 0)))
		}
		ids = s.IDs()
	})
	s.undo("r-1", outcome.CodeNotUndoable, "have been deleted since")
	same(t, ids, s.IDs())
}

func TestACompactionIsUndoneFromTheTrashOfALaterExpiry(t *testing.T) {
	s := newSubject(t, 2)
	s.compact("r-1")
	s.Append(rows("z", 7)...)
	before, ids := s.ReadAll(), s.IDs()
	s.expire("r-2", nil)
	s.undo("r-1", "", "4 other files that the compaction replaced", "swapped 4 data files")
	same(t, ids, s.IDs())
	if _, err := s.RunAs("r-3", expiry.New(nil), nil); outcome.CodeOf(err) != outcome.CodeUndone {
		t.Errorf("an expiry after the undo ends with %v", err)
	}

	// The compaction's snapshot now comes back with marks on files that are live.
	s.undo("r-2", "", "5 expired snapshots")
	s.unmarked()
	after := s.ReadAll()
	delete(after, s.Load().Version().SnapshotID)
	same(t, before, after)
}

func TestExpiriesAreUndoneInAnyOrderAndTheLogNeverHasAGap(t *testing.T) {
	s := newSubject(t, 2)
	s.Apply(tabletest.Change{Remove: s.x[:1]})
	s.Tag("audit", s.Load().Metadata.Snapshots()[0].SnapshotID)
	s.Edit(func(m map[string]any) {
		m["refs"].(map[string]any)["audit"].(map[string]any)["max-ref-age-ms"] = 1000
	})
	log := func() []int64 {
		var ids []int64
		for entry := range s.Load().Metadata.SnapshotLogs() {
			ids = append(ids, entry.SnapshotID)
		}
		return ids
	}
	before, whole, files := s.ReadAll(), log(), s.Contents()
	s.expire("r-1", policy.Options{"retain-last": "3"})
	s.expire("r-2", nil)

	s.undo("r-1", "", "2 expired snapshots and the branch or tag audit", "2 other files that the expired snapshots need")
	same(t, whole[4:], log())
	s.undo("r-2", "")
	same(t, whole[2:], log())
	s.undo("r-1", "", "the start of the snapshot log")
	same(t, whole, log())
	same(t, before, s.ReadAll())
	now := s.Contents()
	maps.DeleteFunc(now, func(path, _ string) bool { return files[path] == "" })
	same(t, files, now)
}

func TestASnapshotWhoseFileIsGoneForGoodStaysExpired(t *testing.T) {
	s := newSubject(t, 2)
	s.Apply(tabletest.Change{Remove: s.x[1:]})
	s.expire("r-1", policy.Options{"retain-last": "3"})
	s.expire("r-2", policy.Options{"trash": "1h"})
	for _, path := range s.Stored() {
		if strings.Contains(path, "/r-2.") {
			s.Lose(path)
		}
	}
	s.undo("r-1", outcome.CodeNotUndoable, "1 snapshot stays expired", "it does not exist", "put back 1 expired snapshot")
}

func TestNoFileIsOverwritten(t *testing.T) {
	s := newSubject(t, 2)
	folder := s.Load().Metadata.Location()
	for _, name := range []string{"/same", "/other", "/free"} {
		must(t, s.Files.Write(t.Context(), folder+name, []byte("old")))
	}
	_, err := s.RunAs("r-1", orphans.New(ownership.NewIndex(nil, nil)), nil, tabletest.After(30*units.Day))
	must(t, errors.Join(err, s.Files.Write(t.Context(), folder+"/same", []byte("old")), s.Files.Write(t.Context(), folder+"/other", []byte("new"))))
	for range 2 {
		s.undo("r-1", outcome.CodeNotUndoable, "1 file was not put back", folder+"/other")
	}
	files := s.Contents()
	same(t, []string{"old", "new", "old"}, []string{files[folder+"/same"], files[folder+"/other"], files[folder+"/free"]})
}

func TestAnUndoThatHasLostItsLockChangesNothing(t *testing.T) {
	s := newSubject(t, 2)
	s.compact("r-1")
	s.expire("r-1", nil)
	stored := s.Stored()
	r, err := s.PlanCure(undo.New(), policy.Options{undo.Run: "r-1"})
	must(t, err)
	job := s.Job()
	job.Fence = func(context.Context) error { return run.ErrStale }
	if _, err := s.Work(r, job); !errors.Is(err, run.ErrStale) {
		t.Errorf("got %v", err)
	}
	gctest.Same(t, "the files", s.Stored(), stored...)
}

func TestACompactionOfABranchIsUndoneOnThatBranch(t *testing.T) {
	s := newSubject(t, 2)
	s.Branch("audit", s.Load().Version().SnapshotID)
	s.Apply(tabletest.Change{Branch: "audit", Add: s.Write(rows("x", 7)...)})
	main := s.Load().Version().SnapshotID
	_, err := s.RunAs("r-1", compaction.New(), policy.Options{"min-input-files": "2", "branch": "audit"})
	must(t, err)
	s.undo("r-1", "", "swapped 5 data files back in for 2 compacted files on branch audit")
	if after := s.Load(); after.Version().SnapshotID != main || after.OnBranch("audit").Head().Summary.Properties["total-data-files"] != "5" {
		t.Errorf("main is at %d, and the branch has %v", after.Version().SnapshotID, after.OnBranch("audit").Head().Summary.Properties)
	}
}

func TestAMoveIntoAnotherSpecIsUndoneUnlessRowsHaveBeenDeletedByKey(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		s := newSubject(t, 2)
		s.Repartition(tabletest.Field{Column: "id", Transform: "truncate[4]"})
		_, err := s.RunAs("r-1", compaction.New(), policy.Options{"rewrite-old-specs": "true"})
		if must(t, err); deleted {
			s.Commit(s.EqualityDeletes([]string{"id"}, rows("x", 1)...)...)
		}
		before := s.Read()
		if deleted {
			s.undo("r-1", outcome.CodeNotUndoable, "another partition spec")
		} else {
			s.undo("r-1", "", "swapped 4 data files back in")
		}
		gctest.Same(t, "rows", s.Read(), before...)
	}
}
