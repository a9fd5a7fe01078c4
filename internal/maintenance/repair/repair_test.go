package repair_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/maintenance/repair"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

func TestAFileComesBackFromTheTablesOwnTrash(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	slow := p.Write(rows("x", 7)...)
	p.Run(orphans.New(ownership.NewIndex(nil, nil)), nil, tabletest.After(9*units.Day))
	p.Commit(slow...)
	gctest.Same(t, "damage", p.damage(verify.Shallow), "missing "+slow[0].Path)
	p.repair(dropping, "", "from the trash of run r-test", "put back 1 file")
	gctest.Same(t, "rows", p.IDs(), 1, 2, 3, 4, 5, 6, 7)
}

func TestFilesComeBackFromTheTrashOfATableInAnotherCatalog(t *testing.T) {
	original := newPatient(t, tabletest.New(t), 2)
	copied := &patient{Table: tabletest.New(t).Register("copy", original.Load().Location), t: t}
	copied.remember()
	original.Apply(tabletest.Change{Remove: original.files})
	original.Edit(func(m map[string]any) { m["location"] = original.Warehouse + "/moved" })
	original.Run(expiry.New(ownership.NewIndex(nil, nil)), policy.Options{"unsafe-delete-outside": "true"}, tabletest.After(9*units.Day))
	copied.repair(nil, outcome.CodeDamageRemains)

	// Rows are not dropped while a catalog that may have the files is down.
	down := policy.Access{Catalog: policy.Catalog{Name: "down", Kind: policy.REST, Properties: map[string]string{"uri": fmt.Sprint("http://127.0.0.1:", testbed.FreePort(t))}}}
	if _, _, err := copied.Cure(repair.New(new(catalog.Pool)), dropping, down); err == nil || !strings.Contains(err.Error(), "nothing was dropped") {
		t.Errorf("got %v", err)
	}

	said, left, err := copied.Cure(repair.New(new(catalog.Pool)), nil, original.Access)
	if err != nil || left != "" || !strings.Contains(said, "put back 9 files") {
		t.Fatalf("%v: %s", err, said)
	}
	copied.readsAsBefore()
}

func TestFilesComeBackFromABucketsVersionsUnlessTheyAreDamaged(t *testing.T) {
	server := testbed.NewMinIO(t)
	p := newPatient(t, tabletest.OnS3(t, server.Bucket(t, "lake", true), server.Properties()), 2)
	p.Lose(p.files[0].Path, p.manifest(0), p.list(2))
	p.repair(nil, "", "from the bucket's old versions", "put back 3 files")
	p.readsAsBefore()

	p.Lose(p.alter(p.files[1].Path, tabletest.FirstPageSpoiled))
	p.repair(nil, "", "put back 1 file")
	p.readsAsBefore()

	// The newest version is another file of the same size, with as many rows.
	other := p.Contents()[p.files[2].Path]
	p.Lose(p.alter(p.files[0].Path, func([]byte) []byte { return []byte(other) }))
	p.repair(policy.Options{repair.Deep: "false"}, "", "put back 1 file")
	p.readsAsBefore()
}

func TestBoundsAreNotFittedToAFileThatReplacedTheCommittedOne(t *testing.T) {
	p := newPatient(t, tabletest.New(t), 2)
	other, at := p.Contents()[p.files[2].Path], p.Load().Location
	p.Alter(p.files[0].Path, func([]byte) []byte { return []byte(other) })
	later := time.Now().Add(time.Minute)
	must(t, os.Chtimes(strings.TrimPrefix(p.files[0].Path, "file://"), later, later))
	if p.repair(nil, outcome.CodeDamageRemains, "it may not be the file that was committed"); p.Load().Location != at {
		t.Error("the repair committed")
	}
}

