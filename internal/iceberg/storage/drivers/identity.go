package drivers

import (
	"sync"

	"icetender/internal/iceberg/storage"
)

// Identity is the same for all spellings of one file or folder, and is itself a path to it. The path's driver
// decides which spellings those are. A path that no driver has is returned as it is.
func Identity(path string) string { return new(Identities).Of(path) }

// Identities gives many paths their Identity, and lets each driver remember what it has looked up.
// The zero value is ready, and safe for concurrent use.
type Identities struct {
	once        sync.Once
	identifiers [len(all)]storage.Identifier
}

// Of is the path's Identity.
func (ids *Identities) Of(path string) string {
	ids.once.Do(func() {
		for i, driver := range all {
			ids.identifiers[i] = driver.NewIdentifier()
		}
	})
	if i := driverOf(path); i >= 0 {
		return ids.identifiers[i](path)
	}
	return path
}
