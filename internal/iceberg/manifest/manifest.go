// Package manifest reads and writes Iceberg's manifests and manifest lists, in formats 1 to 3.
//
// It has its own Avro codec, because a fragmented table has thousands of tiny manifests that share one
// schema: here that schema is compiled once, and column metrics are carried without being unpacked.
package manifest

import (
	"fmt"

	"icetender/internal/model/units"
)

// Content is what a data or delete file holds.
type Content int8

// The contents of a file.
const (
	Data Content = iota
	PositionDeletes
	EqualityDeletes
)

// Status says what an entry's snapshot did with its file.
type Status int8

// The statuses.
const (
	Existing Status = iota
	Added
	Deleted
)

// Inherit, as an added entry's sequence number, stands for that of the commit.
const Inherit = -1

// File describes a data file, a delete file or a deletion vector.
type File struct {
	Content Content
	Path    string
	// Format is in capitals: PARQUET, ORC, AVRO or PUFFIN.
	Format       string
	SpecID       int
	Partition    Partition
	Records      int64
	Size         int64
	Metrics      Metrics
	KeyMetadata  string
	SplitOffsets []int64
	EqualityIDs  []int
	SortOrderID  *int
	// FirstRowID is nil while the file's rows have no ids.
	FirstRowID *int64
	// ReferencedDataFile, if set, is the only file that these position deletes apply to.
	ReferencedDataFile string
	// ContentOffset and ContentSize place a deletion vector in its Puffin file.
	ContentOffset, ContentSize int64
}

// IsVector reports whether f is a deletion vector.
func (f *File) IsVector() bool { return f.Content == PositionDeletes && f.Format == "PUFFIN" }

// Entry is a file in a manifest, with everything that it inherits filled in.
type Entry struct {
	File
	Status     Status
	SnapshotID int64
	// Sequence is the data sequence number, which decides what deletes apply.
	Sequence int64
	// FileSequence is that of the commit that added the file, or Inherit where an old writer left it out.
	FileSequence int64
	// Manifest is the path of the manifest that the entry was read from.
	Manifest string
}

// Kind is what a manifest lists.
type Kind int8

// The kinds of manifest.
const (
	DataManifests Kind = iota
	DeleteManifests
)

// Unknown is a count that a format 1 manifest list left out.
const Unknown = -1

// Manifest is one row of a manifest list.
type Manifest struct {
	Path   string
	Length int64
	SpecID int
	Kind   Kind
	// Sequence and MinSequence are Inherit until the manifest is first listed.
	Sequence, MinSequence int64
	SnapshotID            int64
	// Files and Rows are indexed by Status.
	Files, Rows [3]int64
	// Partitions is nil when the summaries are absent. Readers treat that differently from an empty list.
	Partitions  []Summary
	KeyMetadata string
	FirstRowID  *int64
}

// Unlisted returns a Manifest with unknown counts, for reading a manifest that is in no manifest list.
func Unlisted(kind Kind) *Manifest {
	return &Manifest{Kind: kind, Files: [3]int64{Unknown, Unknown, Unknown}, Rows: [3]int64{Unknown, Unknown, Unknown}}
}

// checkWhole compares what was read of a manifest with its row in the manifest list, because a file that was cut
// between two blocks is still valid Avro. Some writers get either the length or the counts wrong, so it is enough that
// one of them matches.
func (m *Manifest) checkWhole(length int, entries, live int64) error {
	listed := m.Files[Added] + m.Files[Existing] + m.Files[Deleted]
	switch counted := min(m.Files[Added], m.Files[Existing], m.Files[Deleted]) > Unknown; {
	case counted && entries < listed && int64(length) != m.Length:
		return fmt.Errorf("it is cut short: it has %d of %s", entries, units.Count(listed, "entry"))
	case !counted && int64(length) < m.Length:
		return fmt.Errorf("it is cut short: it has %d of %d bytes", length, m.Length)
	case live > 0 && m.Empty():
		return fmt.Errorf("it has %s, but its manifest list says that it has none, so some engines read it and others do not", units.Count(live, "live file"))
	}
	return nil
}

// Counted reports whether all of m's counts are known.
func (m *Manifest) Counted() bool {
	return min(m.Files[0], m.Files[1], m.Files[2], m.Rows[0], m.Rows[1], m.Rows[2]) > Unknown
}

// LiveFiles is how many live files m is known to list.
func (m *Manifest) LiveFiles() int64 { return max(0, m.Files[Added]) + max(0, m.Files[Existing]) }

// Empty reports whether m is known to list no live file.
func (m *Manifest) Empty() bool { return m.Files[Added] == 0 && m.Files[Existing] == 0 }

// Summary is the range of one partition field in a manifest. A nil bound is absent.
type Summary struct {
	ContainsNull bool
	ContainsNaN  *bool
	Lower, Upper []byte
}
