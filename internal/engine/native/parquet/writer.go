package parquet

import "bytes"

// Settings say how a column is written.
type Settings struct {
	Leaf
	Codec Codec
	// Text marks byte arrays that are UTF-8, whose bounds are cut between characters.
	Text                bool
	PageBytes, PageRows int
	// DictionaryBytes is the size at which a dictionary is given up. 0 is for none.
	DictionaryBytes int
	// Elastic lets a dictionary grow past that for as long as it saves much.
	Elastic bool
	// Recompress forbids keeping any page as it was stored.
	Recompress bool
	// BloomBytes is the most that a bloom filter takes. 0 is for none.
	BloomBytes int
	BloomFPP   float64
}

// Writer encodes a chunk in memory, in the encodings that every reader takes: version 1 pages, with a
// dictionary for as long as one pays and plain values after that. It keeps its buffers from one chunk to the next.
type Writer struct {
	Settings
	// The open page has indices while indexed is true, and otherwise values.
	rep, def []byte
	indices  []int32
	values   Values
	rows     int
	indexed  bool
	// plainBytes is what the open page's indexed values would take if they were plain.
	plainBytes int
	// spared is the same for the earlier pages. repetitive is as in the last page that was written.
	spared     int
	repetitive bool
	// keptBytes is what the open page's entries would take in the pages that they came in, or +Inf if one cannot be kept.
	keptBytes float64

	dictionary Set
	// remap translates the input dictionary that mapped identifies. -1 is for a value not met yet.
	remap  []int32
	mapped uint64

	chunk chunkState
	buf   buffers
}

// Reset starts a chunk.
func (w *Writer) Reset(settings Settings) {
	w.Settings, w.indexed, w.mapped = settings, settings.DictionaryBytes > 0, 0
	w.dictionary.Reset(w.Width)
	w.startPage()
	w.spared = 0
	w.chunk = chunkState{}
	if w.BloomBytes > 0 {
		w.buf.bloom.reset(w.BloomBytes)
	}
}

func (w *Writer) startPage() {
	w.spared += w.plainBytes
	w.rep, w.def, w.indices, w.rows, w.plainBytes = w.rep[:0], w.def[:0], w.indices[:0], 0, 0
	w.values.Reset(w.Width)
	w.keptBytes = 0
}

// Size is the bytes of the finished pages.
func (w *Writer) Size() int64 { return w.chunk.stored }

// Large reports whether the buffers have grown beyond the usual.
func (w *Writer) Large() bool { return max(cap(w.dictionary.Data), cap(w.buf.raw)) > 2*UsualBytes }

// Write appends a page's entries, whose levels must be this column's.
func (w *Writer) Write(page *Page) error {
	if w.chunk.keeping && w.keepable(page) {
		return w.keep(page)
	}
	w.repetitive = page.Repetitive
	// A step is small enough that a page overshoots its size by little.
	step := min(2048, max(1, w.PageBytes/8/max(1, len(page.Values.Data)/max(1, page.Values.Len()))))
	for at, value := 0, 0; at < len(page.Def); {
		if w.full() && (w.MaxRep == 0 || page.Rep[at] == 0) {
			if err := w.flush(false); err != nil {
				return err
			}
		}
		end := min(len(page.Def), at+min(step, max(1, w.PageRows-w.rows)))
		if w.MaxRep > 0 {
			// Page indexes need pages to hold whole rows.
			if rest := bytes.IndexByte(page.Rep[end:], 0); rest >= 0 {
				end += rest
			} else {
				end = len(page.Rep)
			}
			if err := w.makeWay(page.Rep[at], end-at); err != nil {
				return err
			}
			w.rep = append(w.rep, page.Rep[at:end]...)
			w.rows += count(page.Rep[at:end], 0)
		} else {
			w.rows += end - at
		}
		w.def = append(w.def, page.Def[at:end]...)
		n := count(page.Def[at:end], w.MaxDef)
		w.add(page, value, value+n)
		w.keptBytes += w.keptSize(page) * float64(end-at) / float64(len(page.Def))
		at, value = end, value+n
	}
	return nil
}

// longRow is the entries from which a row could grow a dictionary far beyond its limit, since no page ends inside a row.
const longRow = 256 << 10

// makeWay gives up the dictionary before such a row.
func (w *Writer) makeWay(rep byte, entries int) (err error) {
	if !w.indexed || rep != 0 || entries < longRow {
		return nil
	}
	if len(w.def) > 0 {
		err = w.flush(false)
	}
	w.indexed = false
	return err
}

func (w *Writer) full() bool {
	// The first page may still become plain.
	return w.rows >= w.PageRows || len(w.values.Data) >= w.PageBytes || len(w.def) >= w.PageBytes ||
		w.indexed && (w.outgrown() || len(w.chunk.pages) == 0 && w.plainBytes >= w.PageBytes)
}

// mostDictionaryBytes bounds an elastic dictionary.
const mostDictionaryBytes = 64 << 20

// outgrown reports whether the dictionary is to be given up. Plain values could be many times larger than inputs that
// each have a dictionary of their own.
func (w *Writer) outgrown() bool {
	size := len(w.dictionary.Data)
	saves := w.repetitive || w.spared+w.plainBytes >= 2*size
	stretches := w.Elastic && saves && size < mostDictionaryBytes
	return size > w.DictionaryBytes && !stretches
}

func (w *Writer) add(page *Page, lo, hi int) {
	switch {
	case lo == hi:
	case !w.indexed && page.Dictionary == 0:
		w.values.addRange(page.Values, lo, hi)
	case !w.indexed:
		w.values.gather(page.Values, page.Indices[lo:hi])
	case page.Dictionary == 0:
		for i := lo; i < hi; i++ {
			w.indices = append(w.indices, w.dictionary.Insert(page.Values.At(i)))
		}
		w.plainBytes += page.Values.offset(hi) - page.Values.offset(lo)
	default:
		w.translate(page, page.Indices[lo:hi])
	}
}

// translate goes from one dictionary to another, and hashes each value once.
func (w *Writer) translate(page *Page, indices []int32) {
	if w.mapped != page.Dictionary {
		w.mapped, w.remap = page.Dictionary, Fill(w.remap, page.Values.Len(), -1)
	}
	at := len(w.indices)
	w.indices = resize(w.indices, at+len(indices))
	out, remap := w.indices[at:], w.remap
	for i, index := range indices {
		if remap[index] < 0 {
			remap[index] = w.dictionary.Insert(page.Values.At(int(index)))
		}
		out[i] = remap[index]
	}
	w.plainBytes += len(indices) * len(page.Values.Data) / len(remap)
}
