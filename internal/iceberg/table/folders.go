package table

import (
	"cmp"
	"strings"

	"icetender/internal/iceberg/catalog"
)

// FolderProperties are all the properties by which a table can send files outside its location.
var FolderProperties = []string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}

// DataFolder is the folder below which new data files go, by the precedence of Iceberg's Java library.
func DataFolder(location string, properties map[string]string) string {
	folder := properties["write.data.path"]
	if HashesPaths(properties) {
		folder = cmp.Or(folder, properties["write.object-storage.path"])
	}
	return strings.TrimRight(cmp.Or(folder, properties["write.folder-storage.path"], strings.TrimRight(location, "/")+"/data"), "/")
}

// HashesPaths reports whether the table spreads its data files over hashed prefixes.
func HashesPaths(properties map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(properties["write.object-storage.enabled"]), "true")
}

// MetadataPath is where a metadata file of the given name belongs.
func (t *Table) MetadataPath(file string) string {
	return catalog.MetadataFolder(t.Metadata) + "/" + file
}
