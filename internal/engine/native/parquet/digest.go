package parquet

import (
	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/zeebo/xxh3"
)

// Digest is a checksum of a column in which each row has a weight. It stays the same if rows move with their weights, and
// changes if a value goes to another row. Every process finds the same sum. It keeps its buffers from one column to the next.
type Digest struct {
	Sum    uint64
	maxDef byte
	// weights are those of the rows that have not begun, and weight is that of the last entry.
	weights []uint64
	weight  uint64
	// hashes are those of the last page's Values, which are the dictionary that hashed identifies unless that is 0.
	hashes []uint64
	hashed uint64
}

// Reset starts a column. The weights must be odd.
func (d *Digest) Reset(leaf Leaf, weights []uint64) {
	d.Sum, d.maxDef, d.weights = 0, leaf.MaxDef, weights
}

const golden = 0x9E3779B97F4A7C15

// Add takes the column's next page. It reports false if there are more rows than weights.
func (d *Digest) Add(page *Page) bool {
	if page.Rows() > len(d.weights) {
		return false
	}
	if page.Dictionary == 0 && page.Values.Width == 8 && len(page.Rep) == 0 && page.Values.Len() == len(page.Def) {
		// The commonest page needs no second pass.
		sum, weights := d.Sum, d.weights[:len(page.Def)]
		for i, bits := range unsafecast.Slice[uint64](page.Values.Data)[:len(weights)] {
			sum += weights[i] * hashWord(bits)
		}
		d.Sum, d.weights = sum, d.weights[len(weights):]
		return true
	}
	if page.Dictionary == 0 || page.Dictionary != d.hashed {
		d.hash(page.Values)
		d.hashed = page.Dictionary
	}
	sum, hashes := d.Sum, d.hashes
	switch n := len(page.Def); {
	case len(page.Rep) > 0 || count(page.Def, d.maxDef) < n:
		d.addEntries(page)
		return true
	case page.Dictionary != 0:
		for i, weight := range d.weights[:n] {
			sum += weight * hashes[page.Indices[i]]
		}
	default:
		for i, weight := range d.weights[:n] {
			sum += weight * hashes[i]
		}
	}
	d.Sum, d.weights = sum, d.weights[len(page.Def):]
	return true
}

func (d *Digest) addEntries(page *Page) {
	value := 0
	for i, def := range page.Def {
		if len(page.Rep) == 0 || page.Rep[i] == 0 {
			d.weight, d.weights = d.weights[0], d.weights[1:]
		} else {
			d.weight = d.weight*golden + 2*uint64(page.Rep[i])
		}
		switch {
		case def != d.maxDef:
			d.Sum += d.weight * (uint64(def) + 1) * golden
			continue
		case page.Dictionary != 0:
			d.Sum += d.weight * d.hashes[page.Indices[value]]
		default:
			d.Sum += d.weight * d.hashes[value]
		}
		value++
	}
}

func (d *Digest) hash(v *Values) {
	d.hashes = resize(d.hashes[:0], v.Len())
	switch hashes := d.hashes; v.Width {
	case 8:
		for i, bits := range unsafecast.Slice[uint64](v.Data) {
			hashes[i] = hashWord(bits)
		}
	case 4:
		for i, bits := range unsafecast.Slice[uint32](v.Data) {
			hashes[i] = uint64(bits) + 1
		}
	default:
		for i := range hashes {
			hashes[i] = xxh3.Hash(v.At(i))
		}
	}
}

func hashWord(bits uint64) uint64 { return (bits ^ bits>>32) + 1 }
