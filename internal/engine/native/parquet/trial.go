package parquet

import "math"

// A chunk's encoding and compression level are chosen by trying them on its first page. A trial's error is
// ignored, because the same error comes again when the page is written.

const (
	// A dictionary of up to fewValues needs no trial.
	fewValues = 256
	// quickLoss decides the zstd level of a table that sets none. Level 1, which takes about half the time, is used
	// where a column's first page comes out within 6% of its size at level 3.
	quickLoss = 0.06
	// keptLoss decides whether pages are compressed again. A page of 1,000 or more plain values (leastKeptRows) is
	// kept as it was stored if its column's first pages were within 9% of their recompressed size.
	keptLoss = 0.09
)

func (w *Writer) trySize(compress compressor, raw []byte) int {
	w.buf.compressed, _ = compress(w.buf.compressed, raw)
	return len(w.buf.compressed)
}

// dictionaryPays reports whether a dictionary is worth having. It is not if it saves no bytes, or if the plain
// values compress better than even the indices alone, as those of a rising key do.
func (w *Writer) dictionaryPays() bool {
	// One page of long values is too few to show that they repeat.
	if w.repetitive && w.plainBytes >= w.PageBytes && w.rows < w.PageRows {
		return true
	}
	if len(w.dictionary.Data)+len(w.indices)*w.indexWidth()/8 >= w.plainBytes {
		return false
	}
	if w.dictionary.Len() <= fewValues || w.packIndices() != nil {
		return true
	}
	w.unindex()
	return w.trySize(w.Codec.encode, w.buf.packed) <= w.trySize(w.Codec.encode, w.values.Data)
}

// tryShortcuts settles whether the chunk may use the quick level, which mostly suits numbers and not text,
// and whether it may keep its inputs' pages.
func (w *Writer) tryShortcuts() {
	keepable := !w.indexed && !math.IsInf(w.keptBytes, 0)
	if w.Codec.quick == nil && !keepable {
		return
	}
	best := float64(w.trySize(w.Codec.encode, w.buf.raw))
	w.chunk.keeping = keepable && w.keptBytes <= (1+keptLoss)*best
	if w.Codec.quick != nil && float64(w.trySize(w.Codec.quick, w.buf.raw)) <= (1+quickLoss)*best {
		w.chunk.compress = w.Codec.quick
	}
}
