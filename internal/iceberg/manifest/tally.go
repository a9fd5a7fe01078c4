package manifest

import "slices"

// Amount is some files and the rows in them.
type Amount struct{ Files, Rows int64 }

// Plus is the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Files + b.Files, a.Rows + b.Rows} }

// Minus is what is left of a without b.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Files - b.Files, a.Rows - b.Rows} }

// Tally sums up a snapshot's manifest list, so that it can be compared with what else is known of the snapshot.
type Tally struct {
	SnapshotID int64
	Manifests  int
	// These are indexed by Kind. Added and Deleted count only the entries of the snapshot's own manifests.
	Live, Added, Deleted [2]Amount
	// Uncounted is set if a manifest had no counts, and so is left out.
	Uncounted bool
	// EndsOnFullBlock is set if the list ends just where an Avro library would have begun another block.
	EndsOnFullBlock bool
}

// Add counts one manifest of the list.
func (t *Tally) Add(m *Manifest) {
	t.Manifests++
	if !m.Counted() {
		t.Uncounted = true
		return
	}
	amount := func(status Status) Amount { return Amount{m.Files[status], m.Rows[status]} }
	t.Live[m.Kind] = t.Live[m.Kind].Plus(amount(Added)).Plus(amount(Existing))
	if m.SnapshotID == t.SnapshotID {
		t.Added[m.Kind], t.Deleted[m.Kind] = t.Added[m.Kind].Plus(amount(Added)), t.Deleted[m.Kind].Plus(amount(Deleted))
	}
}

// blockSizes are the sizes at which the Avro libraries of Java, of Python and Rust, and of C++ end a block.
var blockSizes = []int{64000, 16000, 16 << 10}

// fillsBlock reports whether the record between these offsets is the one that would end its block.
func fillsBlock(start, end int) bool {
	return slices.ContainsFunc(blockSizes, func(size int) bool { return start < size && size <= end })
}
