package parquet

// A chunk's encoding and compression level are chosen by trying them on its first page. A trial's error is
// ignored, because the same error comes again when the page is written.

const (
	// A dictionary of up to fewValues needs no trial.
	fewValues = 256
	// quickLoss decides the zstd level of a table that sets none. Level 1, which takes about half the time, is used
	// where a column's first page comes out within 6% of its size at level 3.
	quickLoss = 0.06
	// literalsLoss is the same for skipping the search for matches, which takes about a fifth of the time.
	literalsLoss = 0.04
	// sampleLoss is what a later page's sample may lose, which is too small to measure as closely.
	sampleLoss  = 0.12
	leastSample = 4 << 10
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
	if w.dictionary.Len() <= fewValues {
		return true
	}
	w.encodeIndices()
	w.unindex()
	compress := w.Codec.encode
	if w.Codec.quick != nil {
		compress = w.Codec.quick
	}
	return w.trySize(compress, w.buf.packed) <= w.trySize(compress, w.values.Data)
}

// tryShortcuts settles how the chunk's later pages are compressed, given the size of its first at the table's level.
// They may skip the search for matches, use the quick level, which mostly suits numbers and not text, or be kept as
// the inputs have them.
func (w *Writer) tryShortcuts(best float64) {
	w.chunk.keeping = !w.indexed && w.keptBytes <= (1+keptLoss)*best
	switch {
	case w.Codec.quick == nil:
	case float64(w.trySize(literalsOnly, w.buf.raw)) <= (1+literalsLoss)*best:
		w.chunk.compress = w.unlessItRepeats
	case float64(w.trySize(w.Codec.quick, w.buf.raw)) <= (1+quickLoss)*best:
		w.chunk.compress = w.Codec.quick
	}
}

// unlessItRepeats skips the search for matches, unless a sample shows that the values have begun to repeat.
func (w *Writer) unlessItRepeats(dst, src []byte) ([]byte, error) {
	sample := src[len(src)-min(len(src), max(len(src)/16, leastSample)):]
	dst, _ = w.Codec.quick(dst, sample)
	searched := float64(len(dst))
	if dst, _ = literalsOnly(dst, sample); float64(len(dst)) > (1+sampleLoss)*searched {
		return w.Codec.quick(dst, src)
	}
	return literalsOnly(dst, src)
}
