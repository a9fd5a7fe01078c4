package storage

// Driver is one kind of store. Every driver must pass the suite in package storagetest.
type Driver struct {
	// Schemes are in lower case. The empty one stands for a path that has none.
	Schemes []string
	// Open configures the store from a catalog's properties, as PyIceberg spells them. It connects to nothing yet.
	Open func(properties map[string]string) Store
	// NewIdentifier makes the function that decides when two of the store's paths are the same file or folder.
	// That function may remember what it has looked up, so one is kept for a single job at most.
	NewIdentifier func() Identifier
}

// Identifier gives the same text for all spellings of one file or folder, and that text is itself a path to it.
// It returns a malformed path as it is, and is safe for concurrent use.
type Identifier func(path string) string

// Store is the files that one driver reaches with one set of properties.
type Store interface {
	FS
	// Check refuses a malformed path, without making a request.
	Check(path string) error
	// ForTable is the store as one table sees it, with what its catalog sent along. Connections are shared.
	ForTable(vended Vended) Store
}
