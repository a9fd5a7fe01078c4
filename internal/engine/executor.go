package engine

import (
	"context"
	"iter"
	"slices"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
)

// Executor carries out plans. It writes new files and checks them, but it never commits and never deletes an input.
// The base table that it is given is the version that the plan's Base names.
type Executor interface {
	Capabilities() Capabilities
	// Check tells from metadata alone whether the executor can carry out the plan. It returns outcome.Unsupported
	// if only another executor could, and any other error if none should try.
	Check(base *table.Table, plan Plan) error
	// Start prepares to write the plan's groups. Access is for an executor that opens the catalog by itself.
	Start(base *table.Table, plan Plan, access policy.Access) (Writer, error)
}

// Capabilities are what an executor can do with any table.
type Capabilities struct {
	// SortBytes is the most input that a group can have if it is to be sorted.
	SortBytes int64
	// SharedCurves is set if groups can share a curve, as Sorting describes.
	SharedCurves bool
	// Parallel is how many groups it takes at once.
	Parallel int
	// KeepGoing is set if the other groups should still be written and committed after one has failed.
	KeepGoing bool
}

// Writer writes the groups of one plan. It is safe for concurrent use.
type Writer interface {
	// Reserve waits until there is memory or disk space for a group.
	Reserve(ctx context.Context, group Group) (release func(), err error)
	// Write writes and checks a group's outputs, and calls done as it finishes inputs. If it fails, it removes
	// whatever it wrote.
	Write(ctx context.Context, group Group, done func(files, bytes int64)) (Result, error)
	// Close frees what the results' Origins are kept in.
	Close()
}

// Result is a group's outputs.
type Result struct {
	Files []manifest.File
	// Manifests take the place of the group's. An input that the executor left as it was is among them.
	Manifests             []manifest.Manifest
	RowsRead, RowsDeleted int64
	// BytesCopied were written without being encoded again.
	BytesCopied int64
	// Moves say where the rows went, if the executor knows, and Deleted which rows of each input it left out.
	Moves   []Move
	Deleted []DeletedRows
	// Origins takes the place of Moves after a sort. For each row of the Files in turn, it yields that row's number among
	// all the rows of the inputs.
	Origins iter.Seq2[int64, error] `json:"-"`
	// Inflated, unless 0, is how many bytes the data would have grown to. There are then no outputs.
	Inflated int64
}

// Move says that the live rows of one of a group's inputs, from one position up to another, are in one of the result's
// Files in the same order, from At on.
type Move struct {
	Input, Output int
	From, To, At  int64
}

// Rows counts those of the result's Files.
func (r Result) Rows() (rows int64) {
	for _, file := range r.Files {
		rows += file.Records
	}
	return rows
}

// Paths are those of the result's Files.
func (r Result) Paths() (paths []string) {
	for _, file := range r.Files {
		paths = append(paths, file.Path)
	}
	// Vectors share a file.
	return slices.Compact(paths)
}

// FileFault is an error that one file is the cause of, so that a group could be rewritten without that file. Path is
// empty if the cause is one of the inputs, but it is not known which.
type FileFault struct {
	Path string
	Err  error
}

func (f *FileFault) Error() string { return f.Err.Error() }

func (f *FileFault) Unwrap() error { return f.Err }
