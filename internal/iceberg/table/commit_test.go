package table_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
)

var errTimeout = errors.New("timed out")

// onCommit stands in for the first commit.
func (m *merge) onCommit(instead func(do func() error) error) {
	first := true
	m.Intercept(func(call tabletest.Call, do func() error) error {
		if call.Op != "commit" || !first {
			return do()
		}
		first = false
		return instead(do)
	})
}

func (m *merge) wantMerged(more ...int) {
	m.t.Helper()
	equal(m.t, "ids", m.IDs(), append([]int{1, 2, 3, 4, 5, 6}, more...))
	if !slices.Contains(pathsOf(m.Live(table.DataManifests)), m.groups[0].Outputs[0].Path) {
		m.t.Error("the output is not in the table")
	}
}

func TestACommitWhoseReplyIsLostIsFound(t *testing.T) {
	for name, reply := range map[string]error{"timeout": errTimeout, "conflict with itself": catalog.ErrConflict} {
		t.Run(name, func(t *testing.T) {
			m := newMerge(t, 2)
			m.planAB()
			m.onCommit(func(do func() error) error {
				must(t, do())
				m.Append(rows("x", 7)...)
				return reply
			})
			replaced := m.mustReplace()
			m.wantMerged(7)
			equal(t, "snapshot", replaced.SnapshotID, *m.Load().Metadata.CurrentSnapshot().ParentSnapshotID)
			equal(t, "conflicts", len(replaced.Conflicts), 0)
		})
	}
}

func TestABusyCatalogIsAskedAgain(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	m.onCommit(func(func() error) error { return catalog.ErrBusy })
	m.mustReplace()
	m.wantMerged()
}

func TestManifestsWhoseCommitLostItsReplyAreKept(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	old, err := m.base.Manifests(t.Context())
	must(t, err)
	m.onCommit(func(do func() error) error { must(t, do()); return catalog.ErrConflict })
	_, id, err := m.base.ReplaceManifests(t.Context(), m.Job().CommitOptions(), old, rewritten(t, m.base, old))
	must(t, err)
	equal(t, "snapshot", id, m.Load().Version().SnapshotID)
	equal(t, "ids", m.IDs(), []int{1, 2, 3, 4, 5, 6})
}

func TestManifestsThatLackAFileAreNotCommitted(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	old, err := m.base.Manifests(t.Context())
	must(t, err)
	stored := m.Stored()
	_, id, err := m.base.ReplaceManifests(t.Context(), m.Job().CommitOptions(), old, rewritten(t, m.base, old[1:]))
	equal(t, "code", outcome.CodeOf(err), "rewrite-check-failed")
	equal(t, "snapshot", id, 0)
	equal(t, "stored", m.Stored(), stored)
}

func TestACommitThatLandedAndExpiredUnseenKeepsItsFiles(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	m.onCommit(func(do func() error) error {
		must(t, do())
		ours := m.Load().Version().SnapshotID
		m.Append(rows("x", 7)...)
		m.Update(icetable.NewRemoveSnapshotsUpdate([]int64{ours}, false))
		return errTimeout
	})
	equal(t, "conflicts", len(m.mustReplace().Conflicts), 0)
	m.wantMerged(7)
}

func TestACommitThatMayStillLandKeepsItsFiles(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	var late func() error
	m.onCommit(func(do func() error) error { late = do; return errTimeout })
	replaced, err := m.replace()
	if !errors.Is(err, errTimeout) || replaced.SnapshotID != 0 {
		t.Fatalf("got snapshot %d and the error %v", replaced.SnapshotID, err)
	}
	must(t, late())
	m.wantMerged()
}

func TestAnEarlierTryThatLandsLateIsTheOneThatCounts(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	var late func() error
	m.Intercept(func(call tabletest.Call, do func() error) error {
		if call.Op == "commit" && late == nil {
			late = do
			return catalog.ErrConflict
		} else if call.Op == "commit" {
			must(t, late())
		}
		return do()
	})
	equal(t, "snapshot", m.mustReplace().SnapshotID, m.Load().Version().SnapshotID)
	m.wantMerged()
}

func TestACatalogThatFallsSilentAfterTheCommitLosesNoFile(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	m.onCommit(func(do func() error) error {
		must(t, do())
		m.Intercept(func(call tabletest.Call, do func() error) error {
			if call.Op == "load" {
				return errTimeout
			}
			return do()
		})
		return catalog.ErrConflict
	})
	if _, err := m.replace(); err == nil || !strings.Contains(err.Error(), "it is not known whether the commit succeeded") {
		t.Errorf("got the error %v", err)
	}
	m.wantMerged()
}

