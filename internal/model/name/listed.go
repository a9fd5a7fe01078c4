package name

// Listed is one table of a listing.
type Listed struct {
	Table Table
	// MetadataLocation is empty where the catalog's listing does not give it.
	MetadataLocation string
	// Cursor resumes the listing after this table.
	Cursor string
}

// Unlisted is the error for a part of a catalog that the catalog refused to show. A listing goes on past it.
type Unlisted struct {
	// Parts name a namespace or a table, from its catalog on.
	Parts []string
	Err   error
}

func (u *Unlisted) Error() string { return "cannot list " + Join(u.Parts) + ": " + u.Err.Error() }

func (u *Unlisted) Unwrap() error { return u.Err }
