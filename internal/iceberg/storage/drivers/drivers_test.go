package drivers_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/storage/storagetest"
)

func TestOtherSchemesAreRefusedBeforeAnythingIsDeleted(t *testing.T) {
	files, path := drivers.New(nil), t.TempDir()+"/f"
	storagetest.Must(t, files.Write(t.Context(), path, nil))
	if err := files.Delete(t.Context(), []string{path, "hdfs://cluster/f"}); !errors.Is(err, storage.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
	_, err := os.Stat(path)
	storagetest.Must(t, err)
}

func TestIdentity(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	storagetest.Must(t, err)
	t.Chdir(dir)
	storagetest.Must(t, drivers.New(nil).Write(t.Context(), "real/a%2Fb", nil))
	storagetest.Must(t, os.Symlink("real", "link"))
	storagetest.Must(t, os.Symlink("a%2Fb", "real/alias"))
	file := dir + "/real/a%2Fb"
	for path, want := range map[string]string{
		"file://" + file: file, "file:" + file: file, "file://localhost" + file: file, "./real//a%2Fb": file, "link/a%2Fb": file, "real/alias": file,
		"link/gone/f": dir + "/real/gone/f", "link/": dir + "/real",
		"s3a://b/t//./f": "s3://b/t//./f", "S3N://b/f": "s3://b/f", "hdfs://nn/f": "hdfs://nn/f",
	} {
		if got := drivers.Identity(path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestListingDoesNotFollowLinksOutOfTheFolder(t *testing.T) {
	files, table, other := drivers.New(nil), t.TempDir(), t.TempDir()
	storagetest.Must(t, files.Write(t.Context(), other+"/f", nil))
	storagetest.Must(t, os.Symlink(other, table+"/elsewhere"))
	if got := storagetest.Listed(t, files, table); len(got) > 0 {
		t.Errorf("listed %v", got)
	}
}

func TestArchiveStoresAllOrNothing(t *testing.T) {
	archive := drivers.NewArchive(t.TempDir())
	plan := storagetest.Noise(100_000)
	storagetest.Must(t, archive.Put(t.Context(), "runs/1", bytes.NewReader(plan)))
	if archive.Put(t.Context(), "runs/1", iotest.TimeoutReader(strings.NewReader("half"))) == nil {
		t.Error("a broken body was stored")
	}
	body, err := archive.Open(t.Context(), "runs/1")
	storagetest.Must(t, err)
	storagetest.Must(t, errors.Join(iotest.TestReader(body, plan), body.Close()))
	storagetest.Must(t, errors.Join(archive.Remove(t.Context(), "runs/1"), archive.Remove(t.Context(), "runs/1")))
	if _, err := archive.Open(t.Context(), "runs/1"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Remove: %v", err)
	}
	if archive.Put(t.Context(), "../outside", strings.NewReader("")) == nil {
		t.Error("a key left the archive")
	}
}
