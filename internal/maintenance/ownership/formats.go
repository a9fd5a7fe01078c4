package ownership

import (
	"maps"
	"slices"
	"strings"

	"icetender/internal/maintenance"
	"icetender/internal/model/units"
)

// spareOtherFormats spares the files that a table which is not Iceberg may read. Such a table's files are not
// listed anywhere that is read here, so it may own any file in its folder.
func (in *inquiry) spareOtherFormats() error {
	if !slices.ContainsFunc(in.views, func(v *view) bool { return len(v.foreign) > 0 }) && len(in.Signs.formats) == 0 {
		return nil
	}
	if in.orphans {
		for _, folder := range []string{in.home, in.home + "data/"} {
			if owner := in.ownerOf(folder); owner != "" {
				return in.refuseShared(owner, "Give each table a folder of its own, or remove the one that is no longer used")
			}
		}
	}
	spared := map[string]int{}
	in.spare(func(file maintenance.File, id string) bool {
		if !holdsRows(file) {
			return false
		}
		partitions := withoutPartitions(id)
		for folder := range parents(id) {
			// One that lies above this table's location, such as a crawler's on the whole bucket, reads only its own partitions.
			if len(folder) < len(partitions) && len(folder) < len(in.home) && strings.HasPrefix(in.home, folder) {
				break
			}
			owner := in.ownerOf(folder)
			if owner != "" && in.orphans && strings.HasPrefix(folder, in.home) {
				in.Signs.nested[folder] = true
				return false
			} else if owner != "" {
				spared[owner]++
				return true
			}
		}
		return false
	})
	for _, owner := range slices.Sorted(maps.Keys(spared)) {
		in.note("%s that %s may read will stay", units.Count(spared[owner], "file"), owner)
	}
	return nil
}

// ownerOf names the table that has this very folder and is not Iceberg, or returns "".
func (in *inquiry) ownerOf(folder string) string {
	for _, v := range in.views {
		if e := v.foreign[folder]; e != nil {
			return e.name(v.access.Catalog.Name).String()
		}
	}
	if format := in.Signs.formats[folder]; format != "" {
		return "the " + format + " table at " + folder
	}
	return ""
}
