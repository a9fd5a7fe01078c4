package table

import (
	"bytes"
	"encoding/json"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
)

// WithoutHistory is the table's metadata without its history, which is most of it. That is enough to read and write data files.
func (t *Table) WithoutHistory() ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(t.Document.Text(), &fields); err != nil {
		return nil, err
	}
	for _, key := range []string{"snapshots", "current-snapshot-id", "refs", "snapshot-log", "metadata-log", "statistics", "partition-statistics"} {
		delete(fields, key)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(fields)
	return text.Bytes(), err
}

// Detached is a table that has no snapshot and no catalog, so it can be neither reloaded nor committed to.
func Detached(text []byte, files storage.FS) (*Table, error) {
	metadata, err := table.ParseMetadataBytes(text)
	if err != nil {
		return nil, err
	}
	return NewCatalog(nil).table(catalog.Loaded{Metadata: metadata, Document: document.New(text), Files: files}), nil
}
