package native

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
)

// Examiner decodes whole files, and compares what they hold with their manifest entries. It is safe for concurrent use.
type Examiner struct{ reader *Rewriter }

// Examination is what an Examiner found in one file. Each text is empty if nothing of its kind is wrong.
type Examination struct {
	// NoFooter says why the file cannot be opened, and BadPages why not all of it can be decoded.
	NoFooter, BadPages string
	// These say how the entry contradicts the rows.
	Records, Counts, Bounds, Partition string
	// Recognised is set if the entry has the sizes of the file's columns right, and so is surely about this file.
	Recognised bool
	// Corrected is the entry with the file's true row count, and true metrics in place of the wrong ones.
	Corrected manifest.File
}

// Any reports whether anything is wrong.
func (e Examination) Any() bool {
	return e.NoFooter+e.BadPages+e.Records+e.Counts+e.Bounds+e.Partition != ""
}

// NewExaminer reads no file.
func NewExaminer(table Table) (*Examiner, error) {
	r, err := newLenientReader(table)
	return &Examiner{r}, err
}

// newLenientReader reads those of the table's columns that the native engine can.
func newLenientReader(table Table) (*Rewriter, error) {
	r, err := newReader(table, slices.DeleteFunc(table.Schema.Fields(), func(f iceberg.NestedField) bool {
		_, err := newLayout([]iceberg.NestedField{f})
		return err != nil
	}))
	if outcome.IsUnsupported(err) {
		table.Resources = table.Resources.orDefault()
		return &Rewriter{table: table, layout: &layout{}}, nil
	}
	return r, err
}

// Examine takes an entry with the file's true size. It returns outcome.Unsupported for a file that it cannot decode,
// and any other error only if the storage fails.
func (x *Examiner) Examine(ctx context.Context, spec *manifest.Spec, e *manifest.Entry) (found Examination, err error) {
	found.Corrected = e.File
	if err := Readable(e); err != nil {
		return found, err
	}
	release, err := x.reader.Reserve(ctx, Group{Inputs: []*manifest.Entry{e}})
	if err != nil {
		return found, err
	}
	defer release()
	// describe turns an error that comes from the file's contents into a finding.
	describe := func(into *string, err error) error {
		if err = reading(e.Path, err); outcome.IsDamage(err) && !isMissing(err) {
			*into = causeOf(e.Path, err)
			return nil
		}
		return err
	}
	if e.IsVector() {
		return found, describe(&found.BadPages, readVectors(ctx, x.reader.table.Files, e.Path, []*manifest.Entry{e}, func(*manifest.Entry, *dv.RoaringPositionBitmap) error { return nil }))
	}
	file := &source{entry: e, close: func() {}}
	defer func() { file.close() }()
	var rows int64
	if err = file.fetch(ctx, x.reader.table.Files); err == nil {
		rows, err = file.readFooter()
	}
	if err != nil {
		return found, describe(&found.NoFooter, err)
	}
	m := &measurement{file: file, spec: spec}
	if err := m.decode(ctx, x.reader); err != nil {
		return found, describe(&found.BadPages, err)
	}
	m.compare(rows, &found)
	return found, nil
}

func isMissing(err error) bool { return outcome.CodeOf(err) == outcome.CodeMissingFile }

// causeOf is an error's text without the path that reading has put before it.
func causeOf(path string, err error) string {
	text := err.Error()
	if at := strings.LastIndex(text, path+": "); at >= 0 {
		return text[at+len(path)+2:]
	}
	return text
}

// measurement is what the pages of one file hold.
type measurement struct {
	file *source
	spec *manifest.Spec
	// columns are the table's columns that the file stores.
	columns []*measured
}

type measured struct {
	binding
	stats parquet.Stats
	// buckets has the partition values that the rows fall into, by the index of each bucket field with this source.
	buckets map[int]map[manifest.Partition]bool
}

// decode reads every page: as the table's column where there is one, and otherwise as it is stored.
func (m *measurement) decode(ctx context.Context, r *Rewriter) error {
	decoded := map[int]bool{}
	for _, leaf := range r.layout.leaves {
		// A column that cannot be bound is no damage to the file. Compaction says what is wrong with it.
		b, err := bind(m.file, leaf, r.mapping, noConstants)
		if err != nil || b.absent || m.file.entry.Content != manifest.Data {
			continue
		}
		b.dispute = nil
		column := &measured{binding: b}
		if err := m.measure(ctx, column); err == nil {
			decoded[b.chunk], m.columns = true, append(m.columns, column)
		} else if outcome.CodeOf(err) == "" || outcome.IsDamage(err) {
			return err
		}
	}
	return m.decodeStored(ctx, m.file.root, decoded)
}

func (m *measurement) measure(ctx context.Context, c *measured) error {
	var sc scanner
	var meter parquet.Meter
	for _, segment := range m.file.segments() {
		for sc.reset(segment, &c.binding); ; {
			page, err := sc.next()
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			} else if page == nil {
				break
			}
			meter.Reset(c.target.leaf)
			meter.Add(page)
			c.stats.Merge(c.target.leaf, meter.Stats())
			m.noteBuckets(c, page)
		}
	}
	return nil
}

func (m *measurement) decodeStored(ctx context.Context, n *node, skipped map[int]bool) error {
	for _, child := range n.children {
		if err := m.decodeStored(ctx, child, skipped); err != nil {
			return err
		}
	}
	if n.kind != primitiveKind || skipped[n.chunk] {
		return nil
	}
	var reader parquet.Reader
	var page parquet.Page
	for _, segment := range m.file.segments() {
		for reader.Reset(m.file.File, &segment.group.Chunks[n.chunk], leafOf(n.element, n.def, n.rep)); ; {
			if _, err := reader.Next(&page, 0); err == io.EOF { //nolint:errorlint // only a bare EOF ends the chunk; a wrapped one is a failed read
				break
			} else if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}
