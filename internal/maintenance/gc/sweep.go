package gc

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const (
	// batchFiles is four of S3's largest delete requests.
	batchFiles = 4000
	// batchBytes bounds how long a batch can spend being copied to the trash.
	batchBytes = 4 << 30
)

// Sweep is a list of files to delete, with what is needed to check again that they are unused.
type Sweep struct {
	*Disposal
	Files []maintenance.File
	// Live is what must be kept.
	Live *Set
	// Contents is whether Files may hold data or delete files. If not, no manifest needs reading.
	Contents bool
	// Namesakes are other tables that had the same metadata file as this one when the files were chosen. Each may be
	// this table under another name. If one later has a different metadata file, it is a copy, and its files are kept.
	Namesakes []*table.Table

	deleted []deletion
}

// deletion is an index into Files, with the hash of that file's identity.
type deletion struct {
	index int
	hash  uint64
}

// Bytes is the size of the files, as far as it is known.
func (s *Sweep) Bytes() (bytes int64) {
	for _, file := range s.Files {
		bytes += file.Size
	}
	return bytes
}

// Deletions implements maintenance.Deleter.
func (s *Sweep) Deletions(context.Context) iter.Seq2[maintenance.File, error] {
	return func(yield func(maintenance.File, error) bool) {
		for _, file := range s.Files {
			if !yield(file, nil) {
				return
			}
		}
	}
}

// Swept is what a sweep did.
type Swept struct {
	Files, Bytes int64
	// Kinds counts the deleted files of each kind.
	Kinds map[string]int64
	// Spared counts the planned files that were kept, because the table or one of Copies was using them by then.
	Spared int64
	// Copies are the namesakes that turned out to be tables of their own.
	Copies []string
	// Emptied and EmptiedBytes are what left the trash for good.
	Emptied, EmptiedBytes int64
	// Left is set if the deadline or a busy store cut the sweep short.
	Left *outcome.Reason
}

// Run empties the old trash, and then deletes the files in batches.
func (s *Sweep) Run(ctx context.Context, t *table.Table, job maintenance.Job) (swept Swept, err error) {
	swept.Kinds = map[string]int64{}
	defer func() {
		if errors.Is(err, storage.ErrThrottled) {
			swept.Left, err = new(outcome.Because(outcome.CodeThrottled, "%v; a later run continues", err)), nil
		}
	}()
	if err := s.empty(ctx, job, &swept); err != nil {
		return swept, err
	}
	total, totalBytes := len(s.Files), s.Bytes()
	for from, to := 0, 0; from < total; from = to {
		if job.Yield() {
			swept.Left = new(outcome.Because(outcome.CodeDeadline, "the run reached its time limit with %d of %s still to delete; a later run continues",
				total-from, units.Count(total, "file")))
			break
		}
		for bytes := int64(0); to < min(from+batchFiles, total) && (bytes < batchBytes || s.keep == 0); to++ {
			bytes += s.Files[to].Size
		}
		if t, err = s.deleteBatch(ctx, t, job, from, to, &swept); err != nil {
			return swept, err
		}
		job.Report("deleting", run.Figure{Done: swept.Files, Total: int64(total)}, run.Figure{Done: swept.Bytes, Total: totalBytes})
	}
	return swept, nil
}

// deleteBatch copies first, because that takes longest. Only then does it reload the table, leave out any file that is
// now in use, and check that the run may still delete.
func (s *Sweep) deleteBatch(ctx context.Context, t *table.Table, job maintenance.Job, from, to int, swept *Swept) (_ *table.Table, err error) {
	failed := func(err error) error {
		return fmt.Errorf("after deleting %d of %s: %w", swept.Files, units.Count(len(s.Files), "file"), err)
	}
	items, err := s.keepInTrash(ctx, t, job, s.Files[from:to])
	if err != nil {
		return t, failed(err)
	}
	if t, err = s.recheck(ctx, t, swept); err != nil {
		return t, err
	}
	var batch []deletion
	unused := map[string]bool{}
	for i := from; i < to; i++ {
		if id := s.Live.Identity(s.Files[i].Path); s.Live.Match(id) == Unreached {
			batch, unused[s.Files[i].Path] = append(batch, deletion{i, s.Live.hash(id)}), true
		} else {
			swept.Spared++
		}
	}
	if err := job.Fence(ctx); err != nil {
		return t, err
	}
	if s.bin == nil {
		err = t.Files.Delete(ctx, slices.Sorted(maps.Keys(unused)))
	} else {
		err = s.bin.Remove(ctx, slices.DeleteFunc(items, func(item trash.Item) bool { return !unused[item.Path] }))
	}
	if err != nil {
		return t, failed(err)
	}
	for _, d := range batch {
		file := s.Files[d.index]
		swept.Files, swept.Bytes = swept.Files+1, swept.Bytes+file.Size
		swept.Kinds[file.Kind]++
	}
	s.deleted = append(s.deleted, batch...)
	return t, nil
}

func (s *Sweep) keepInTrash(ctx context.Context, t *table.Table, job maintenance.Job, files []maintenance.File) ([]trash.Item, error) {
	if s.bin == nil {
		if err := s.Begin(ctx, t, job, document.Edit{}); err != nil || s.bin == nil {
			return nil, err
		}
	}
	return s.bin.Keep(ctx, files)
}

// recheck reloads the table, and adds to Live what it and its namesakes now use.
func (s *Sweep) recheck(ctx context.Context, t *table.Table, swept *Swept) (*table.Table, error) {
	t, err := t.Reload(ctx)
	if err != nil {
		return nil, err
	}
	if err := CheckGC(t); err != nil && swept.Files > 0 {
		return nil, outcome.Refuse(outcome.CodeGCDisabled, "gc.enabled was turned off on %s during the run, after %d of %s had been deleted; the rest are kept",
			t.Name, swept.Files, units.Count(len(s.Files), "file"))
	} else if err != nil {
		return nil, err
	}
	if err := s.Live.Follow(ctx, t, s.Contents); err != nil {
		return nil, err
	}
	return t, s.followNamesakes(ctx, t, swept)
}

func (s *Sweep) followNamesakes(ctx context.Context, t *table.Table, swept *Swept) error {
	for i, other := range s.Namesakes {
		current, err := other.Reload(ctx)
		if err == nil && current.Location != t.Location {
			if s.Namesakes[i], err = current, s.Live.AddTable(ctx, current); !slices.Contains(swept.Copies, other.Name.String()) {
				swept.Copies = append(swept.Copies, other.Name.String())
			}
		}
		if err != nil {
			return fmt.Errorf("after deleting %d of %s, could not read %s, which may share them: %w", swept.Files, units.Count(len(s.Files), "file"), other.Name, err)
		}
	}
	return nil
}

// Validate checks that the table uses none of the deleted files. That can happen despite the checks in Run, because a
// writer may commit an old file at any moment.
func (s *Sweep) Validate(ctx context.Context, after *table.Table) error {
	if len(s.deleted) == 0 {
		return nil
	}
	if err := s.Live.Follow(ctx, after, s.Contents); err != nil {
		return err
	}
	var lost []string
	for _, d := range s.deleted {
		if s.Live.hashes[d.hash]&isFile != 0 {
			lost = append(lost, s.Files[d.index].Path)
		}
	}
	if len(lost) > 0 {
		return outcome.Fail(outcome.CodeRecordsMissing, "a writer committed %s to %s that icetender was deleting, such as %s; %s brings back what is in the trash or among the bucket's old versions",
			units.Count(len(lost), "file"), after.Name, lost[0], table.RepairCommand(after.Name))
	}
	return nil
}
