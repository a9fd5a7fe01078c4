package table

import (
	"hash/fnv"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/sample"
)

// mostPruningFiles bounds memory. A table with more is judged by a sample of its files.
const mostPruningFiles = 20_000

// pruning gathers the ranges of a table's sort columns.
type pruning struct {
	names  []string
	fields []keyrange.Field
	files  []prunedFile
	// A file is in the sample if its hash ends in so many zeros.
	zeros int
}

type prunedFile struct {
	Rows, Size int64
	Ranges     []keyrange.Range
}

// newPruning takes the columns that a policy names, and then those of the table's sort order.
func (t *Table) newPruning(names []string, files int64) *pruning {
	schema, p := t.Metadata.CurrentSchema(), &pruning{}
	var ids []int
	for _, name := range names {
		f, found := schema.FindFieldByName(name)
		if !found {
			f, _ = schema.FindFieldByNameCaseInsensitive(name)
		}
		ids = append(ids, f.ID)
	}
	for _, f := range t.Metadata.SortOrder().Fields() {
		ids = append(ids, f.SourceID())
	}
	for i, id := range ids {
		if f, found := schema.FindFieldByID(id); found && slices.Index(ids, id) == i && len(p.fields) < sample.MaxPruning {
			name, _ := schema.FindColumnName(id)
			p.names, p.fields = append(p.names, name), append(p.fields, keyrange.Field{ID: id, Type: f.Type, Transform: iceberg.IdentityTransform{}})
		}
	}
	for len(p.fields) > 0 && files>>p.zeros > mostPruningFiles {
		p.zeros++
	}
	return p
}

// of describes a file, if it is in the sample.
func (p *pruning) of(e *Entry) (f prunedFile, sampled bool) {
	if len(p.fields) == 0 || e.Content != manifest.Data {
		return f, false
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(e.Path))
	if hash.Sum64()>>20&(1<<p.zeros-1) != 0 {
		return f, false
	}
	return prunedFile{e.Records, e.Size, keyrange.In(&e.File, p.fields)}, true
}

func (p *pruning) shares() (all []sample.Pruning) {
	spans := make([]keyrange.Span, len(p.files))
	for i := 0; i < len(p.fields) && len(spans) > 0; i++ {
		var bytes int64
		for n, f := range p.files {
			spans[n], bytes = keyrange.Span{Range: f.Ranges[i], Rows: f.Rows, Cost: f.Size}, bytes+f.Size
		}
		share := keyrange.Read(spans, p.fields[i].Floating()) / float64(max(1, bytes))
		all = append(all, sample.Pruning{Column: p.names[i], Share: math.Round(share*1e6) / 1e6})
	}
	return all
}
