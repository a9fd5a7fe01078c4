package ownership

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/outcome"
)

// marker is what a table of another format has in its folder: any file in a subfolder whose name has a beginning.
type marker struct{ format, folder, file string }

var markers = []marker{{"Delta Lake", "_delta_log/", ""}, {"Hudi", ".hoodie/", ""}, {"Paimon", "schema/", "schema-"}}

// Signs are what a table's folders show of tables that no catalog may know.
type Signs struct {
	// strays are metadata files that the table did not name when they were listed.
	strays []storage.Object

	home     string
	identity func(path string) string
	// formats name the format of the table in each of some folders.
	formats map[string]string
	// nested are the folders of other tables below this one.
	nested map[string]bool
}

// NewSigns is for a listing of a table's location. Identity gives that of a listed path.
func NewSigns(t *table.Table, identity func(path string) string) *Signs {
	return &Signs{home: gc.Folder(t.Metadata.Location()), identity: identity, formats: map[string]string{}, nested: map[string]bool{}}
}

// Note takes a listed file that the table does not reach.
func (s *Signs) Note(object storage.Object, hidden bool) {
	id := s.identity(object.Path)
	for _, m := range markers {
		if at := strings.Index(id[len(s.home)-1:], "/"+m.folder+m.file); at >= 0 {
			s.formats[id[:len(s.home)+at]] = m.format
			return
		}
	}
	if gc.IsMetadataFile(id) && !hidden {
		s.strays = append(s.strays, object)
	}
}

// nestOf is the folder of another table, below this one's, in which a file lies, or "".
func (s *Signs) nestOf(id string) string {
	for folder := range parents(id) {
		if len(folder) > len(s.home) && s.nested[folder] {
			return folder
		}
	}
	return ""
}

// findSigns finds the signs without listing the table's data: it lists the metadata folder, and asks for the
// markers in each folder that may be the root of a table with one of the files.
func (in *inquiry) findSigns(ctx context.Context) (err error) {
	t := in.Table
	s := NewSigns(t, in.ids.Of)
	in.Signs = s
	folders := []string{catalog.MetadataFolder(t.Metadata) + "/"}
	if current, _ := path.Split(t.Location); current != "" && gc.Folder(current) != gc.Folder(folders[0]) {
		folders = append(folders, current)
	}
	for _, folder := range folders {
		for object, err := range t.Files.List(ctx, folder) {
			if err != nil {
				return unlisted(t, folder, err)
			} else if gc.IsMetadataFile(object.Path) && !strings.HasPrefix(path.Base(object.Path), ".") {
				s.strays = append(s.strays, object)
			}
		}
	}
	// A version that was committed during the listing is no stray.
	own := numberOf(t.Location)
	if slices.ContainsFunc(s.strays, func(o storage.Object) bool {
		number := numberOf(o.Path)
		return (number < 0 || number >= own) && s.identity(o.Path) != s.identity(t.Location)
	}) {
		if in.current, err = t.Reload(ctx); err != nil {
			return err
		}
	}
	return s.findFormats(ctx, t, in.Answer.Files)
}

func (s *Signs) findFormats(ctx context.Context, t *table.Table, files []maintenance.File) error {
	var mu sync.Mutex
	for _, level := range s.roots(t, files) {
		// Whatever lies below a table that has been found is that table's already.
		level = slices.DeleteFunc(level, func(folder string) bool {
			return slices.ContainsFunc(slices.Collect(parents(folder)), func(parent string) bool { return s.formats[parent] != "" })
		})
		err := maintenance.Each(ctx, level, gc.InFlight, func(ctx context.Context, folder *string) error {
			format, err := formatAt(ctx, t, *folder)
			if mu.Lock(); format != "" {
				s.formats[*folder] = format
			}
			mu.Unlock()
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// roots are the folders from the table's own down to those of the files' partitions, by their depth. Those that
// are hashes are left out: there is one for each file, and no table has one for its root.
func (s *Signs) roots(t *table.Table, files []maintenance.File) (levels [][]string) {
	own, byDepth := gc.FoldersOf(t.Metadata), map[int][]string{}
	seen := map[string]bool{}
	for _, file := range files {
		if !holdsRows(file) {
			continue
		}
		id := s.identity(file.Path)
		deepest := withoutPartitions(id)
		for folder := range parents(id) {
			if seen[folder] || !own.Contain(folder) && len(folder) < len(deepest) {
				break
			}
			declared := slices.Contains(own, folder)
			if declared || len(folder) <= len(deepest) && !hashedBelow(own, folder) {
				depth := strings.Count(folder, "/")
				seen[folder], byDepth[depth] = true, append(byDepth[depth], folder)
			}
		}
	}
	for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
		levels = append(levels, byDepth[depth])
	}
	return levels
}

// hashedBelow reports whether the way from one of the table's folders down to the given one starts with a hash.
func hashedBelow(own gc.Folders, folder string) bool {
	return slices.ContainsFunc(own, func(root string) bool {
		rest, within := strings.CutPrefix(folder, root)
		first, _, _ := strings.Cut(strings.TrimPrefix(rest, "data/"), "/")
		return within && isHash(first)
	})
}

func formatAt(ctx context.Context, t *table.Table, folder string) (string, error) {
	for _, m := range markers {
		for object, err := range t.Files.List(ctx, folder+m.folder) {
			if err != nil {
				return "", unlisted(t, folder+m.folder, err)
			} else if strings.HasPrefix(path.Base(object.Path), m.file) {
				return m.format, nil
			}
			break
		}
	}
	return "", nil
}

func unlisted(t *table.Table, folder string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return outcome.Refuse(outcome.CodeUnlistableFolder, "%s may not be listed, so it is not known whether another table uses the files of %s: 0 files were deleted. Allow listing it: %v", folder, t.Name, err)
	}
	return fmt.Errorf("listing %s: %w", folder, err)
}
