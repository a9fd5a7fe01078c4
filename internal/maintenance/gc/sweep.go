package gc

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// A batch of deletes is up to requestsInBatch concurrent requests. filesInRequest is the most that S3 takes in one.
const (
	filesInRequest  = 1000
	requestsInBatch = 4
)

// Sweep is a list of files to delete, with what is needed to check again that they are unused.
type Sweep struct {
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
	// Left is set if the deadline cut the sweep short.
	Left *outcome.Reason
}

// Run deletes the files in batches. Before each batch it reloads the table, leaves out any file that is now in use, and
// checks that the run may still delete.
func (s *Sweep) Run(ctx context.Context, t *table.Table, job maintenance.Job) (swept Swept, err error) {
	swept.Kinds = map[string]int64{}
	total, totalBytes := len(s.Files), s.Bytes()
	for from := 0; from < total; from += filesInRequest * requestsInBatch {
		if job.Yield() {
			swept.Left = new(outcome.Because(outcome.CodeDeadline, "the run reached its time limit with %d of %s still to delete; a later run continues",
				total-from, units.Count(total, "file")))
			break
		}
		if t, err = t.Reload(ctx); err != nil {
			return swept, err
		}
		if err := CheckGC(t); err != nil && swept.Files > 0 {
			return swept, outcome.Refuse(outcome.CodeGCDisabled, "gc.enabled was turned off on %s during the run, after %d of %s had been deleted; the rest are kept",
				t.Name, swept.Files, units.Count(total, "file"))
		} else if err != nil {
			return swept, err
		}
		if err := s.Live.Follow(ctx, t, s.Contents); err != nil {
			return swept, err
		}
		if err := s.followNamesakes(ctx, t, &swept); err != nil {
			return swept, err
		}
		var batch []deletion
		var paths []string
		for i := from; i < min(from+filesInRequest*requestsInBatch, total); i++ {
			if id := s.Live.Identity(s.Files[i].Path); s.Live.Match(id) == Unreached {
				batch, paths = append(batch, deletion{i, s.Live.hash(id)}), append(paths, s.Files[i].Path)
			} else {
				swept.Spared++
			}
		}
		if err := job.Fence(ctx); err != nil {
			return swept, err
		}
		requests := slices.Collect(slices.Chunk(paths, filesInRequest))
		err := Each(ctx, requests, requestsInBatch, func(ctx context.Context, paths *[]string) error { return t.Files.Delete(ctx, *paths) })
		if err != nil {
			return swept, fmt.Errorf("after deleting %d of %s: %w", swept.Files, units.Count(total, "file"), err)
		}
		for _, d := range batch {
			file := s.Files[d.index]
			swept.Files, swept.Bytes = swept.Files+1, swept.Bytes+file.Size
			swept.Kinds[file.Kind]++
		}
		s.deleted = append(s.deleted, batch...)
		job.Report("deleting", run.Figure{Done: swept.Files, Total: int64(total)}, run.Figure{Done: swept.Bytes, Total: totalBytes})
	}
	return swept, nil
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
		return outcome.Fail(outcome.CodeRecordsMissing, "a writer committed %s to %s that icetender was deleting, such as %s; restore what was deleted, or roll that commit back with Spark or another Iceberg client (see docs/troubleshooting.md)",
			units.Count(len(lost), "file"), after.Name, lost[0])
	}
	return nil
}
