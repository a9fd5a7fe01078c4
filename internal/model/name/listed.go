package name

// Listed is one table of a listing.
type Listed struct {
	Table Table
	// MetadataLocation is empty where the catalog's listing does not give it.
	MetadataLocation string
	// Cursor resumes the listing after this table.
	Cursor string
}
