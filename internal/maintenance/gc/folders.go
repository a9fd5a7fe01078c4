package gc

import (
	"path"
	"slices"
	"strings"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
)

// Folder returns a folder's drivers.Identity, with exactly one slash at its end.
func Folder(location string) string {
	return strings.TrimRight(drivers.Identity(location), "/") + "/"
}

// Folders is a list of folders, each as Folder returns it.
type Folders []string

// Contain reports whether the file with this identity is in or below one of the folders.
func (f Folders) Contain(id string) bool {
	return slices.ContainsFunc(f, func(folder string) bool { return strings.HasPrefix(id, folder) })
}

// FoldersOf is where a table's writers put files: its location, and then any folders that its properties name.
func FoldersOf(metadata icetable.Metadata) Folders {
	folders := Folders{Folder(metadata.Location())}
	properties := metadata.Properties()
	for _, key := range table.FolderProperties {
		if location := properties[key]; location != "" {
			folders = append(folders, Folder(location))
		}
	}
	return folders
}

// HomeOf guesses a table's location from the path of one of its metadata files.
func HomeOf(id string) string {
	folder, _ := path.Split(id)
	if parent, usual := strings.CutSuffix(folder, "/metadata/"); usual {
		folder = parent
	}
	return strings.TrimRight(folder, "/") + "/"
}

// CheckGC refuses a table whose files may belong to someone else. As in Java, any value but true forbids deleting.
func CheckGC(t *table.Table) error {
	if value, set := t.Properties()["gc.enabled"]; set && !strings.EqualFold(value, "true") {
		return outcome.Refuse(outcome.CodeGCDisabled, "%s has gc.enabled=%s, which says that another table may use its files, so 0 files were deleted; exclude the table from this policy, or set the property to true if the files are its own", t.Name, value)
	}
	return nil
}
