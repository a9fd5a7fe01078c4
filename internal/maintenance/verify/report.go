// Package verify checks that all that a table's snapshots need exists, and agrees with its metadata. It changes nothing.
package verify

import (
	"cmp"
	"slices"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
)

// Kind is a kind of damage. Users script on these words.
type Kind string

// The kinds of damage.
const (
	Missing        Kind = "missing"
	CutShort       Kind = "cut-short"
	Undecodable    Kind = "undecodable"
	WrongSize      Kind = "wrong-size"
	WrongTotals    Kind = "wrong-totals"
	WrongCounts    Kind = "wrong-counts"
	WrongBounds    Kind = "wrong-bounds"
	WrongPartition Kind = "wrong-partition"
	BadDefault     Kind = "bad-default"
	BadStatistics  Kind = "bad-statistics"
)

// Damage is one thing that is wrong with one file.
type Damage struct {
	Kind Kind `json:"kind"`
	// File is the sort of file, as in a deletion plan.
	File string `json:"file"`
	Path string `json:"path"`
	Text string `json:"message"`
	// Snapshots counts those that it affects, and Current is set if main's head is one of them.
	Snapshots int  `json:"snapshots"`
	Current   bool `json:"current"`
}

// Lost reports whether the file cannot be read as a whole.
func (d Damage) Lost() bool { return d.Kind == Missing || d.Kind == CutShort || d.Kind == Undecodable }

func anyLost(all []Damage) bool { return slices.ContainsFunc(all, Damage.Lost) }

// File is a damaged data or delete file.
type File struct {
	Entry manifest.File
	// AddedBy is the snapshot that added it.
	AddedBy int64
	Damage  []Damage
	// Corrected, unless nil, is an entry that agrees with the file in size, counts and bounds.
	Corrected *manifest.File
}

// Lost reports whether the file cannot be read as a whole.
func (f *File) Lost() bool { return anyLost(f.Damage) }

// Manifest is a manifest that is damaged, or has a wrong row in a list, or lists a damaged file.
type Manifest struct {
	Row    table.Manifest
	Damage []Damage
	Files  []*File
}

// Lost reports whether the manifest itself cannot be read as a whole.
func (m *Manifest) Lost() bool { return anyLost(m.Damage) }

// Snapshot is a snapshot that some damage affects.
type Snapshot struct {
	*icetable.Snapshot
	// Damage is that of its manifest list and its totals.
	Damage    []Damage
	Manifests []*Manifest
}

// ListLost reports whether its manifest list cannot be read as a whole.
func (s *Snapshot) ListLost() bool { return anyLost(s.Damage) }

// All is the damage that affects the snapshot. A file that it lists twice is there twice.
func (s *Snapshot) All() []Damage {
	all := slices.Clone(s.Damage)
	for _, m := range s.Manifests {
		all = append(all, m.Damage...)
		for _, f := range m.Files {
			all = append(all, f.Damage...)
		}
	}
	return all
}

// Flaw is damage in or beside the table's metadata file, with the edit that mends it.
type Flaw struct {
	Damage
	Cure document.Edit
}

// Report is what is wrong with one version of a table.
type Report struct {
	// Snapshots are the damaged ones, in the table's order.
	Snapshots []*Snapshot
	Flaws     []Flaw
	Checked   Checked
	head      int64
}

// Checked counts what an Examiner has looked at.
type Checked struct {
	Snapshots int   `json:"snapshots"`
	Manifests int   `json:"manifests"`
	Files     int64 `json:"files"`
	// Decoded files were read page by page. Undecoded ones should have been, but their format or the deadline ruled it out.
	Decoded   int64 `json:"decoded"`
	Undecoded int64 `json:"undecoded"`
}

// Damage has each finding once, in the order of their paths.
func (r *Report) Damage() []Damage {
	affected := map[Damage]*Damage{}
	var all []Damage
	for _, s := range r.Snapshots {
		seen := map[Damage]bool{}
		for _, d := range s.All() {
			if seen[d] {
				continue
			}
			if seen[d] = true; affected[d] == nil {
				affected[d] = new(d)
			}
			affected[d].Snapshots++
			affected[d].Current = affected[d].Current || s.SnapshotID == r.head
		}
	}
	for _, d := range affected {
		all = append(all, *d)
	}
	for _, flaw := range r.Flaws {
		all = append(all, flaw.Damage)
	}
	slices.SortFunc(all, func(a, b Damage) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Text, b.Text))
	})
	return all
}

// String is the finding on one line.
func (d Damage) String() string { return d.Path + ": " + d.Text }
