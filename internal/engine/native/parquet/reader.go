package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// readAhead is the size of the ranged reads in which a chunk that is not in memory is fetched.
	readAhead      = 4 << 20
	maxPageBytes   = 256 << 20
	maxPageEntries = 32 << 20
)

// UsualBytes is the most that a page takes in memory without a call of Reader.Grow.
const UsualBytes = 4 << 20

var dictionaries atomic.Uint64

// NewDictionary returns an identity for Page.Dictionary that has not been used.
func NewDictionary() uint64 { return dictionaries.Add(1) }

// Reader decodes a chunk's pages. It keeps its buffers from one chunk to the next.
type Reader struct {
	// Grow, unless nil, is asked before the buffers grow by some bytes beyond the usual.
	Grow func(bytes int) error
	// granted is how large the buffers for data pages, and then for dictionaries, may be.
	granted [2]int

	file  *File
	leaf  Leaf
	codec format.CompressionCodec
	// window is the bytes fetched and not yet used. They end at offset fetched; the chunk ends at end.
	window               []byte
	fetched, end         int64
	entries, entriesLeft int64

	thrift  thrift.BytesReader
	decoder *thrift.Decoder
	header  pageHeader

	raw, rawDictionary []byte
	rep, def           []byte
	indices            []int32
	values, dictionary Values
	dictionaryID       uint64
	scratch            scratch
}

// Reset points r at a chunk. A nil file lets go of the last one.
func (r *Reader) Reset(file *File, chunk *Chunk, leaf Leaf) {
	if r.thrift == nil {
		r.thrift = compact.NewReaderFromBytes(nil)
		r.decoder = thrift.NewDecoder(r.thrift)
	}
	r.thrift.ResetBytes(nil)
	r.file, r.leaf, r.window, r.dictionaryID, r.entriesLeft, r.header = file, leaf, nil, 0, 0, pageHeader{}
	if file != nil {
		r.codec, r.entriesLeft, r.fetched = chunk.Meta.Codec, chunk.Meta.Entries, chunk.Meta.Start()
		r.entries, r.end = r.entriesLeft, r.fetched+chunk.Meta.StoredSize
	}
}

// Next decodes a data page, or returns io.EOF. The page is valid until the next call, and the caller may
// change its levels and indices. In a column that is not repeated, Next first passes over whole pages
// of at most skip rows in all, and says how many rows those held.
func (r *Reader) Next(page *Page, skip int64) (skipped int64, err error) {
	defer survive(&err)
	for r.entriesLeft > 0 {
		body, err := r.nextPage()
		if err != nil {
			return skipped, err
		}
		h := &r.header
		switch h.Type {
		case format.DictionaryPage:
			if err := r.readDictionary(body); err != nil {
				return skipped, err
			}
		case format.DataPage, format.DataPageV2:
			n := h.entries()
			if n < 0 || n > r.entriesLeft {
				return skipped, errors.New("a column has more values than its footer says")
			}
			if n > maxPageEntries {
				return skipped, fmt.Errorf("a page of %d values is %w", n, ErrUnsupported)
			}
			r.entriesLeft -= n
			if n == 0 || r.leaf.MaxRep == 0 && skipped+n <= skip {
				skipped += n
				continue
			}
			if h.Type == format.DataPage {
				return skipped, r.readV1(page, body, int(n))
			}
			return skipped, r.readV2(page, body, int(n))
		}
	}
	return skipped, io.EOF
}

// Done reports whether Next has given the chunk's last page.
func (r *Reader) Done() bool { return r.entriesLeft == 0 }

// fetch makes the window at least n bytes longer, or as long as the chunk allows.
func (r *Reader) fetch(n int) error {
	if r.fetched >= r.end {
		return errors.New("a column ends before its last value")
	}
	start := r.fetched - int64(len(r.window))
	r.fetched = min(r.end, r.fetched+int64(max(n, readAhead)))
	var err error
	r.window, err = r.file.Bytes(start, r.fetched-start)
	return err
}

func (r *Reader) nextPage() ([]byte, error) {
	for {
		if len(r.window) > 0 {
			r.header = pageHeader{}
			r.thrift.ResetBytes(r.window)
			err := r.decoder.Decode(&r.header)
			if err == nil {
				break
			}
			if len(r.window) >= readAhead || r.fetched >= r.end {
				return nil, fmt.Errorf("a page's header is damaged: %v", err) //nolint:errorlint // it must not read as io.EOF
			}
		}
		if err := r.fetch(0); err != nil {
			return nil, err
		}
	}
	r.window = r.window[r.thrift.BytesRead():]
	size := int(r.header.StoredSize)
	if min(size, int(r.header.RawSize)) < 0 {
		return nil, errors.New("a page's header is damaged: it has a negative size")
	}
	if largest := max(size, int(r.header.RawSize)); largest > maxPageBytes {
		return nil, fmt.Errorf("a page of %d bytes is %w", largest, ErrUnsupported)
	}
	if err := r.makeRoom(); err != nil {
		return nil, err
	}
	for len(r.window) < size {
		if err := r.fetch(size - len(r.window)); err != nil {
			return nil, err
		}
	}
	body := r.window[:size]
	r.window = r.window[size:]
	if crc, ok := r.header.CRC.Get(); ok && uint32(crc) != crc32.ChecksumIEEE(body) {
		return nil, errors.New("a page fails its checksum")
	}
	return body, nil
}