func TestACommitIsFoundEvenWhenTheJobIsStopped(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	m.onCommit(func(do func() error) error { must(t, do()); stop(); return ctx.Err() })
	replaced, err := m.base.Replace(ctx, m.Job().CommitOptions(), m.groups, native.ReadPaths)
	must(t, err)
	equal(t, "snapshot", replaced.SnapshotID, m.Load().Version().SnapshotID)
	equal(t, "discard", replaced.Discard, nil)
}

func TestAReplayedCommitRecognisesItsOwnWork(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	first := m.mustReplace()
	location := m.Load().Location
	again := m.mustReplace()
	equal(t, "snapshot", again.SnapshotID, first.SnapshotID)
	equal(t, "conflicts", len(again.Conflicts), 0)
	equal(t, "metadata", m.Load().Location, location)
	m.wantMerged()
}

func TestTheFenceIsCheckedBeforeEveryTry(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	job, fenced := m.Job(), false
	job.Fence = func(context.Context) error {
		if fenced {
			return run.ErrStale
		}
		return nil
	}
	var theirs int64
	m.BeforeCommit(func() { theirs, fenced = m.Commit(m.Write(rows("x", 7)...)...), true })
	replaced, err := m.base.Replace(t.Context(), job.CommitOptions(), m.groups, native.ReadPaths)
	if !errors.Is(err, run.ErrStale) {
		t.Errorf("got the error %v", err)
	}
	equal(t, "head", m.Load().Version().SnapshotID, theirs)
	equal(t, "discard", replaced.Discard, paths(m.groups[0].Outputs...))
}

func TestRetriesReuseTheirManifestsAndLeaveNoLitter(t *testing.T) {
	m := newMerge(t, 2)
	m.deleteAt(in(m.a, 0))
	m.plan([]int{2, 3, 4}, m.a, m.b)
	want, races := []int{2, 3, 4, 5, 6}, 0
	var written []string
	m.Intercept(func(call tabletest.Call, do func() error) error {
		if call.Op == "write" && strings.HasSuffix(call.Path, ".avro") {
			written = append(written, call.Path)
		}
		if call.Op == "commit" && races < 6 {
			races++
			m.Commit(slices.Concat(m.Write(rows("x", 10+races)...), m.EqualityDeletes([]string{"id"}, rows("x", 10+races)...))...)
			want = append(want, 10+races)
		}
		return do()
	})
	equal(t, "delete files removed", m.mustReplace().DeleteFilesRemoved, 1)
	equal(t, "ids", m.IDs(), want)
	// There are manifests of data and of deleted deletes, and a list for each try.
	equal(t, "files written", len(written), 2+7)
	stored := m.Stored()
	equal(t, "files kept", len(slices.DeleteFunc(written, func(path string) bool { return !slices.Contains(stored, path) })), 2+1)
}

func TestATableThatWasCreatedAgainIsNotCommittedTo(t *testing.T) {
	m := newMerge(t, 2)
	m.planAB()
	var location string
	m.BeforeCommit(func() {
		successor := m.Create("t", tabletest.Options{Partition: tabletest.ByKind})
		successor.Commit(m.a, m.b)
		location = successor.Load().Location
	})
	_, err := m.replace()
	equal(t, "code", outcome.CodeOf(err), outcome.CodeTableReplaced)
	equal(t, "metadata", m.Load().Location, location)
}

func TestNothingToDoCommitsNothing(t *testing.T) {
	m := newMerge(t, 2)
	m.deleteID(1)
	before := m.Load()
	replaced, err := before.Replace(t.Context(), m.Job().CommitOptions(), nil, native.ReadPaths)
	must(t, err)
	equal(t, "snapshot", replaced.SnapshotID, 0)
	equal(t, "metadata", m.Load().Location, before.Location)
}

func TestAnEncryptedTableIsRefused(t *testing.T) {
	m := newMerge(t, 2)
	m.Update(icetable.NewSetPropertiesUpdate(map[string]string{"encryption.key-id": "k"}))
	m.planAB()
	_, err := m.replace()
	equal(t, "code", outcome.CodeOf(err), outcome.CodeEncryptedTable)
	equal(t, "files", pathsOf(m.Live(table.DataManifests)), paths(m.a, m.b, m.c))
}

func TestACommitThatAlwaysLosesGivesUpAndTidiesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMerge(t, 2)
		m.planAB()
		tries := 0
		m.Intercept(func(call tabletest.Call, do func() error) error {
			if call.Op == "commit" {
				tries++
				m.Commit()
			}
			return do()
		})
		replaced, err := m.replace()
		equal(t, "code", outcome.CodeOf(err), outcome.CodeConflict)
		equal(t, "tries", tries, 30)
		equal(t, "discard", replaced.Discard, paths(m.groups[0].Outputs...))
		equal(t, "ids", m.IDs(), []int{1, 2, 3, 4, 5, 6})
	})
}
