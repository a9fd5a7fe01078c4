// Package native turns a group of a table's Parquet files into fewer files that hold the same live rows.
//
// A rewrite has three stages. The source opens files, binds their columns and masks their deleted rows. The transform
// cuts them into pieces, each of which becomes a row group, and every column of a piece is a task of its own: it is copied
// as stored where that is right, and otherwise decoded and encoded again. A sort is a transform of another kind, which
// the type sorter describes. The sink rolls the row groups into files.
//
// The package also says by position which rows a table's deletes remove, and writes that as delete files.
package native

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const parquetFormat = "PARQUET"

// Table is what a rewrite needs to know of a table.
type Table struct {
	Files      storage.FS
	Location   string
	Properties map[string]string
	Schema     *iceberg.Schema
	// History is every schema that the table has had. An equality delete may use a column that is gone.
	History []*iceberg.Schema
	// Written has the JSON of those schemas, exactly as it stands in the table's metadata, by schema id.
	Written map[int]json.RawMessage
	// SortedBy are the columns of the table's sort order whose transforms keep their order.
	SortedBy []int
	// Lineage is whether rows keep their ids and sequence numbers, as they must from format version 3.
	Lineage bool
	// Resources are nil for those that the whole process shares.
	Resources *Resources
}

// Group is files of one partition, with every delete file that may apply to one of them.
type Group struct {
	Spec            *manifest.Spec
	Partition       manifest.Partition
	Inputs, Deletes []*manifest.Entry
	// Global, Deleted and Sorting are as in engine.Group. Into is the spec that Sorting names, if it names one.
	Global  []*manifest.Entry
	Deleted []engine.DeletedRows
	Sorting *engine.Sorting
	Into    *manifest.Spec
}

func (g Group) bytes() int64 { return engine.Group{Inputs: g.Inputs}.Bytes() }

// Rows is how many rows the group's data files hold, before deletes are applied.
func (g Group) Rows() (rows int64) {
	for _, f := range g.Inputs {
		rows += f.Records
	}
	return rows
}

// CheckFailed is the error for a rewrite of the group that did not pass a check. The finding says what was wrong.
func (g Group) CheckFailed(finding string, args ...any) error {
	return outcome.Fail(outcome.CodeRewriteCheckFailed, "%s, so the rewrite of the group of files that includes %s was not committed", fmt.Sprintf(finding, args...), g.Inputs[0].Path)
}

// Rewriter rewrites groups of one table. It is safe for concurrent use.
type Rewriter struct {
	table    Table
	sizes    engine.Sizes
	reencode bool
	interim  bool
	layout   *layout
	mapping  iceberg.NameMapping
	numbers  numericDefaults
	writing  writing
	// operation and order are the plan's. origins has the results' Origins.
	operation engine.Operation
	order     engine.Order
	origins   *spill.File
}

// New reads no file, and ignores the plan's groups. It returns outcome.Unsupported for a table that only Spark can rewrite.
func New(table Table, plan engine.Plan) (*Rewriter, error) {
	fields := table.Schema.Fields()
	if table.Lineage {
		fields = append(fields, iceberg.RowID(), iceberg.LastUpdatedSequenceNumber())
	}
	r, err := newReader(table, fields)
	if err != nil {
		return nil, err
	}
	r.sizes, r.reencode, r.operation, r.order = plan.Sizes, plan.Reencode, plan.Operation, plan.Order
	r.interim = plan.Interim
	r.origins = r.table.Resources.scratch.NewFile()
	r.origins.Hold = originBytes
	// A policy's own order is of no use without bounds.
	for i := 0; i < len(plan.Order.Fields) && plan.Order.Folder != ""; i++ {
		table.SortedBy = append(slices.Clip(table.SortedBy), plan.Order.Fields[i].SourceID)
	}
	r.writing, err = newWriting(table, r.layout)
	return r, err
}

