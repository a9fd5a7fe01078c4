package drivers_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
)

func TestOtherSchemesAreRefusedBeforeAnythingIsDeleted(t *testing.T) {
	files, path := drivers.New(nil), t.TempDir()+"/f"
	must(t, files.Write(t.Context(), path, nil))
	if err := files.Delete(t.Context(), []string{path, "gs://bucket/f"}); !errors.Is(err, storage.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
	_, err := os.Stat(path)
	must(t, err)
}

func TestIdentity(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(dir)
	must(t, drivers.New(nil).Write(t.Context(), "real/a%2Fb", nil))
	must(t, os.Symlink("real", "link"))
	must(t, os.Symlink("a%2Fb", "real/alias"))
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
	must(t, files.Write(t.Context(), other+"/f", nil))
	must(t, os.Symlink(other, table+"/elsewhere"))
	if got := listed(t, files, table); len(got) > 0 {
		t.Errorf("listed %v", got)
	}
}

func TestArchiveStoresAllOrNothing(t *testing.T) {
	archive := drivers.NewArchive(t.TempDir())
	plan := noise(100_000)
	must(t, archive.Put(t.Context(), "runs/1", bytes.NewReader(plan)))
	if archive.Put(t.Context(), "runs/1", iotest.TimeoutReader(strings.NewReader("half"))) == nil {
		t.Error("a broken body was stored")
	}
	body, err := archive.Open(t.Context(), "runs/1")
	must(t, err)
	must(t, errors.Join(iotest.TestReader(body, plan), body.Close()))
	must(t, errors.Join(archive.Remove(t.Context(), "runs/1"), archive.Remove(t.Context(), "runs/1")))
	if _, err := archive.Open(t.Context(), "runs/1"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Remove: %v", err)
	}
	if archive.Put(t.Context(), "../outside", strings.NewReader("")) == nil {
		t.Error("a key left the archive")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func listed(t *testing.T, files storage.FS, folder string) (paths []string) {
	t.Helper()
	for object, err := range files.List(t.Context(), folder) {
		must(t, err)
		if object.Modified.IsZero() {
			t.Errorf("%s has no time", object.Path)
		}
		paths = append(paths, object.Path)
	}
	slices.Sort(paths)
	return paths
}