func TestATableThatLosesAllOfItsFilesIsSoundOnceTheyAreDropped(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	_, err := p.RunAs("r-1", compaction.New(), policy.Options{"min-input-files": "2"})
	must(t, err)
	p.Lose(p.Live(table.DataManifests)[0].Path)
	p.repair(nil, outcome.CodeDamageRemains, "`icetender undo r-1` brings its rows back")
	for _, m := range p.ListOf(p.Load().Version().SnapshotID) {
		p.Lose(m.Path)
	}
	p.repair(nil, outcome.CodeDamageRemains, fmt.Sprintf("--to %d` gives up the last commit", p.snapshots[2]))
	p.repair(dropping, "", "6 rows went")
	if ids := p.IDs(); len(ids) > 0 {
		t.Errorf("the ids are %v", ids)
	}
}

func TestRowsAreDroppedOnlyWhenAskedAndFromEverySnapshot(t *testing.T) {
	for name, lose := range map[string]func(p *patient){
		"a data file":     func(p *patient) { p.Lose(p.files[1].Path) },
		"a cut data file": func(p *patient) { p.Alter(p.files[1].Path, tabletest.Half) },
		"a manifest":      func(p *patient) { p.Lose(p.manifest(1)) },
	} {
		for version := 1; version <= 3; version++ {
			t.Run(fmt.Sprint(name, " in format ", version), func(t *testing.T) {
				p := newPatient(t, tabletest.InMemory(t), version)
				p.Tag("audit", p.snapshots[1])
				at := p.Load().Location
				lose(p)
				if p.repair(nil, outcome.CodeDamageRemains, "`icetender repair lake.db.t --drop-missing` drops its 2 rows"); p.Load().Location != at {
					t.Fatal("the repair committed")
				}
				p.repair(dropping, "", "2 rows went")
				p.want[p.snapshots[1]], p.want[p.snapshots[2]] = p.want[p.snapshots[0]], slices.Delete(p.want[p.snapshots[2]], 2, 4)
				p.readsAsBefore()
				m := p.Load().Metadata
				if head, tagged := m.CurrentSnapshot().Summary, m.SnapshotByName("audit").Summary; head.Operation != icetable.OpDelete ||
					head.Properties["total-records"] != "4" || tagged.Properties["icetender.dropped-records"] != "2" {
					t.Errorf("the summaries are %v and %v", head, tagged)
				}
			})
		}
	}
}

func TestDeletedRowsDoNotComeBackWithoutTheUnsafeFlag(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	deletes := p.PositionDeletes(tabletest.In(p.files[0], 0))
	p.Commit(deletes)
	p.Lose(deletes.Path)
	p.repair(dropping, outcome.CodeDamageRemains, "--drop-missing --unsafe-drop-deletes`")
	p.repair(policy.Options{repair.DropMissing: "true", repair.DropDeletes: "true"}, "", "the rows of its 1 delete come back")
	gctest.Same(t, "rows", p.IDs(), 1, 2, 3, 4, 5, 6)
}

func TestCommitsOnTopOfACutListGetItsFilesBack(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	p.Relist(p.snapshots[2], func(list []table.Manifest) []table.Manifest { return list[:1] })
	p.Edit(func(m map[string]any) {
		m["properties"] = map[string]any{"icetender.unsafe-accept-snapshots": fmt.Sprint(p.snapshots[2])}
	})
	// A writer carries the totals on from the parent's.
	p.Apply(tabletest.Change{Add: p.Write(rows("x", 7)...), Summary: map[string]string{"total-data-files": "4", "total-records": "7"}})
	p.Edit(func(m map[string]any) { m["properties"] = map[string]any{} })
	gctest.Same(t, "rows", p.IDs(), 5, 6, 7)
	p.repair(nil, "", "rebuilt 2 manifest lists")
	gctest.Same(t, "rows", p.IDs(), 1, 2, 3, 4, 5, 6, 7)
}

