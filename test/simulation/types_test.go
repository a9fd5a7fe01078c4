package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"icetender/internal/engine"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// merge models compaction: it turns a table's small files into one. Tables named bad… always fail it.
type merge struct{ *world }

func (merge) Spec() policy.Spec {
	return policy.Spec{Name: "merge", Order: 10, CommitTrigger: true, Options: []policy.Option{
		{Key: "min-files", Kind: policy.Count, Default: "2"},
		{Key: "takes", Kind: policy.Duration, Default: "5s"},
		{Key: "sort", Kind: policy.Bool},
	}}
}

func (m merge) Recommend(_ context.Context, in maintenance.Input[table]) (rec maintenance.Recommendation[table], err error) {
	t := in.Table
	m.looked("merge", t)
	if strings.HasPrefix(t.name.Name, "bad") {
		return rec, errors.New("a manifest is corrupt")
	}
	if strings.HasPrefix(t.name.Name, "unsafe") {
		return rec, outcome.Refuse("unsafe", "1 delete file names a path that differs only by scheme")
	}
	rec.Reason = outcome.Because("small-files", "%d small files", t.files)
	if t.files < in.Options.Int("min-files") {
		rec.ValidUntil = maintenance.Forever
		return rec, nil
	}
	if m.busyUntil.After(in.Now) {
		return maintenance.Postpone[table](outcome.Because("busy-table", "another writer is at work"), m.busyUntil), nil
	}
	rec.Files = t.files
	if in.MaxBytes > 0 {
		rec.Files = max(min(t.files, in.MaxBytes/fileBytes), 2)
	}
	rec.Bytes = rec.Files * fileBytes
	rec.Check = func(e engine.Executor) error {
		if in.Options.Bool("sort") && e.Capabilities().SortBytes == 0 {
			return outcome.Unsupported("sort", "the strategy is sort")
		}
		return nil
	}
	rec.Action = merging{m.world, t, rec.Files, in.Options.Duration("takes")}
	return rec, nil
}

type merging struct {
	*world
	base  table
	files int64
	takes time.Duration
}

func (m merging) Work(ctx context.Context, job maintenance.Job) (result maintenance.Result, err error) {
	job.Report("rewriting", run.Figure{Total: m.files}, run.Figure{})
	m.sleep(ctx, m.takes)
	t, err := m.fenced(ctx, job, m.base)
	if err != nil {
		return result, err
	}
	if t.files < m.files {
		return result, errors.New("another rewrite took the same files")
	}
	m.commit(t, 1-m.files, true)
	result = maintenance.Result{Summary: fmt.Sprintf("merged %d files", m.files), Snapshots: []int64{t.head()}}
	if m.files < m.base.files {
		result.Left = &outcome.Reason{Code: "sliced", Text: "more is left"}
	}
	return result, m.reply()
}

func (m merging) Validate(context.Context, table, maintenance.Result) error {
	if strings.HasPrefix(m.base.name.Name, "lossy") {
		return outcome.Fail(outcome.CodeRecordsMissing, "3 of 10 records are missing")
	}
	return nil
}

// fenced checks the job's fence, and returns the table to change.
func (w *world) fenced(ctx context.Context, job maintenance.Job, base table) (*table, error) {
	if err := w.call(ctx, "catalog"); err != nil {
		return nil, err
	}
	if err := job.Fence(ctx); err != nil {
		return nil, fmt.Errorf("before the commit: %w", err)
	}
	w.passedFence(base.name, job)
	t := w.tables[base.name.Name]
	if t == nil || t.uuid != base.uuid {
		return nil, outcome.Fail(outcome.CodeTableMissing, "%s is gone", base.name)
	}
	return t, nil
}

// expire models snapshot expiry: it commits, and then deletes a file for each snapshot.
type expire struct{ *world }

func (expire) Spec() policy.Spec {
	return policy.Spec{Name: "expire", Order: 30, CommitTrigger: true, Batches: true, Options: []policy.Option{
		{Key: "older-than", Kind: policy.Duration, Property: "model.keep-ms", Default: "120h0m0s"},
	}}
}

func (e expire) Recommend(ctx context.Context, in maintenance.Input[table]) (rec maintenance.Recommendation[table], err error) {
	if e.inPass != nil {
		e.inPass(ctx, in.Table.name.Name, in.Pass)
	}
	e.looked("expire", in.Table)
	plan := expiring{world: e.world, base: in.Table, before: in.Now.Add(-in.Options.Duration("older-than"))}
	for _, s := range in.Table.snapshots {
		if plan.old(in.Table, s) {
			plan.files = append(plan.files, fmt.Sprint("snap-", s.id))
		}
	}
	if in.Leftover != nil {
		for file, err := range in.Leftover {
			if err != nil {
				return rec, err
			}
			if slices.Contains(in.Table.garbage, file.Path) {
				plan.files = append(plan.files, file.Path)
			}
		}
	}
	if rec.Reason = outcome.Because("old-snapshots", "%d files to delete", len(plan.files)); len(plan.files) > 0 {
		rec.Action = plan
	}
	if e.trashDue.After(in.Now) {
		rec.Wake = e.trashDue
	}
	return rec, nil
}

type expiring struct {
	*world
	base   table
	before time.Time
	files  []string
}

func (e expiring) old(t table, s snapshot) bool { return s.id != t.head() && s.at.Before(e.before) }

func (e expiring) Deletions(context.Context) iter.Seq2[maintenance.File, error] {
	return func(yield func(maintenance.File, error) bool) {
		for _, path := range e.files {
			if !yield(maintenance.File{Path: path, Size: 10}, nil) {
				return
			}
		}
	}
}

func (e expiring) Work(ctx context.Context, job maintenance.Job) (result maintenance.Result, err error) {
	t, err := e.fenced(ctx, job, e.base)
	if err != nil {
		return result, err
	}
	t.snapshots = slices.DeleteFunc(slices.Clone(t.snapshots), func(s snapshot) bool {
		path := fmt.Sprint("snap-", s.id)
		if slices.Contains(e.files, path) {
			t.garbage = append(slices.Clip(t.garbage), path)
		}
		return slices.Contains(e.files, path)
	})
	e.commit(t, 0, true)
	e.sleep(ctx, time.Second)
	if t, err = e.fenced(ctx, job, e.base); err != nil {
		return result, err
	}
	t.garbage = slices.DeleteFunc(slices.Clone(t.garbage), func(path string) bool { return slices.Contains(e.files, path) })
	return maintenance.Result{Summary: fmt.Sprintf("deleted %d files", len(e.files))}, nil
}

func (expiring) Validate(context.Context, table, maintenance.Result) error { return nil }

// archive keeps deletion plans in memory.
type archive map[string][]byte

func (a archive) Put(_ context.Context, key string, body io.Reader) (err error) {
	a[key], err = io.ReadAll(body)
	return err
}

func (a archive) Open(_ context.Context, key string) (io.ReadCloser, error) {
	if a[key] == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(a[key])), nil
}

func (a archive) Remove(_ context.Context, key string) error {
	delete(a, key)
	return nil
}

// executor only states what it can do, since the modelled types write no files.
type executor struct {
	engine.Executor
	engine policy.Engine
}

func (e executor) Capabilities() engine.Capabilities {
	if e.engine == policy.Spark {
		return engine.Capabilities{SortBytes: 1 << 40}
	}
	return engine.Capabilities{}
}
