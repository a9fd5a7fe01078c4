// Package storagetest is the conformance suite that every storage driver passes.
package storagetest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/storage"
)

// Site is an empty folder in a store.
type Site struct {
	Properties map[string]string
	// Spellings are paths to the folder, one for each way in which the driver lets it be written.
	Spellings []string
}

// Run checks a driver. It calls newSite for each test.
func Run(t *testing.T, driver storage.Driver, newSite func(*testing.T) Site) {
	for name, test := range map[string]func(*testing.T, storage.FS, string){
		"odd paths are taken literally":  oddPathsAreTakenLiterally,
		"files of every size read back":  filesOfEverySizeReadBack,
		"missing files and folders":      missingFilesAndFolders,
		"a file appears only when whole": aFileAppearsOnlyWhenWhole,
		"a copy replaces no file":        aCopyReplacesNoFile,
	} {
		t.Run(name, func(t *testing.T) {
			for i := range 2 {
				site := newSite(t)
				test(t, driver.Open(site.Properties), site.Spellings[i])
			}
		})
	}
	t.Run("all spellings of a file have one identity", func(t *testing.T) { spellingsHaveOneIdentity(t, driver, newSite(t)) })
}

// spellingsHaveOneIdentity is what orphan cleanup rests on: a listed file must be recognised under the name that a
// manifest has for it, and must not be taken for any other file.
func spellingsHaveOneIdentity(t *testing.T, driver storage.Driver, site Site) {
	files, identify := driver.Open(site.Properties), driver.NewIdentifier()
	owners := map[string]string{}
	for _, name := range []string{"/t/a%2Fb", "/t/a/b", "/t/a b", "/t/a+b"} {
		Must(t, files.Write(t.Context(), site.Spellings[0]+name, []byte(name)))
		id := identify(site.Spellings[0] + name)
		if other, taken := owners[id]; taken {
			t.Errorf("%s and %s are both %s", name, other, id)
		}
		owners[id] = name
		if data, err := files.Read(t.Context(), id); err != nil || string(data) != name {
			t.Errorf("the identity %s reads as %q, %v", id, data, err)
		}
	}
	for _, folder := range site.Spellings {
		paths := Listed(t, files, folder)
		for _, path := range paths {
			if name := owners[identify(path)]; path != folder+name {
				t.Errorf("%s is taken for %q", path, name)
			}
		}
		if len(paths) != len(owners) {
			t.Errorf("%s lists %v", folder, paths)
		}
	}
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Noise is bytes that do not compress, and are the same in every run.
func Noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// Listed is the sorted paths below a folder.
func Listed(t *testing.T, files storage.FS, folder string) (paths []string) {
	t.Helper()
	for object, err := range files.List(t.Context(), folder) {
		Must(t, err)
		if object.Modified.IsZero() {
			t.Errorf("%s has no time", object.Path)
		}
		paths = append(paths, object.Path)
	}
	slices.Sort(paths)
	return paths
}

func oddPathsAreTakenLiterally(t *testing.T, files storage.FS, root string) {
	var paths []string
	for _, value := range []string{"a%2Fb", "a/b", "%zz", "etc...", "é", "a b", "a+b", "what?", "#1", "10%3A00", "<&>", "line\nbreak"} {
		path := root + "/t/cat=" + value + "/f.parquet"
		Must(t, files.Write(t.Context(), path, []byte(value)))
		paths = append(paths, path)
	}
	Must(t, files.Write(t.Context(), root+"/t2/sibling", nil))
	slices.Sort(paths)
	if diff := cmp.Diff(paths, Listed(t, files, root+"/t")); diff != "" {
		t.Fatal(diff)
	}
	for _, path := range paths {
		if data, err := files.Read(t.Context(), path); err != nil || root+"/t/cat="+string(data)+"/f.parquet" != path {
			t.Errorf("%s holds %q, %v", path, data, err)
		}
	}
	Must(t, files.Delete(t.Context(), append(slices.Clone(paths[1:]), root+"/t/never-there")))
	if diff := cmp.Diff([]string{paths[0], root + "/t2/sibling"}, Listed(t, files, root)); diff != "" {
		t.Error(diff)
	}
}

func filesOfEverySizeReadBack(t *testing.T, files storage.FS, root string) {
	for _, size := range []int{0, 1, storage.TailSize, storage.TailSize + 1, 32 << 20, 32<<20 + 1} {
		want, path := Noise(size), root+"/f"
		w, err := files.Create(t.Context(), path)
		Must(t, err)
		for piece := range slices.Chunk(want, 300_001) {
			_, err := w.Write(piece)
			Must(t, err)
		}
		Must(t, w.Close())
		w.Abort()
		if got, err := files.Read(t.Context(), path); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes read back as %d, %v", size, len(got), err)
		}
		file, err := files.Open(t.Context(), path)
		Must(t, err)
		for _, offset := range []int{0, max(0, size-storage.TailSize-5), max(0, size-3), size} {
			got := make([]byte, 10)
			n, err := file.ReadAt(got, int64(offset))
			if file.Size() != int64(size) || !bytes.Equal(got[:n], want[offset:min(size, offset+10)]) || errors.Is(err, io.EOF) != (n < 10) {
				t.Errorf("size %d at %d: %d bytes, %v", size, offset, n, err)
			}
		}
		Must(t, file.Close())
	}
}

