package storage_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/storage"
	"icetender/internal/testkit/testbed"
)

func everywhere(t *testing.T, test func(t *testing.T, files storage.FS, root string)) {
	t.Run("path", func(t *testing.T) { test(t, storage.New(nil), t.TempDir()) })
	t.Run("file", func(t *testing.T) { test(t, storage.New(nil), "file://"+t.TempDir()) })
	t.Run("s3a", func(t *testing.T) { test(t, storage.New(testbed.NewS3(t, "lake").Properties()), "s3a://lake/wh") })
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

func TestOddPathsAreTakenLiterally(t *testing.T) {
	everywhere(t, func(t *testing.T, files storage.FS, root string) {
		var paths []string
		for _, value := range []string{"a%2Fb", "a/b", "%zz", "etc...", "é", "a b", "a+b", "what?", "#1", "10%3A00", "<&>", "line\nbreak"} {
			path := root + "/t/cat=" + value + "/f.parquet"
			must(t, files.Write(t.Context(), path, []byte(value)))
			paths = append(paths, path)
		}
		must(t, files.Write(t.Context(), root+"/t2/sibling", nil))
		slices.Sort(paths)
		if diff := cmp.Diff(paths, listed(t, files, root+"/t")); diff != "" {
			t.Fatal(diff)
		}
		for _, path := range paths {
			if data, err := files.Read(t.Context(), path); err != nil || root+"/t/cat="+string(data)+"/f.parquet" != path {
				t.Errorf("%s holds %q, %v", path, data, err)
			}
		}
		must(t, files.Delete(t.Context(), append(slices.Clone(paths[1:]), root+"/t/never-there")))
		if diff := cmp.Diff([]string{paths[0], root + "/t2/sibling"}, listed(t, files, root)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestFilesOfEverySizeReadBack(t *testing.T) {
	everywhere(t, func(t *testing.T, files storage.FS, root string) {
		for _, size := range []int{0, 1, storage.TailSize, storage.TailSize + 1, 32 << 20, 32<<20 + 1} {
			want, path := noise(size), root+"/f"
			w, err := files.Create(t.Context(), path)
			must(t, err)
			for piece := range slices.Chunk(want, 300_001) {
				_, err := w.Write(piece)
				must(t, err)
			}
			must(t, w.Close())
			w.Abort()
			if got, err := files.Read(t.Context(), path); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes read back as %d, %v", size, len(got), err)
			}
			file, err := files.Open(t.Context(), path)
			must(t, err)
			for _, offset := range []int{0, max(0, size-storage.TailSize-5), max(0, size-3), size} {
				got := make([]byte, 10)
				n, err := file.ReadAt(got, int64(offset))
				if file.Size() != int64(size) || !bytes.Equal(got[:n], want[offset:min(size, offset+10)]) || errors.Is(err, io.EOF) != (n < 10) {
					t.Errorf("size %d at %d: %d bytes, %v", size, offset, n, err)
				}
			}
			must(t, file.Close())
		}
	})
}

func TestMissingFilesAndFolders(t *testing.T) {
	everywhere(t, func(t *testing.T, files storage.FS, root string) {
		_, unread := files.Read(t.Context(), root+"/gone")
		_, unopened := files.Open(t.Context(), root+"/gone")
		for _, err := range []error{unread, unopened} {
			if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "/gone") {
				t.Errorf("got %v", err)
			}
		}
		if got := listed(t, files, root+"/gone"); len(got) > 0 {
			t.Errorf("listed %v", got)
		}
	})
}

func TestAFileAppearsOnlyWhenWhole(t *testing.T) {
	everywhere(t, func(t *testing.T, files storage.FS, root string) {
		w, err := files.Create(t.Context(), root+"/f")
		must(t, err)
		_, err = w.Write(noise(33 << 20))
		must(t, err)
		if _, err := files.Read(t.Context(), root+"/f"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("before Close: %v", err)
		}
		if w.Abort(); w.Close() == nil || len(listed(t, files, root)) > 0 {
			t.Errorf("after Abort there is %v", listed(t, files, root))
		}
	})
}

func TestOtherSchemesAreRefusedBeforeAnythingIsDeleted(t *testing.T) {
	files, path := storage.New(nil), t.TempDir()+"/f"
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
	must(t, storage.New(nil).Write(t.Context(), "real/a%2Fb", nil))
	must(t, os.Symlink("real", "link"))
	must(t, os.Symlink("a%2Fb", "real/alias"))
	file := dir + "/real/a%2Fb"
	for path, want := range map[string]string{
		"file://" + file: file, "file:" + file: file, "file://localhost" + file: file, "./real//a%2Fb": file, "link/a%2Fb": file, "real/alias": file,
		"link/gone/f": dir + "/real/gone/f", "link/": dir + "/real",
		"s3a://b/t//./f": "s3://b/t//./f", "S3N://b/f": "s3://b/f", "hdfs://nn/f": "hdfs://nn/f",
	} {
		if got := storage.Identity(path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestListingDoesNotFollowLinksOutOfTheFolder(t *testing.T) {
	files, table, other := storage.New(nil), t.TempDir(), t.TempDir()
	must(t, files.Write(t.Context(), other+"/f", nil))
	must(t, os.Symlink(other, table+"/elsewhere"))
	if got := listed(t, files, table); len(got) > 0 {
		t.Errorf("listed %v", got)
	}
}

func TestArchiveStoresAllOrNothing(t *testing.T) {
	archive := storage.NewArchive(t.TempDir())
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