// Close frees what the results' Origins are kept in.
func (r *Rewriter) Close() { r.origins.Close() }

// newReader is the half of a Rewriter that reads the given columns.
func newReader(table Table, fields []iceberg.NestedField) (r *Rewriter, err error) {
	table.Resources = table.Resources.orDefault()
	r = &Rewriter{table: table}
	if r.layout, err = newLayout(fields); err != nil {
		return nil, err
	}
	if r.numbers, err = numericDefaultsOf(table.Written); err != nil {
		return nil, err
	}
	r.numbers.restore(r.layout)
	r.mapping, err = nameMapping(table.Properties)
	return r, err
}

// Readable returns outcome.Unsupported for a file that only Spark can read.
func Readable(file *manifest.Entry) error {
	if err := unreadable(file); err != nil {
		return &engine.FileFault{Path: file.Path, Err: err}
	}
	return nil
}

func unreadable(file *manifest.Entry) error {
	switch {
	case file.Format != parquetFormat && !file.IsVector():
		return outcome.Unsupported(outcome.CodeUnsupportedFormat, "%s is in the format %s, and the native engine reads only Parquet", file.Path, file.Format)
	case file.KeyMetadata != "":
		return outcome.Unsupported(outcome.CodeUnsupportedFormat, "%s is encrypted, and the native engine cannot decrypt files", file.Path)
	case file.Records > math.MaxUint32:
		return outcome.Unsupported(outcome.CodeTooLargeForMemory, "%s has %s, which is more than the native engine can read from one file", file.Path, units.Count(file.Records, "row"))
	}
	return nil
}

// job is one group's rewrite.
type job struct {
	*Rewriter
	group Group
	// partition has a value for each field of the group's spec.
	partition []iceberg.Literal
	// apart keeps row groups from being merged.
	apart   bool
	deleted map[*manifest.Entry]*roaring.Bitmap
	// due are the rows that should be left out, and dropped those that the masks did leave out.
	due, dropped rowDigest
	// comparable is the bytes that were written of columns that have no cause to grow.
	comparable int64
	// bound is the last file that was bound to the layout.
	bound *boundSchema
	// For each output column, nullsListed sums the manifests' null counts, and nullsRead the nulls found in the same files.
	nullsListed []int64
	nullsRead   []atomic.Int64
	result      engine.Result
	// created are the paths of all the new files, finished or not, so that they can be removed after an error.
	created []string
}

func (r *Rewriter) newJob(group Group) (j *job, err error) {
	columns := len(r.layout.leaves)
	j = &job{Rewriter: r, group: group, nullsListed: make([]int64, columns), nullsRead: make([]atomic.Int64, columns)}
	j.partition, err = group.Spec.Values(group.Partition)
	return j, err
}

// Reserve waits until there is memory for rewriting a group.
func (r *Rewriter) Reserve(ctx context.Context, group Group) (release func(), err error) {
	return r.table.Resources.reserve(ctx, r.table.Resources.footprint(group, len(r.layout.leaves)))
}

// Rewrite writes a group's outputs, and calls done as inputs are finished. The caller has reserved its
// memory. After an error it has removed what it wrote.
//
// If bin-packing inflates the data, it starts again: without sorting, and then with the row groups kept apart, so that they
// can be copied.
func (r *Rewriter) Rewrite(ctx context.Context, group Group, done func(files, bytes int64)) (result engine.Result, err error) {
	for apart := false; ; {
		j, err := r.newJob(group)
		if err != nil {
			return result, err
		}
		if j.apart = apart; group.Sorting != nil {
			err = j.sort(ctx, done)
		} else {
			err = j.run(ctx, done)
		}
		if err == nil {
			err = j.check(j.result.Rows())
		}
		if err == nil && !j.inflated() {
			return j.result, nil
		}
		if storage.Discard(ctx, r.table.Files, j.created); err != nil {
			return engine.Result{}, err
		}
		if apart {
			return engine.Result{Inflated: j.comparable}, nil
		}
		apart, group.Sorting, group.Deleted, done = group.Sorting == nil, nil, j.result.Deleted, func(_, _ int64) {}
	}
}

