package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/format"
)

// Ordered reports whether the file's bounds and column indexes follow each type's own order.
// Those of early writers do not.
func (f *File) Ordered() bool {
	for _, order := range f.ColumnOrders {
		if order.Value == nil {
			return false
		}
	}
	return len(f.ColumnOrders) > 0
}

// Copy takes a chunk as it is stored, with its page indexes and bloom filter. It decodes the pages only where
// the footer's statistics are incomplete, to count NaNs if the caller cannot rule them out, or to learn the sign of a
// bound of zero, which a footer does not tell.
func (f *File) Copy(chunk *Chunk, leaf Leaf, noNaNs bool, grow func(bytes int) error) (out *Encoded, err error) {
	defer survive(&err)
	start := chunk.Meta.Start()
	pages, err := f.Bytes(start, chunk.Meta.StoredSize)
	if err != nil {
		return nil, err
	}
	out = &Encoded{Meta: chunk.Meta, pages: [][]byte{pages}}
	out.Meta.DictionaryOffset, out.Meta.BloomOffset, out.Meta.BloomLength = 0, 0, 0
	// Writers disagree on where a chunk with a dictionary says that its data starts.
	var first pageHeader
	n, err := unmarshal(pages, &first)
	if err != nil {
		return nil, fmt.Errorf("a page's header is damaged: %w", err)
	}
	out.Meta.DataOffset = 0
	if first.Type == format.DictionaryPage {
		out.Meta.DataOffset = int64(n) + int64(first.StoredSize)
	}
	if err := checkPages(pages, chunk.Meta.Entries); err != nil {
		return nil, err
	}

	var complete bool
	if out.Stats, complete = chunk.Meta.Stats(leaf); !complete || leaf.Floating() && (!noNaNs || leaf.isZero(out.Stats.Min) || leaf.isZero(out.Stats.Max)) {
		if out.Stats, err = measure(out, leaf, grow); err != nil {
			return nil, err
		}
		out.Meta.Statistics = out.Stats.statistics(leaf)
	}
	// The file's footer waits for many row groups, and must not keep their inputs in memory.
	out.Meta.Statistics.Min, out.Meta.Statistics.Max = bytes.Clone(out.Meta.Statistics.Min), bytes.Clone(out.Meta.Statistics.Max)
	if out.bloom, err = f.bloomOf(&chunk.Meta); err != nil {
		return nil, err
	}
	return out, f.copyIndexes(chunk, out, start)
}

// checkPages walks a chunk's page headers, so that a chunk that is cut short or overwritten is not copied.
func checkPages(pages []byte, entries int64) error {
	var r Reader
	r.Reset(inMemory(pages), &Chunk{Meta: ChunkMeta{StoredSize: int64(len(pages))}}, Leaf{})
	for entries > 0 {
		if _, err := r.nextPage(); err != nil {
			return err
		}
		if r.header.entries() < 0 {
			return errors.New("a page's header is damaged")
		}
		entries -= r.header.entries()
	}
	if entries < 0 {
		return errors.New("a column has more values than its footer says")
	}
	return nil
}

func inMemory(data []byte) *File { return &File{size: int64(len(data)), tail: data} }

// Pages decodes the chunk with a reader, and gives each page to use.
func (e *Encoded) Pages(r *Reader, leaf Leaf, use func(*Page) error) error {
	var page Page
	meta, pages := e.Meta, e.pages[0]
	if meta.DataOffset = 0; len(e.pages) > 1 {
		pages = bytes.Join(e.pages, nil)
	}
	for r.Reset(inMemory(pages), &Chunk{Meta: meta}, leaf); ; {
		_, err := r.Next(&page, 0)
		if err == io.EOF { //nolint:errorlint,staticcheck // only a bare EOF ends the chunk; a wrapped one is a failed read
			return nil
		} else if err == nil {
			err = use(&page)
		}
		if err != nil {
			return err
		}
	}
}

func measure(chunk *Encoded, leaf Leaf, grow func(bytes int) error) (Stats, error) {
	var meter Meter
	meter.Reset(leaf)
	err := chunk.Pages(&Reader{Grow: grow}, leaf, func(page *Page) error {
		meter.Add(page)
		return nil
	})
	return meter.Stats(), err
}

func (f *File) bloomOf(meta *ChunkMeta) ([]byte, error) {
	if meta.BloomOffset <= 0 {
		return nil, nil
	}
	length := int64(meta.BloomLength)
	if length == 0 {
		data, err := f.Bytes(meta.BloomOffset, min(64, f.size-meta.BloomOffset))
		if err != nil {
			return nil, err
		}
		var header format.BloomFilterHeader
		n, err := unmarshal(data, &header)
		if err != nil {
			return nil, fmt.Errorf("a bloom filter is damaged: %w", err)
		}
		length = int64(n) + int64(header.NumBytes)
	}
	return f.Bytes(meta.BloomOffset, length)
}

func (f *File) copyIndexes(chunk *Chunk, out *Encoded, start int64) error {
	if chunk.OffsetIndexLength == 0 {
		return nil
	}
	data, err := f.Bytes(chunk.OffsetIndexOffset, int64(chunk.OffsetIndexLength))
	if err != nil {
		return err
	}
	var offsets format.OffsetIndex
	if _, err := unmarshal(data, &offsets); err != nil {
		return fmt.Errorf("an offset index is damaged: %w", err)
	}
	out.locations = offsets.PageLocations
	shift(out.locations, -start)
	if chunk.ColumnIndexLength == 0 || out.Stats.NaNs > 0 {
		return nil
	}
	data, err = f.Bytes(chunk.ColumnIndexOffset, int64(chunk.ColumnIndexLength))
	out.columnIndex = bytes.Clone(data)
	return err
}
