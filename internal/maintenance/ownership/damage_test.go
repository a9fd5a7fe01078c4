package ownership_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestWhatADamagedImporterNamesIsNotDeleted(t *testing.T) {
	for how, damage := range map[string]func(list []byte) []byte{
		"cut after its header": func(list []byte) []byte { return list[:bytes.Index(list, list[len(list)-16:])+16] },
		"cut within a block":   func(list []byte) []byte { return list[:len(list)-20] },
		"lost":                 func([]byte) []byte { return nil },
	} {
		t.Run(how, func(t *testing.T) {
			b := gctest.OnDisk(t).Table("t").Replace(2).Save()
			b.Archive = drivers.NewArchive(t.TempDir())
			importer := b.Importing("importer", b.Path("data/1")).Save()
			path := importer.Snapshots[0].ManifestList
			list, err := b.Files.Read(t.Context(), path)
			gctest.Must(t, err)
			if b.Write(path, damage(list)); how == "lost" {
				gctest.Must(t, os.Remove(strings.TrimPrefix(path, "file://")))
			}
			for pass := range 2 {
				b.PlanAt(gctest.Now.Add(time.Duration(pass)*time.Minute)).Stops(outcome.Refused, "shared-location").Says("lake.db.importer")
			}

			b.Write(path, list)
			b.PlanAt(gctest.Now.Add(time.Hour)).Work().OK().Says("lake.db.importer reaches")
			importer.Whole()
		})
	}
}

func TestAStoredIndexFollowsAWarehouseThatWasMovedAndLinked(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2).Save()
	b.Archive = drivers.NewArchive(t.TempDir())
	importer := b.Importing("importer", b.Path("data/1")).Save()
	b.PlanAt(gctest.Now).Says("lake.db.importer reaches")

	old, moved := strings.TrimPrefix(b.Warehouse, "file://"), filepath.Join(t.TempDir(), "moved")
	gctest.Must(t, errors.Join(os.Rename(old, moved), os.Symlink(moved, old)))
	b.PlanAt(gctest.Now.Add(time.Minute)).Work().OK().Says("lake.db.importer reaches")
	importer.Whole()
}

func TestAFileImportedByARelativePathStaysWhereverTheRunStarts(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(3).Save()
	b.Importing("importer", "file://t/data/1").Save()
	b.Expire(nil).Says("lake.db.importer reaches")
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")
}

func TestAnUnknownTableBelowKeepsTheFilesThatItHasOutsideItsFolder(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	below := b.TableAt("below", b.Path("below"))
	below.Commit(gctest.Commit{Add: []string{b.Path("landing/used")}})
	below.Draft()
	b.Plant("landing/unused")
	b.Clean(nil).Says(below.At)
	gctest.Same(t, "deleted", b.Deleted(""), "landing/unused")
}

func TestACopyThatWasWrittenMinutesBeforeTheNextCommitIsNoLostRace(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(1).Save()
	copied := b.CopyAs("copy")
	copied.Commit(gctest.Commit{Add: []string{"data/copied"}})
	copied.Draft()
	b.Updated += (5 * time.Minute).Milliseconds()
	b.Replace(1).Save()
	b.Clean(nil).Says(copied.At)
	gctest.Same(t, "deleted", b.Deleted(""))
}
