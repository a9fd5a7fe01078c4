package tabletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

// PlanCure is Plan for an undo, a rollback or a repair, which is given no sample.
func (t *Table) PlanCure(kind maintenance.Type[*table.Table], options policy.Options, others ...policy.Access) (Recommendation, error) {
	in := Input{Now: time.Now(), Pass: maintenance.Pass{
		Access: t.Access, Yield: func() bool { return false }, Others: func(context.Context) ([]policy.Access, error) { return others, nil },
	}}
	var err error
	if in.Table, err = t.Open().Load(t.t.Context(), t.Name); err != nil {
		return Recommendation{}, err
	}
	in.Options, err = kind.Spec().Resolve(options, nil)
	t.must(err)
	return kind.Recommend(t.t.Context(), in)
}

// Cure plans a cure and carries it out. It returns all that the step would say, and the code of whatever is left undone.
func (t *Table) Cure(kind maintenance.Type[*table.Table], options policy.Options, others ...policy.Access) (said, left string, err error) {
	r, err := t.PlanCure(kind, options, others...)
	var result maintenance.Result
	if err == nil {
		job := t.Job()
		job.Run, job.Summary[table.SummaryCure] = "r-cure", kind.Spec().Name
		result, err = t.Work(r, job)
	}
	said = fmt.Sprint(r.Reason.Text, "; ", result.Summary, "; ", strings.Join(append(r.Plan, result.Plan...), "; "))
	if ending, is := errors.AsType[*outcome.Ending](err); is && ending.Outcome == outcome.Refused {
		result.Left, err = &ending.Reason, nil
	}
	if result.Left != nil {
		said, left = said+"; "+result.Left.Text, result.Left.Code
	}
	return said, left, err
}

// RunAs is Run under a run's id.
func (t *Table) RunAs(id string, kind maintenance.Type[*table.Table], options policy.Options, adjust ...func(*Input)) (maintenance.Result, error) {
	r, err := t.Plan(kind, options, adjust...)
	if err != nil {
		return maintenance.Result{}, err
	}
	job := t.Job()
	job.Run, job.Summary[table.SummaryRun] = id, id
	return t.Work(r, job)
}

// After moves a step's clock ahead.
func After(d time.Duration) func(*Input) { return func(in *Input) { in.Now = in.Now.Add(d) } }

// Contents has every file in the table's folder, apart from its trash.
func (t *Table) Contents() map[string]string {
	t.t.Helper()
	contents := map[string]string{}
	for _, path := range t.Stored() {
		if !strings.Contains(path, trash.Folder) {
			data, err := t.Files.Read(t.t.Context(), path)
			t.must(err)
			contents[path] = string(data)
		}
	}
	return contents
}

// Lose deletes files for good, and ends the test if one was not there.
func (t *Table) Lose(paths ...string) {
	t.t.Helper()
	for _, path := range paths {
		_, err := t.Files.Stat(t.t.Context(), path)
		t.must(err)
	}
	t.must(t.Files.Delete(t.t.Context(), paths))
}

// Alter changes a file in place.
func (t *Table) Alter(path string, change func(data []byte) []byte) {
	t.t.Helper()
	data, err := t.Files.Read(t.t.Context(), path)
	t.must(err)
	t.must(t.Files.Write(t.t.Context(), path, change(data)))
}

// ListOf is a snapshot's manifests, or the current one's for the id 0.
func (t *Table) ListOf(snapshotID int64) []table.Manifest {
	t.t.Helper()
	current := t.Load()
	list, err := current.ListOf(t.t.Context(), current.Metadata.SnapshotByID(cmp.Or(snapshotID, current.Version().SnapshotID)))
	t.must(err)
	return list
}

// Relist writes a snapshot's manifest list again in place, with a change.
func (t *Table) Relist(snapshotID int64, change func([]table.Manifest) []table.Manifest) {
	t.t.Helper()
	m := t.Load().Metadata
	s := m.SnapshotByID(snapshotID)
	data, _ := manifest.WriteList(manifest.ListHeader{Version: m.Version(), SnapshotID: snapshotID, Sequence: s.SequenceNumber}, change(t.ListOf(snapshotID)))
	t.must(t.Files.Write(t.t.Context(), s.ManifestList, data))
}

// ReadAll has the rows of every snapshot, with their lineage in format 3.
func (t *Table) ReadAll() map[int64][]string {
	t.t.Helper()
	rows, m := map[int64][]string{}, t.Load().Metadata
	for _, s := range m.Snapshots() {
		options := []icetable.ScanOption{icetable.WithSnapshotID(s.SnapshotID)}
		if s.FirstRowID != nil {
			options = append(options, icetable.WithRowLineage())
		}
		rows[s.SnapshotID] = t.Read(options...)
	}
	return rows
}
