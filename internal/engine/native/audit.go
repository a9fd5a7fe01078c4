package native

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Audit holds what is known of a group's inputs, so that another engine's rewrite of them can be checked.
type Audit struct {
	// Deleted is how many rows the group's deletes remove. It is known only if Counted is set: the native reader
	// cannot match keys or positions in files that it does not support.
	Deleted int64
	Counted bool

	job    *job
	inputs []span
}

// span is one column's statistics over some files. They are unknown if any footer lacks them.
type span struct {
	parquet.Stats
	unknown bool
}

// NewAudit reads the footers of a group's inputs and counts its deleted rows. It refuses a file that engines read differently.
func NewAudit(ctx context.Context, table Table, group Group) (*Audit, error) {
	// A column that the native engine cannot read may be the very reason that the other engine has the work.
	r, err := newLenientReader(table)
	if err != nil {
		return nil, err
	}
	a := &Audit{}
	// Whatever has not been released when this returns is closed.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if a.job, err = r.newJob(group); err != nil {
		return nil, err
	}
	if a.inputs, err = a.spans(ctx, group.Inputs); err != nil {
		return nil, err
	}
	if err = a.job.loadDeletes(ctx); outcome.IsUnsupported(err) {
		return a, nil
	}
	a.Deleted, a.Counted = a.job.due.rows, true
	return a, err
}

func (a *Audit) spans(ctx context.Context, files []*manifest.Entry) ([]span, error) {
	readable := slices.DeleteFunc(slices.Clone(files), func(f *manifest.Entry) bool { return Readable(f) != nil })
	spans := make([]span, len(a.job.layout.leaves))
	complete := len(readable) == len(files)
	for file, err := range prefetch(ctx, a.job.table.Files, readable) {
		if err == nil {
			err = a.examine(file, spans)
			file.release()
		}
		if err != nil && !outcome.IsUnsupported(err) {
			return nil, err
		}
		complete = complete && err == nil
	}
	if !complete {
		return nil, nil
	}
	return spans, nil
}

func (a *Audit) examine(file *source, spans []span) error {
	unsupported := a.job.bindAll(file)
	if unsupported != nil && !outcome.IsUnsupported(unsupported) {
		return unsupported
	}
	for i := range file.columns {
		b := &file.columns[i]
		for _, s := range file.segments() {
			stats, known := s.footerStats(b)
			if spans[i].unknown = spans[i].unknown || !known || !s.trustIn(b).Tight; known {
				spans[i].Merge(b.target.leaf, stats)
			}
			if b.dispute != nil {
				if err := s.checkValues(*b); err != nil {
					return err
				}
			}
		}
	}
	return unsupported
}

// checkValues decodes a column to see that engines agree on its values. It converts none, because a value that
// only the other engine can convert must not hide a disputed one after it.
func (s segment) checkValues(b binding) error {
	b.convert = nil
	var sc scanner
	for sc.reset(s, &b); ; {
		if page, err := sc.next(); page == nil {
			return err
		}
	}
}

// CheckValues compares the footers of the new files with those of the inputs. With no deleted row they must
// agree, and otherwise the outputs may have no value and no null that the inputs lack.
func (a *Audit) CheckValues(ctx context.Context, written []manifest.File, deleted int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var files []*manifest.Entry
	nans := map[int]bool{}
	for _, f := range written {
		files = append(files, &manifest.Entry{File: f})
		counts := f.Metrics.Decode().NaNCounts
		for _, leaf := range a.job.layout.leaves {
			n, counted := counts[leaf.ID]
			nans[leaf.ID] = nans[leaf.ID] || leaf.leaf.Floating() && (!counted || n > 0)
		}
	}
	outputs, err := a.spans(ctx, files)
	if err != nil || outputs == nil || a.inputs == nil {
		return err
	}
	for i, f := range a.job.layout.leaves {
		if in, out := a.inputs[i], outputs[i]; !in.unknown && !out.unknown {
			if how := differs(f.leaf, in.Stats, out.Stats, deleted == 0, nans[f.ID]); how != "" {
				return a.job.group.CheckFailed("in column %s, the new files have %s", f.fullName, how)
			}
		}
	}
	return nil
}

// boundPrefix is how much of a byte array's bounds is compared. Writers shorten them, but to no less than this.
const boundPrefix = 16

func differs(leaf parquet.Leaf, in, out parquet.Stats, allRows, nans bool) string {
	if out.Nulls > in.Nulls || allRows && out.Nulls != in.Nulls {
		return fmt.Sprintf("%s where the inputs have %s", units.Count(out.Nulls, "null"), units.Number(in.Nulls))
	}
	if nans || out.Min == nil {
		return ""
	}
	if in.Min == nil {
		return "values where the inputs have none"
	}
	var lower, upper int
	if isBytes(leaf) && !leaf.Signed {
		prefix := func(value []byte) []byte { return value[:min(len(value), boundPrefix)] }
		lower, upper, allRows = bytes.Compare(out.Min, prefix(in.Min)), bytes.Compare(prefix(out.Max), in.Max), false
	} else {
		lower, upper = leaf.Compare(out.Min, in.Min), leaf.Compare(out.Max, in.Max)
	}
	if lower < 0 || upper > 0 || allRows && (lower != 0 || upper != 0) {
		return "a different minimum or maximum from the inputs"
	}
	return ""
}
