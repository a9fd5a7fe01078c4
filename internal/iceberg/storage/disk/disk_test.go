package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"icetender/internal/iceberg/storage/disk"
	"icetender/internal/iceberg/storage/storagetest"
)

func TestConformance(t *testing.T) {
	storagetest.Run(t, disk.Driver, func(t *testing.T) storagetest.Site {
		dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
		if err := os.Symlink(dir, link); err != nil {
			t.Fatal(err)
		}
		return storagetest.Site{Spellings: []string{dir, "file://" + dir, "file:" + dir, "file://localhost" + dir, link}}
	})
}
