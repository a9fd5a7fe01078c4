package gc

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// A batch of deletes is up to requestsInBatch requests at once, each of as many files as S3 takes.
const (
	filesInRequest  = 1000
	requestsInBatch = 4
)

// Sweep is a list of files to delete, and the means to check it again.
type Sweep struct {
	Files []maintenance.File
	// Live is what must be kept.
	Live *Set
	// Contents is whether Files may hold data or delete files. If not, no manifest needs reading.
	Contents bool
	// Namesakes are tables that had this one's version when the files were chosen. What one reaches once it has another is kept.
	Namesakes []*table.Table

	deleted []deletion
}

// deletion is a place in Files, with the hash of that file's identity.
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
	// Spared are planned files that the table, or one of Copies, reached when their turn came.
	Spared int64
	// Copies are the namesakes that turned out to be tables of their own.
	Copies []string
	// Left is set if the deadline cut the sweep short.
	Left *outcome.Reason
}

// Run deletes the files in batches. Before each it reads the catalog's current state, spares whatever that
// reaches, and checks the fence.
func (s *Sweep) Run(ctx context.Context, t *table.Table, job maintenance.Job) (swept Swept, err error) {
	swept.Kinds = map[string]int64{}
	total, totalBytes := len(s.Files), s.Bytes()
	for from := 0; from < total; from += filesInRequest * requestsInBatch {
		if job.Yield() {
			swept.Left = new(outcome.Because(outcome.CodeDeadline, "time ran out with %d of %d files still to delete; the next run goes on", total-from, total))
			break
		}
		if t, err = t.Reload(ctx); err != nil {
			return swept, err
		}
		if err := CheckGC(t); err != nil {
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
			return swept, fmt.Errorf("after deleting %d of %d files: %w", swept.Files, total, err)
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
			return fmt.Errorf("after deleting %d of %d files, reading %s, which shares them: %w", swept.Files, len(s.Files), other.Name, err)
		}
	}
	return nil
}

// Validate checks that the table reaches no file that was deleted. It can: a writer may commit an old file at any moment.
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
		return outcome.Fail(outcome.CodeRecordsMissing, "a writer committed %d files to %s as they were being deleted, among them %s: restore them, or roll that commit back",
			len(lost), after.Name, lost[0])
	}
	return nil
}
