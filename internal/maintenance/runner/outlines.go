package runner

import (
	"context"
	"io"
	"log/slog"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// Outlines keeps, from one run to the next, what measuring a table has learned of its manifests.
type Outlines[T maintenance.Table] interface {
	// Recall reports whether the table is large enough to have any.
	Recall(ctx context.Context, t T) (bool, error)
	Store(ctx context.Context, versions ...T) error
}

// archivedOutlines has one file for each table.
type archivedOutlines struct{ archive maintenance.Archive }

func outlinesKey(t *table.Table) string {
	return "plans/outlines/" + run.Digest(26, t.Name.String()) + ".gob.gz"
}

func (a archivedOutlines) Recall(ctx context.Context, t *table.Table) (bool, error) {
	return t.RecallOutlines(ctx, func() (io.ReadCloser, error) { return a.archive.Open(ctx, outlinesKey(t)) })
}

func (a archivedOutlines) Store(ctx context.Context, versions ...*table.Table) error {
	return table.StoreOutlines(ctx, versions, func(body io.Reader) error { return a.archive.Put(ctx, outlinesKey(versions[0]), body) })
}

// recallOutlines is only for commit-triggered runs. The others read every manifest, and so notice one that is lost.
func (s *step[T]) recallOutlines(ctx context.Context) (err error) {
	if s.runner.Outlines != nil && s.Run.Task.Trigger == run.OnCommit && !s.recalled {
		s.recalled = true
		s.outlined, err = s.runner.Outlines.Recall(ctx, s.table)
	}
	return err
}

// storeOutlines stores them after the first step that has read the table.
func (s *step[T]) storeOutlines(ctx context.Context) {
	if !s.outlined || ctx.Err() != nil {
		return
	}
	s.outlined = false
	if err := s.runner.Outlines.Store(ctx, s.table, s.onBranch()); err != nil {
		slog.WarnContext(ctx, "the outlines of the table's manifests were not stored, so the next run will read those again", "table", s.Run.Table.String(), "error", err)
	}
}
