package table

import (
	"context"

	"icetender/internal/iceberg/manifest"
)

// WalkPaths yields the live files of one manifest, and decodes nothing else. The path lasts only until yield returns.
func (t *Table) WalkPaths(ctx context.Context, m *Manifest, yield func(content manifest.Content, path []byte, size int64)) error {
	data, err := t.readManifest(ctx, m.Path)
	if err != nil {
		return err
	}
	return t.decoding(m.Path, manifest.WalkPaths(data, m, yield))
}
