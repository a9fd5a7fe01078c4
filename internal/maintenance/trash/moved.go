package trash

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/model/run"
)

// Of lists a table's trash. That includes what the table's own runs left in its earlier locations, for as long as its
// metadata log shows those.
func Of(ctx context.Context, t catalog.Loaded) (*Trash, error) {
	all, err := List(ctx, t.Files, t.Metadata.Location())
	if err != nil {
		return nil, err
	}
	foreign := func(id string) bool {
		home, _ := run.HomeOf(id)
		return home != run.Home(t.Name)
	}
	for _, location := range earlierLocations(t) {
		left, err := List(ctx, t.Files, location)
		if errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return nil, err
		}
		all.Bins = append(all.Bins, slices.DeleteFunc(left.Bins, func(b *Bin) bool { return foreign(b.Run) })...)
		all.Holds = append(all.Holds, slices.DeleteFunc(left.Holds, func(h Hold) bool { return foreign(h.Run) })...)
	}
	all.sort()
	return all, nil
}

func earlierLocations(t catalog.Loaded) (locations []string) {
	var ids drivers.Identities
	seen := map[string]bool{ids.Of(strings.TrimRight(t.Metadata.Location(), "/")): true, ids.Of(strings.TrimSuffix(catalog.MetadataFolder(t.Metadata), "/metadata")): true}
	for entry := range t.Metadata.PreviousFiles() {
		folder := entry.MetadataFile[:max(strings.LastIndexByte(entry.MetadataFile, '/'), 0)]
		if location, usual := strings.CutSuffix(folder, "/metadata"); usual && !seen[ids.Of(location)] {
			seen[ids.Of(location)], locations = true, append(locations, location)
		}
	}
	return locations
}