// entryBytes is about what the levels and the index of an entry take once decoded.
const entryBytes = 8

func (r *Reader) makeRoom() error {
	granted := &r.granted[0]
	if r.header.Type == format.DictionaryPage {
		granted = &r.granted[1]
	}
	bytes := int(max(r.header.RawSize, r.header.StoredSize)) + entryBytes*int(min(r.header.entries(), maxPageEntries))
	if r.Grow == nil || bytes <= max(UsualBytes, *granted) {
		return nil
	}
	more := bytes - *granted
	*granted = bytes
	return r.Grow(more)
}

func (r *Reader) readDictionary(body []byte) (err error) {
	h, described := r.header.Dictionary.Get()
	if !described || h.NumValues < 0 || h.Encoding != format.Plain && h.Encoding != dictionaryV1 || r.dictionaryID != 0 {
		return errors.New("a column has a damaged dictionary, or more than one")
	}
	if r.rawDictionary, err = decompress(r.codec, r.rawDictionary, body, int(r.header.RawSize)); err != nil {
		return err
	}
	r.dictionaryID = NewDictionary()
	if r.leaf.Type == format.Boolean {
		return fmt.Errorf("a dictionary of booleans is %w", ErrUnsupported)
	}
	return r.dictionary.view(r.leaf.Width, r.rawDictionary, int(h.NumValues))
}

func (r *Reader) readV1(page *Page, body []byte, n int) (err error) {
	h := r.header.Data.V
	if r.raw, err = decompress(r.codec, r.raw, body, int(r.header.RawSize)); err != nil {
		return err
	}
	data := r.raw
	var rep, def []byte
	if r.leaf.MaxRep > 0 {
		rep, data = prefixed(data)
	}
	if r.leaf.MaxDef > 0 {
		def, data = prefixed(data)
	}
	if r.leaf.MaxRep > 0 && h.RepEncoding != format.RLE || r.leaf.MaxDef > 0 && h.DefEncoding != format.RLE {
		return fmt.Errorf("the BIT_PACKED encoding of levels is %w", ErrUnsupported)
	}
	if err = r.decode(page, n, rep, def, h.Encoding, data); err == nil && h.Encoding == format.Plain && r.leaf.MaxRep == 0 {
		page.Stored = Stored{Body: body, Codec: r.codec, RawSize: len(r.raw)}
	}
	return err
}

// prefixed splits off bytes that follow their length. They are empty if that length is wrong.
func prefixed(data []byte) (first, rest []byte) {
	if len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
		return nil, nil
	}
	end := 4 + binary.LittleEndian.Uint32(data)
	return data[4:end], data[end:]
}

func (r *Reader) readV2(page *Page, body []byte, n int) (err error) {
	h := r.header.DataV2.V
	reps := int(h.RepetitionLevelsByteLength)
	levels := reps + int(h.DefinitionLevelsByteLength)
	if reps < 0 || levels < reps || levels > len(body) {
		return errors.New("a page's levels lie outside it")
	}
	codec := r.codec
	if compressed, ok := h.IsCompressed.Get(); ok && !compressed {
		codec = format.Uncompressed
	}
	if r.raw, err = decompress(codec, r.raw, body[levels:], int(r.header.RawSize)-levels); err != nil {
		return err
	}
	return r.decode(page, n, body[:reps], body[reps:levels], h.Encoding, r.raw)
}

func (r *Reader) decode(page *Page, n int, rep, def []byte, encoding format.Encoding, data []byte) (err error) {
	r.rep = r.rep[:0]
	if r.leaf.MaxRep > 0 {
		if r.rep, err = decodeLevels(r.rep, rep, n, r.leaf.MaxRep); err != nil {
			return err
		}
	}
	if r.def, err = decodeLevels(r.def, def, n, r.leaf.MaxDef); err != nil {
		return err
	}
	*page = Page{Rep: r.rep, Def: r.def, Values: &r.values}
	n = count(r.def, r.leaf.MaxDef)
	if n == 0 || encoding != format.RLEDictionary && encoding != dictionaryV1 {
		return r.scratch.decode(&r.values, r.leaf, encoding, data, n)
	}
	if r.dictionaryID == 0 {
		return errors.New("a page refers to a dictionary that its column lacks")
	}
	if r.indices, err = decodeIndices(r.indices, data, n, r.dictionary.Len()); err != nil {
		return err
	}
	page.Values, page.Indices, page.Dictionary = &r.dictionary, r.indices, r.dictionaryID
	page.Repetitive = r.entries >= 2*int64(r.dictionary.Len())
	return nil
}