// inflated leaves aside what the table asks for: a weaker codec, new columns, row ids and bloom filters. Nor is it
// true of a sort or a new spec that the policy asks for.
func (j *job) inflated() bool {
	return !j.reencode && j.order.Folder == "" && j.group.Into == nil && j.comparable > j.group.bytes()*5/4+64<<10
}

func (j *job) run(ctx context.Context, done func(files, bytes int64)) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		if err := j.loadDeletes(ctx); err != nil {
			return err
		}
		pieces := newPipeline(j, tasks)
		tasks.Go(func() error { return newSink(j).drain(ctx, pieces, done) })
		return pieces.feed(ctx)
	})
	return tasks.Wait()
}

// check compares what was written with the manifests and the delete files. Nothing is committed unless it passes.
func (j *job) check(written int64) error {
	listed := j.group.Rows()
	if r := j.result; r.RowsRead != listed || written != r.RowsRead-r.RowsDeleted {
		return j.group.CheckFailed("the manifests list %s, but icetender read %s, found %s deleted and wrote %s",
			units.Count(listed, "row"), units.Number(r.RowsRead), units.Number(r.RowsDeleted), units.Number(written))
	}
	if j.dropped != j.due {
		return j.group.CheckFailed("the rows that were left out of the new files are not the ones that the delete files name")
	}
	for i, leaf := range j.layout.leaves {
		if read := j.nullsRead[i].Load(); read != j.nullsListed[i] {
			if len(j.group.Inputs) == 1 {
				return reading(j.group.Inputs[0].Path, contradiction("its manifest lists %s in column %s, but it holds %s", units.Count(j.nullsListed[i], "null"), leaf.fullName, units.Number(read)))
			}
			return &engine.FileFault{Err: j.group.CheckFailed("the manifests list %s in column %s, but the files hold %s", units.Count(j.nullsListed[i], "null"), leaf.fullName, units.Number(read))}
		}
	}
	return nil
}

// reading adds a file's path to an error. Unless the cause may pass, as a failure of the network does, the result is
// an engine.FileFault, and a missing or unsupported file has its reason code.
func reading(path string, err error) error {
	if _, named := errors.AsType[*engine.FileFault](err); named || err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ending, ends := errors.AsType[*outcome.Ending](err)
	// Every failure of the storage is a PathError, so any other error comes from the file's contents.
	_, storageFailed := errors.AsType[*fs.PathError](err)
	switch {
	case ends:
		named, damage := *ending, outcome.IsDamage(err)
		if named.Text, err = path+": "+ending.Text, &named; damage {
			err = outcome.Damage{Err: err}
		}
	case errors.Is(err, fs.ErrNotExist):
		err = outcome.Damage{Err: outcome.Fail(outcome.CodeMissingFile, "the table lists %s, which does not exist", path)}
	case errors.Is(err, parquet.ErrUnsupported), errors.Is(err, storage.ErrUnsupported):
		err = outcome.Unsupported(outcome.CodeUnsupportedFormat, "reading %s: %v", path, err)
	case errors.Is(err, fs.ErrPermission):
		// This includes a file that a lifecycle rule has archived.
		err = fmt.Errorf("reading %s: %w", path, err)
	case storageFailed:
		return fmt.Errorf("reading %s: %w", path, err)
	default:
		err = outcome.Damage{Err: fmt.Errorf("reading %s: %w", path, err)}
	}
	return &engine.FileFault{Path: path, Err: err}
}

// contradiction is the error for a file that contradicts itself or its manifest.
func contradiction(format string, args ...any) error {
	return outcome.Damage{Err: outcome.Fail(outcome.CodeRewriteCheckFailed, format, args...)}
}
