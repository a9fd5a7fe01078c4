package gc

import (
	"path"
	"slices"
	"strings"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
)

// Folder is a folder's identity, with one slash at its end.
func Folder(location string) string {
	return strings.TrimRight(storage.Identity(location), "/") + "/"
}

// Folders are values of Folder.
type Folders []string

// Hold reports whether the file with this identity is in or below one of the folders.
func (f Folders) Hold(id string) bool {
	return slices.ContainsFunc(f, func(folder string) bool { return strings.HasPrefix(id, folder) })
}

var folderProperties = []string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}

// FoldersOf is where a table's writers put files: its location, and then any folders that its properties name.
func FoldersOf(metadata icetable.Metadata) Folders {
	folders := Folders{Folder(metadata.Location())}
	properties := metadata.Properties()
	for _, key := range folderProperties {
		if location := properties[key]; location != "" {
			folders = append(folders, Folder(location))
		}
	}
	return folders
}

// MetadataFolder is where the table's next metadata file goes, as the table spells it.
func MetadataFolder(metadata icetable.Metadata) string {
	if folder := metadata.Properties()[icetable.WriteMetadataPathKey]; folder != "" {
		return strings.TrimRight(folder, "/")
	}
	return strings.TrimRight(metadata.Location(), "/") + "/metadata"
}

// HomeOf is the folder that a metadata file's place suggests for its table.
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
		return outcome.Refuse("gc-disabled", "%s has gc.enabled=%s, so its files may be another table's too: 0 files were deleted", t.Name, value)
	}
	return nil
}
