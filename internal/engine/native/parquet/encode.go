package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// dictionaryV1 is how version 1 pages name the dictionary encoding, and what Iceberg's Java writer uses.
const dictionaryV1 = format.PlainDictionary //nolint:staticcheck // deprecated only for version 2 pages

// Encoded is a chunk that is ready for a file. Its offsets count from its own first byte.
type Encoded struct {
	Meta  ChunkMeta
	Stats Stats
	pages [][]byte
	// Each of these may be empty.
	locations   []format.PageLocation
	columnIndex []byte
	bloom       []byte
}

type chunkState struct {
	pages     [][]byte
	locations []format.PageLocation
	// pageStats have short bounds, and stats exact ones.
	pageStats                []Stats
	stats                    Stats
	stored, raw, rows        int64
	indexedPages, plainPages int32
	// plainValues counts the values that are in no dictionary.
	plainValues int
	// compress is for the data pages.
	compress compressor
	// keeping is set once a trial has shown that the inputs' own pages are about as small as new ones.
	keeping bool
}

type buffers struct {
	raw, packed, compressed []byte
	bloom                   bloomBuilder
	meter                   Meter
}

// flush ends a page. last says that the chunk has no more.
func (w *Writer) flush(last bool) error {
	if w.indexed && len(w.chunk.pages) == 0 && !w.dictionaryPays() {
		w.unindex()
		w.dictionary.Reset(w.Width)
		w.indexed = false
	}
	page := Page{Def: w.def, Values: &w.values}
	if w.indexed {
		page.Values, page.Indices, page.Dictionary = &w.dictionary.Values, w.indices, 1
	}
	stats := w.measure(&page)

	w.buf.raw = w.buf.raw[:0]
	w.appendLevels(w.rep, w.MaxRep)
	w.appendLevels(w.def, w.MaxDef)
	encoding := w.appendValues()
	c := &w.chunk
	first := w.indexed && c.indexedPages == 1 || !w.indexed && c.plainPages == 1
	if first {
		c.compress = w.Codec.encode
	}
	data, err := w.seal(c.compress, w.buf.raw, dataPage(len(w.def), encoding))
	if err != nil {
		return err
	}
	if first && !last {
		w.tryShortcuts(float64(len(w.buf.compressed)))
	}
	w.addPage(data, stats, w.rows)
	w.indexed = w.indexed && !w.outgrown()
	w.startPage()
	return nil
}

func (w *Writer) measure(page *Page) Stats {
	w.buf.meter.Reset(w.Leaf)
	w.buf.meter.Add(page)
	return w.buf.meter.Stats()
}

func dataPage(entries int, encoding format.Encoding) pageHeader {
	return pageHeader{Type: format.DataPage, Data: thrift.New(dataHeader{
		Entries: int32(entries), Encoding: encoding, DefEncoding: format.RLE, RepEncoding: format.RLE,
	})}
}

func (w *Writer) addPage(page []byte, stats Stats, rows int) {
	c := &w.chunk
	if c.stats.Merge(w.Leaf, stats); stats.Min != nil && w.Width == 0 {
		stats.Min = bytes.Clone(LowerBound(stats.Min, indexBound, w.Text))
		if short := UpperBound(stats.Max, indexBound, w.Text); short != nil {
			stats.Max = short
		}
	}
	c.pages, c.pageStats = append(c.pages, page), append(c.pageStats, stats)
	c.locations = append(c.locations, format.PageLocation{Offset: c.stored, CompressedPageSize: int32(len(page)), FirstRowIndex: c.rows})
	c.stored += int64(len(page))
	c.rows += int64(rows)
}

func (w *Writer) appendLevels(levels []byte, highest byte) {
	if highest == 0 {
		return
	}
	if count(levels, highest) == len(levels) {
		w.buf.packed = append(binary.AppendUvarint(w.buf.packed[:0], uint64(len(levels))<<1), highest)
	} else {
		w.buf.packed = appendHybrid(w.buf.packed[:0], levels, bits.Len8(highest), packLevels)
	}
	w.buf.raw = append(binary.LittleEndian.AppendUint32(w.buf.raw, uint32(len(w.buf.packed))), w.buf.packed...)
}

func (w *Writer) appendValues() format.Encoding {
	b := &w.buf
	if w.indexed {
		w.encodeIndices()
		b.raw = append(append(b.raw, byte(w.indexWidth())), b.packed...)
		w.chunk.indexedPages++
		return dictionaryV1
	}
	if w.Type == format.Boolean {
		b.packed = Fill(b.packed, (len(w.values.Data)+7)/8, 0)
		for i, bit := range w.values.Data {
			b.packed[i/8] |= bit << (i % 8)
		}
		b.raw = append(b.raw, b.packed...)
	} else {
		b.raw = append(b.raw, w.values.Data...)
	}
	w.countPlain(&w.values)
	return format.Plain
}

