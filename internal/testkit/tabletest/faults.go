package tabletest

import (
	"bytes"
	"context"
	"iter"
	"sync"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/name"
)

// Call is one request of the code under test.
type Call struct {
	// Op is a storage method's name in lower case, such as read or write, or is locate, load, commit or tables for the catalog.
	// A streamed file is one write, when it is closed.
	Op string
	// Path is the file, the folder or the table's name. A delete has its first file's.
	Path string
}

// Hook stands in for a call, which happens only if it calls do. Calls may be concurrent, and the catalog's
// own reads and writes of metadata files happen inside its calls.
type Hook func(call Call, do func() error) error

// Intercept passes every call made through Open to hook, from now on. A nil hook ends that.
func (l *Site) Intercept(hook Hook) { l.hook.Store(&hook) }

// BeforeCommit runs race once, just before the next commit reaches the catalog.
func (l *Site) BeforeCommit(race func()) {
	var once sync.Once
	l.Intercept(func(call Call, do func() error) error {
		if call.Op == "commit" {
			once.Do(race)
		}
		return do()
	})
}

func (l *Site) call(op, path string, do func() error) error {
	if hook := l.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(Call{op, path}, do)
	}
	return do()
}

func calling[T any](l *Site, op, path string, do func() (T, error)) (T, error) {
	var value, zero T
	if err := l.call(op, path, func() (err error) { value, err = do(); return err }); err != nil {
		return zero, err
	}
	return value, nil
}

func listing[T any](l *Site, op, path string, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		more := true
		err := l.call(op, path, func() error {
			items(func(item T, err error) bool { more = yield(item, err) && err == nil; return more })
			return nil
		})
		if err != nil && more {
			yield(*new(T), err)
		}
	}
}

type watchedFiles struct {
	lake  *Site
	files storage.FS
}

func (w watchedFiles) Read(ctx context.Context, path string) ([]byte, error) {
	return calling(w.lake, "read", path, func() ([]byte, error) { return w.files.Read(ctx, path) })
}

func (w watchedFiles) Open(ctx context.Context, path string) (storage.File, error) {
	return calling(w.lake, "open", path, func() (storage.File, error) { return w.files.Open(ctx, path) })
}

func (w watchedFiles) Write(ctx context.Context, path string, data []byte) error {
	return w.lake.call("write", path, func() error { return w.files.Write(ctx, path, data) })
}

func (w watchedFiles) Create(ctx context.Context, path string) (storage.Writer, error) {
	return &buffered{store: func(data []byte) error { return w.Write(ctx, path, data) }}, nil
}

func (w watchedFiles) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return listing(w.lake, "list", folder, w.files.List(ctx, folder))
}

func (w watchedFiles) Delete(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return w.lake.call("delete", paths[0], func() error { return w.files.Delete(ctx, paths) })
}

func (w watchedFiles) Region(path string) string { return w.files.Region(path) }

func (w watchedFiles) Stat(ctx context.Context, path string) (storage.Object, error) {
	return calling(w.lake, "stat", path, func() (storage.Object, error) { return w.files.Stat(ctx, path) })
}

func (w watchedFiles) CreateNew(ctx context.Context, path string) (storage.Writer, error) {
	return &buffered{store: func(data []byte) error {
		return w.lake.call("write", path, func() error { return storage.PutNew(ctx, w.files, path, bytes.NewReader(data)) })
	}}, nil
}

func (w watchedFiles) Clone(ctx context.Context, from storage.Object, to string) error {
	return w.lake.call("clone", to, func() error { return w.files.Clone(ctx, from, to) })
}

func (w watchedFiles) Rename(ctx context.Context, from, to string) error {
	return w.lake.call("rename", from, func() error { return w.files.Rename(ctx, from, to) })
}

func (w watchedFiles) Retention(ctx context.Context, path string) (storage.Retention, error) {
	return calling(w.lake, "retention", path, func() (storage.Retention, error) { return w.files.Retention(ctx, path) })
}

func (w watchedFiles) Versions(ctx context.Context, path string) ([]storage.Object, error) {
	return calling(w.lake, "versions", path, func() ([]storage.Object, error) { return w.files.Versions(ctx, path) })
}

func (w watchedFiles) OpenVersion(ctx context.Context, version storage.Object) (storage.File, error) {
	return calling(w.lake, "open", version.Path, func() (storage.File, error) { return w.files.OpenVersion(ctx, version) })
}

type watchedSource struct {
	lake   *Site
	source table.Source
}

func (w watchedSource) Locate(ctx context.Context, t name.Table) (string, error) {
	return calling(w.lake, "locate", t.String(), func() (string, error) { return w.source.Locate(ctx, t) })
}

func (w watchedSource) Refresh(ctx context.Context, known catalog.Loaded) (catalog.Loaded, error) {
	return calling(w.lake, "load", known.Name.String(), func() (catalog.Loaded, error) { return w.source.Refresh(ctx, known) })
}

func (w watchedSource) Commit(ctx context.Context, base catalog.Loaded, requirements []icetable.Requirement, edit document.Edit) (catalog.Loaded, error) {
	return calling(w.lake, "commit", base.Name.String(), func() (catalog.Loaded, error) { return w.source.Commit(ctx, base, requirements, edit) })
}

func (w watchedSource) Namespaces(ctx context.Context, parent []string) ([][]string, error) {
	return calling(w.lake, "namespaces", "", func() ([][]string, error) { return w.source.Namespaces(ctx, parent) })
}

func (w watchedSource) Residents(ctx context.Context, namespace []string) ([]catalog.Resident, error) {
	return calling(w.lake, "tables", "", func() ([]catalog.Resident, error) { return w.source.Residents(ctx, namespace) })
}

// remembering spares a test's own loads from parsing metadata that has not changed.
type remembering struct {
	table.Source
	table *Table
}

func (r remembering) Refresh(ctx context.Context, known catalog.Loaded) (catalog.Loaded, error) {
	if last := r.table.last.Load(); last != nil {
		known = *last
	}
	loaded, err := r.Source.Refresh(ctx, known)
	if err == nil {
		r.table.last.Store(&loaded)
	}
	return loaded, err
}