func missingFilesAndFolders(t *testing.T, files storage.FS, root string) {
	_, unread := files.Read(t.Context(), root+"/gone")
	_, unopened := files.Open(t.Context(), root+"/gone")
	for _, err := range []error{unread, unopened} {
		if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "/gone") {
			t.Errorf("got %v", err)
		}
	}
	if got := Listed(t, files, root+"/gone"); len(got) > 0 {
		t.Errorf("listed %v", got)
	}
}

func aFileAppearsOnlyWhenWhole(t *testing.T, files storage.FS, root string) {
	w, err := files.Create(t.Context(), root+"/f")
	Must(t, err)
	_, err = w.Write(Noise(33 << 20))
	Must(t, err)
	if _, err := files.Read(t.Context(), root+"/f"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before Close: %v", err)
	}
	if w.Abort(); w.Close() == nil || len(Listed(t, files, root)) > 0 {
		t.Errorf("after Abort there is %v", Listed(t, files, root))
	}
}

func aCopyReplacesNoFile(t *testing.T, files storage.FS, folder string) {
	ctx, from, to := t.Context(), folder+"/a b+%2F?é", folder+"/new/folder/c d"
	holds := func(path, want string) {
		t.Helper()
		if data, err := files.Read(ctx, path); err != nil || string(data) != want {
			t.Errorf("%s reads as %q, %v; want %q", path, data, err, want)
		}
	}
	is := func(what string, err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", what, err, want)
		}
	}
	_, err := files.Stat(ctx, from)
	is("the Stat of a missing file", err, fs.ErrNotExist)
	is("the copy of a missing file", storage.Copy(ctx, files, storage.Object{Path: from}, to), fs.ErrNotExist)
	Must(t, storage.PutNew(ctx, files, from, strings.NewReader("first")))
	is("a second PutNew", storage.PutNew(ctx, files, from, strings.NewReader("second")), fs.ErrExist)
	object, err := files.Stat(ctx, from)
	if err != nil || object.Size != 5 || object.Path != from {
		t.Fatalf("Stat gave %+v, %v", object, err)
	}
	Must(t, storage.Copy(ctx, files, object, to))
	holds(to, "first")
	Must(t, files.Write(ctx, to, []byte("later")))
	is("a copy onto a file", storage.Copy(ctx, files, object, to), fs.ErrExist)
	if err := files.Rename(ctx, from, to); !errors.Is(err, errors.ErrUnsupported) {
		is("a rename onto a file", err, fs.ErrExist)
	}

	w, err := files.CreateNew(ctx, folder+"/raced")
	Must(t, err)
	Must(t, files.Write(ctx, folder+"/raced", []byte("winner")))
	is("a writer that another has overtaken", w.Close(), fs.ErrExist)
	holds(folder+"/raced", "winner")
	holds(from, "first")
	holds(to, "later")
}