func (w *Writer) countPlain(values *Values) {
	if w.BloomBytes > 0 {
		w.buf.bloom.add(values)
	}
	w.chunk.plainPages++
	w.chunk.plainValues += values.Len()
}

func (w *Writer) indexWidth() int { return max(1, bits.Len(uint(w.dictionary.Len()-1))) }

func (w *Writer) encodeIndices() {
	w.buf.packed = appendHybrid(w.buf.packed[:0], w.indices, w.indexWidth(), packIndices)
}

// unindex replaces the open page's dictionary indices with the values that they stand for.
func (w *Writer) unindex() {
	w.values.Reset(w.Width)
	w.values.gather(&w.dictionary.Values, w.indices)
}

// seal compresses a page and puts its header in front.
func (w *Writer) seal(compress compressor, raw []byte, header pageHeader) (page []byte, err error) {
	if w.buf.compressed, err = compress(w.buf.compressed, raw); err != nil {
		return nil, err
	}
	return w.frame(w.buf.compressed, len(raw), header)
}

func (w *Writer) frame(body []byte, rawSize int, header pageHeader) ([]byte, error) {
	header.RawSize, header.StoredSize = int32(rawSize), int32(len(body))
	header.CRC = thrift.New(int32(crc32.ChecksumIEEE(body)))
	head, err := thrift.Marshal(&compact, &header)
	w.chunk.raw += int64(len(head) + rawSize)
	return bytes.Join([][]byte{head, body}, nil), err
}

// Finish ends the chunk, and says how many rows it has.
func (w *Writer) Finish() (out *Encoded, rows int64, err error) {
	if len(w.def) > 0 {
		if err := w.flush(true); err != nil {
			return nil, 0, err
		}
	}
	c := &w.chunk
	out = &Encoded{pages: c.pages, locations: c.locations, Meta: ChunkMeta{Type: w.Type, Codec: w.Codec.ID}}
	meta := &out.Meta
	meta.Encodings = append(meta.Encodings, format.RLE)
	if c.indexedPages > 0 {
		page, err := w.seal(w.Codec.encode, w.dictionary.Data, pageHeader{Type: format.DictionaryPage, Dictionary: thrift.New(
			format.DictionaryPageHeader{NumValues: int32(w.dictionary.Len()), Encoding: dictionaryV1})})
		if err != nil {
			return nil, 0, err
		}
		out.pages, meta.DataOffset = slices.Insert(out.pages, 0, page), int64(len(page))
		shift(out.locations, meta.DataOffset)
		meta.Encodings = append(meta.Encodings, dictionaryV1)
		meta.PageCounts = append(meta.PageCounts,
			format.PageEncodingStats{PageType: format.DictionaryPage, Encoding: dictionaryV1, Count: 1},
			format.PageEncodingStats{PageType: format.DataPage, Encoding: dictionaryV1, Count: c.indexedPages})
	}
	if c.plainPages > 0 {
		meta.Encodings = append(meta.Encodings, format.Plain)
		meta.PageCounts = append(meta.PageCounts, format.PageEncodingStats{PageType: format.DataPage, Encoding: format.Plain, Count: c.plainPages})
	}
	out.Stats = c.stats
	meta.Entries, meta.RawSize, meta.StoredSize = out.Stats.Entries, c.raw, c.stored+meta.DataOffset
	meta.Statistics = out.Stats.statistics(w.Leaf)
	if w.BloomBytes > 0 {
		w.buf.bloom.add(&w.dictionary.Values)
		if out.bloom, err = w.buf.bloom.finish(c.plainValues+w.dictionary.Len(), w.BloomFPP); err != nil {
			return nil, 0, err
		}
	}
	if out.Stats.NaNs == 0 {
		out.columnIndex, err = w.columnIndex()
	}
	rows, w.chunk = c.rows, chunkState{}
	return out, rows, err
}

func shift(locations []format.PageLocation, by int64) {
	for i := range locations {
		locations[i].Offset += by
	}
}

// indexBound is the length to which a column index cuts byte arrays.
const indexBound = 64

func (w *Writer) columnIndex() ([]byte, error) {
	var index format.ColumnIndex
	var lastMin, lastMax []byte
	ascending, descending := true, true
	for _, page := range w.chunk.pageStats {
		lo, hi := page.parquetBounds(w.Leaf)
		index.NullPages, index.NullCounts = append(index.NullPages, lo == nil), append(index.NullCounts, page.Nulls)
		index.MinValues, index.MaxValues = append(index.MinValues, lo), append(index.MaxValues, hi)
		if lo == nil {
			continue
		}
		if lastMin != nil {
			a, b := w.Compare(lastMin, lo), w.Compare(lastMax, hi)
			ascending, descending = ascending && a <= 0 && b <= 0, descending && a >= 0 && b >= 0
		}
		lastMin, lastMax = lo, hi
	}
	if ascending {
		index.BoundaryOrder = format.Ascending
	} else if descending {
		index.BoundaryOrder = format.Descending
	}
	return thrift.Marshal(&compact, &index)
}