func TestTotalsAreNotCorrectedWhileTheyMayBeTheOnlySignOfALoss(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	p.Lose(p.manifest(0))
	p.Relist(p.snapshots[2], func(list []table.Manifest) []table.Manifest { return list[:2] })
	p.Edit(func(m map[string]any) {
		m["snapshots"], m["snapshot-log"] = m["snapshots"].([]any)[2:], m["snapshot-log"].([]any)[2:]
	})
	p.repair(nil, outcome.CodeDamageRemains, "files may have been lost")
	p.repair(dropping, "", "correct the totals")
}

func TestASnapshotWhoseListCannotBeRebuiltGoesUnlessAStreamNeedsIt(t *testing.T) {
	for _, streaming := range []bool{false, true} {
		p := newPatient(t, tabletest.InMemory(t), 2)
		p.Lose(p.manifest(0), p.list(0))
		p.Relist(p.snapshots[1], func(list []table.Manifest) []table.Manifest { return list[:1] })
		p.Relist(p.snapshots[2], func(list []table.Manifest) []table.Manifest { return list[:2] })
		for i, id := range p.snapshots[1:] {
			p.SetSummary(id, "operation", "overwrite")
			p.SetSummary(id, "total-data-files", fmt.Sprint(i+1))
			p.SetSummary(id, "total-records", fmt.Sprint(2*i+2))
		}
		p.repair(nil, outcome.CodeDamageRemains, "removes snapshot")
		if streaming {
			p.SetSummary(p.snapshots[0], "flink.max-committed-checkpoint-id", "7")
			p.repair(dropping, outcome.CodeDamageRemains, "streaming job")
		} else {
			p.repair(dropping, "", "removed 1 snapshot")
		}
	}
}

func TestAWriterThatCommitsFirstIsRepairedToo(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	p.misdescribe(func(f manifest.File) manifest.File { f.Size++; return f })
	p.BeforeCommit(func() { p.Apply(tabletest.Change{Add: p.Write(rows("x", 10)...), Merge: true}) })
	p.repair(nil, "")
	gctest.Same(t, "rows", p.IDs(), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
}

func TestAFaultAtAnyCallLeavesARepairThatCanBeRepeated(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	p.misdescribe(func(f manifest.File) manifest.File { f.Size++; return f })
	p.merge()
	p.Lose(p.manifest(0), p.list(1))
	restore := p.Save()
	for nth, struck := int64(1), true; struck; nth++ {
		restore()
		var calls atomic.Int64
		p.Intercept(func(call tabletest.Call, do func() error) error {
			if (call.Op == "write" || call.Op == "commit") && calls.Add(1) == nth {
				return errors.Join(do(), errors.New("the reply was lost"))
			}
			return do()
		})
		_, _, _ = p.Cure(repair.New(new(catalog.Pool)), nil)
		p.Intercept(nil)
		struck = calls.Load() >= nth
		p.repair(nil, "")
		p.readsAsBefore()
	}
}

func TestAStoreThatFailsIsNotTakenForDamage(t *testing.T) {
	for _, op := range []string{"stat", "read"} {
		p := newPatient(t, tabletest.InMemory(t), 2)
		at := p.Load().Location
		p.Intercept(func(call tabletest.Call, do func() error) error {
			if call.Op == op && call.Path == p.files[1].Path {
				return &fs.PathError{Op: op, Path: call.Path, Err: errors.New("connection reset")}
			}
			return do()
		})
		if said, _, err := p.Cure(repair.New(new(catalog.Pool)), dropping); err == nil || p.Load().Location != at {
			t.Errorf("with a failing %s: %s", op, said)
		}
	}
}

func TestFilesThatExpiryTakesDuringAVerifyAreNoDamage(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 2)
	p.Apply(tabletest.Change{Remove: p.files})
	stale, err := p.Open().Load(t.Context(), p.Name)
	must(t, err)
	p.Run(expiry.New(ownership.NewIndex(nil, nil)), nil, tabletest.After(9*units.Day))
	report, err := verify.Current(t.Context(), stale, verify.Pages, nil)
	must(t, err)
	gctest.Same(t, "damage", report.Damage())
}
