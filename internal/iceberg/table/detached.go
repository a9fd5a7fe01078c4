package table

import (
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
)

// Detached is a table that has no snapshot and no catalog, so it can be neither reloaded nor committed to. Its text
// comes from Document.WithoutHistory.
func Detached(text []byte, files storage.FS) (*Table, error) {
	d := document.New(text)
	metadata, err := d.Metadata(nil)
	if err != nil {
		return nil, err
	}
	return NewCatalog(nil).table(catalog.Loaded{Metadata: metadata, Document: d, Files: files}), nil
}
