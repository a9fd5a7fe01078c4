package tabletest

import (
	"context"
	"encoding/json"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
)

// Library is the table's current version as iceberg-go sees it, for reading.
func (t *Table) Library() *icetable.Table {
	t.t.Helper()
	current := t.Load()
	files := func(ctx context.Context) (iceio.IO, error) { return catalog.IO(ctx, t.Files), nil }
	return icetable.New(icetable.Identifier{"db", t.Name.Name}, current.Metadata, current.Location, files, nil)
}

// Read is main's live rows, each as a JSON object, sorted. The options may name a snapshot, or ask for row lineage.
func (t *Table) Read(options ...icetable.ScanOption) []string {
	t.t.Helper()
	_, batches, err := t.Library().Scan(options...).ToArrowRecords(t.t.Context())
	t.must(err)
	rows := []string{}
	for batch, err := range batches {
		t.must(err)
		for i := range int(batch.NumRows()) {
			row := Row{}
			for c, column := range batch.Columns() {
				row[batch.ColumnName(c)] = column.GetOneForMarshal(i)
			}
			text, err := json.Marshal(row)
			t.must(err)
			rows = append(rows, string(text))
		}
		batch.Release()
	}
	slices.Sort(rows)
	return rows
}

// IDs are the values of the column "id" in main's live rows, sorted.
func (t *Table) IDs(options ...icetable.ScanOption) (ids []int) {
	t.t.Helper()
	for _, text := range t.Read(options...) {
		var row struct{ ID int }
		t.must(json.Unmarshal([]byte(text), &row))
		ids = append(ids, row.ID)
	}
	slices.Sort(ids)
	return ids
}

// Live are the entries of main's data files, or of its delete files.
func (t *Table) Live(kind manifest.Kind) (entries []*table.Entry) {
	t.t.Helper()
	t.must(t.Load().Scan(t.t.Context(), kind, func(e *table.Entry) error { entries = append(entries, e); return nil }))
	return entries
}

// Stored are the paths of all files under the table's location, sorted.
func (t *Table) Stored() (paths []string) {
	t.t.Helper()
	for object, err := range t.Files.List(t.t.Context(), t.Load().Metadata.Location()) {
		t.must(err)
		paths = append(paths, object.Path)
	}
	slices.Sort(paths)
	return paths
}
