// Package engine is the contract between the types of maintenance, which plan rewrites and commit them, and the
// executors, which write the new files. The packages below it are the executors.
package engine

import (
	"slices"

	"icetender/internal/iceberg/manifest"
)

// Operation is what a plan does with each of its groups.
type Operation string

// The operations. The first four are spelled as compaction's strategies are.
const (
	BinPack          Operation = "binpack"
	Sort             Operation = "sort"
	ZOrder           Operation = "zorder"
	Hilbert          Operation = "hilbert"
	RewriteManifests Operation = "rewrite-manifests"
)

// Plan is a rewrite as plain data. It refers to nothing in the process that made it, so it can be sent as JSON to
// any executor that can read the table's files.
type Plan struct {
	// Base is the location of the table metadata that the plan was made from.
	Base      string
	Operation Operation
	Sizes     Sizes
	// Reencode forbids copying column chunks as they are stored.
	Reencode bool
	// Interim is set if an output that is still small will be merged again as more data arrives.
	Interim bool
	// Order is that of a sort or a curve. In bin-packing it is the table's, if it has one, and each group's inputs are
	// then in the order in which their rows are to stay.
	Order  Order
	Groups []Group
}

// Group is files of one partition spec that are rewritten together. An executor writes each group on its own.
type Group struct {
	SpecID    int
	Partition manifest.Partition
	// Inputs are data files. Deletes and Global are all the delete files that may apply to them.
	Inputs, Deletes []*manifest.Entry
	// Global are equality deletes that apply in every partition, oldest first. Each group has an end of the same list.
	Global []*manifest.Entry
	// Deleted, if the planner has found them already, has each input's deleted rows.
	Deleted []DeletedRows
	// Sorting is nil if the rows keep their order.
	Sorting *Sorting
	// Manifests are the inputs of RewriteManifests. They all list data files, or all list delete files.
	Manifests []manifest.Manifest
}

// DeletedRows are positions in a data file, as Roaring bitmaps: those that position deletes name, and all that are deleted.
type DeletedRows struct{ ByPosition, All []byte }

// Bytes is the size of the group's data files.
func (g Group) Bytes() (bytes int64) {
	for _, f := range g.Inputs {
		bytes += f.Size
	}
	return bytes
}

// Inputs are the data files of all the groups, in order.
func Inputs(groups []Group) (inputs []*manifest.Entry) {
	for _, g := range groups {
		inputs = append(inputs, g.Inputs...)
	}
	return inputs
}

// Sizes are file sizes in bytes. A file between Min and Max is left alone, and new files aim for Target.
type Sizes struct{ Min, Target, Max int64 }

// Files is how many files of equal size the given bytes should be written as.
func (s Sizes) Files(bytes int64) int64 {
	n := max(1, (bytes+s.Target/2)/s.Target)
	switch {
	case bytes/n > s.Max:
		return n + 1
	case n > 1 && bytes/n < s.Min && bytes/(n-1) <= s.Max:
		return n - 1
	}
	return n
}

// Has reports whether the file is one of the group's inputs or deletes.
func (g Group) Has(path string) bool {
	is := func(e *manifest.Entry) bool { return e.Path == path }
	return slices.ContainsFunc(g.Inputs, is) || slices.ContainsFunc(g.Deletes, is) || slices.ContainsFunc(g.Global, is)
}
