package native

import (
	"bytes"
	"fmt"
	"io"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// fillRows is the size of the pages that are made up for a column that a file lacks.
const fillRows = 8192

// scanner yields one column of a segment in the table's schema, without its dropped rows.
// It keeps its buffers from one segment to the next.
type scanner struct {
	segment segment
	binding *binding
	// row is the position of the next row in the row group. nulls counts the segment's nulls, in dropped rows too.
	row, nulls int64

	reader parquet.Reader
	// meter measures the pages that start in the segment, as they were decoded.
	meter     parquet.Meter
	selector  parquet.Selector
	page      parquet.Page
	mask, def []byte
	zeros     []int32
	// converted holds the page's values, or the dictionary that convertedID names.
	converted   parquet.Values
	convertedID uint64
	inherited   parquet.Values
	value       []byte
}

func (s *scanner) reset(segment segment, b *binding) {
	s.segment, s.binding, s.row, s.nulls, s.convertedID = segment, b, 0, 0, 0
	s.mask = append(s.mask[:0], 1)
	if b.chunk >= 0 {
		s.reader.Reset(segment.File, &segment.group.Chunks[b.chunk], b.leaf)
		s.meter.Reset(b.leaf)
	} else {
		s.row = segment.lo
	}
	if b.absent {
		s.converted.Reset(b.target.leaf.Width)
		s.converted.Add(b.fill)
		s.convertedID = parquet.NewDictionary()
	}
}

// forget drops the references to the file, so that an idle scanner does not keep it in memory.
func (s *scanner) forget() {
	s.segment, s.binding, s.page.Stored = segment{}, nil, parquet.Stored{}
	s.reader.Reset(nil, nil, parquet.Leaf{})
	s.reader.Grow = nil
}

// next returns nil at the end. A page may be empty, and is valid until the next call.
func (s *scanner) next() (*parquet.Page, error) {
	more, err := s.read()
	if err == nil && more {
		err = s.conform()
	}
	if err != nil || !more {
		return nil, reading(s.segment.path(), err)
	}
	rows := int64(s.page.Rows())
	// The part of the page that is in the segment's range.
	lo, hi := min(rows, max(0, s.segment.lo-s.row)), min(rows, max(0, s.segment.hi-s.row))
	maxDef := s.binding.target.leaf.MaxDef
	if len(s.page.Rep) == 0 {
		s.nulls += hi - lo - int64(bytes.Count(s.page.Def[lo:hi], []byte{maxDef}))
	}
	s.inherit()

	if b := s.binding; s.segment.dropped == nil && s.segment.lo == 0 && s.segment.hi == s.segment.group.Rows {
		if s.row += rows; !b.verbatim() || iceberg.IsMetadataColumn(b.target.ID) {
			s.page.Stored = parquet.Stored{}
		}
		return &s.page, nil
	}
	carried := s.mask[len(s.mask)-1]
	s.mask = parquet.Fill(s.mask, int(1+rows), 1)
	if s.segment.dropped != nil && hi > lo {
		copy(s.mask[1+lo:1+hi], s.segment.dropped[s.row+lo-s.segment.lo:])
	} else {
		clear(s.mask[1+lo : 1+hi])
	}
	s.mask[0] = 0
	if len(s.page.Rep) > 0 && s.page.Rep[0] != 0 {
		s.mask[0] = carried
	}
	s.selector.Keep(&s.page, maxDef, s.mask)
	if b := s.binding; int64(len(s.page.Def)) != rows || !b.verbatim() || iceberg.IsMetadataColumn(b.target.ID) {
		s.page.Stored = parquet.Stored{}
	}
	s.row += rows
	return &s.page, nil
}

func (s *scanner) read() (bool, error) {
	b, end, total := s.binding, s.segment.hi, s.segment.group.Rows
	if b.chunk < 0 {
		s.def = parquet.Fill(s.def, int(min(fillRows, end-s.row)), b.fillLevel)
		s.page = parquet.Page{Def: s.def}
		if b.target.rep > 0 {
			s.page.Rep = make([]byte, len(s.def))
		}
		return len(s.def) > 0, nil
	}
	// In a repeated column, only the start of the next row shows that the last one is complete.
	if end < total && (s.row > end || s.row == end && b.leaf.MaxRep == 0) {
		return false, nil
	}
	skipped, err := decodePage(&s.reader, &s.page, s.segment.lo-s.row)
	if s.row += skipped; err == nil {
		return true, s.measure()
	} else if err != io.EOF { //nolint:errorlint // only a bare EOF ends the chunk; a wrapped one is a failed read
		return true, err
	}
	if s.row != total {
		return false, fmt.Errorf("column %s has %s, but its row group has %s", b.target.fullName, units.Count(s.row, "row"), units.Number(total))
	}
	return false, nil
}

// decodePage is a variable so that a test can show that a wrong decoder is caught.
var decodePage = (*parquet.Reader).Next

// measure adds the page to the segment's statistics, and checks them after its last page. A page that spans two
// segments counts only in the one where it starts.
func (s *scanner) measure() error {
	g := s.segment.group
	if s.row == 0 && len(s.page.Rep) > 0 && s.page.Rep[0] != 0 {
		return fmt.Errorf("column %s is damaged: it starts in the middle of a row", s.binding.target.fullName)
	}
	last := s.segment.hi == g.Rows
	if s.row < s.segment.lo || s.row >= s.segment.hi && !last {
		return nil
	}
	s.meter.Add(&s.page)
	if s.reader.Done() || !last && s.row+int64(s.page.Rows()) >= s.segment.hi {
		return s.segment.checkDecoded(s.binding, s.meter.Stats())
	}
	return nil
}

// conform gives the page the levels and the values of the target column.
func (s *scanner) conform() error {
	b, page := s.binding, &s.page
	if b.absent && b.chunk >= 0 {
		s.collapse()
	}
	if b.defs != nil {
		for i, level := range page.Def {
			page.Def[i] = b.defs[level]
		}
		if bytes.IndexByte(page.Def, forbidden) >= 0 {
			return outcome.Refuse(outcome.CodeUnreadableColumn, "the file has a null in column %s, where the table requires a value. Make the column optional, or rewrite the file without that null", b.target.fullName)
		}
	}
	if b.absent {
		s.zeros = parquet.Fill(s.zeros, bytes.Count(page.Def, []byte{b.target.leaf.MaxDef}), 0)
		page.Values, page.Indices, page.Dictionary = &s.converted, s.zeros, s.convertedID
		return nil
	}
	// A dictionary is checked and converted once, however many pages use it.
	fresh := page.Dictionary == 0 || page.Dictionary != s.convertedID
	s.convertedID = page.Dictionary
	if fresh && b.dispute != nil {
		if err := b.dispute.check(b.target, page.Values); err != nil {
			return err
		}
	}
	if b.convert == nil {
		return nil
	}
	if fresh {
		s.converted.Reset(b.target.leaf.Width)
		for i := range page.Values.Len() {
			var ok bool
			if s.value, ok = b.convert(s.value[:0], page.Values.At(i)); !ok {
				return conversionError(b)
			}
			s.converted.Add(s.value)
		}
	}
	page.Values = &s.converted
	return nil
}

// collapse turns the levels of the column that stands in for an absent one into one entry for each instance of
// their common ancestor.
func (s *scanner) collapse() {
	page, n := &s.page, 0
	for i, rep := range page.Rep {
		if rep <= s.binding.ancestorRep {
			page.Rep[n], page.Def[n] = rep, page.Def[i]
			n++
		}
	}
	switch {
	case len(page.Rep) > 0 && s.binding.target.rep > 0:
		page.Rep, page.Def = page.Rep[:n], page.Def[:n]
	case len(page.Rep) > 0:
		page.Rep, page.Def = nil, page.Def[:n]
	case s.binding.target.rep > 0:
		page.Rep = make([]byte, len(page.Def))
	}
}

// inherit writes out the row lineage that the file's rows take from their manifest entry.
func (s *scanner) inherit() {
	id, page := s.binding.target.ID, &s.page
	if s.segment.entry.FirstRowID == nil || !iceberg.IsMetadataColumn(id) {
		return
	}
	s.inherited.Reset(8)
	stored := 0
	for i, level := range page.Def {
		switch {
		case level == 1:
			s.inherited.Add(page.Value(stored))
			stored++
		case id == iceberg.RowIDFieldID:
			s.inherited.Data = le.AppendUint64(s.inherited.Data, uint64(*s.segment.entry.FirstRowID+s.segment.first+s.row+int64(i)))
		default:
			s.inherited.Data = le.AppendUint64(s.inherited.Data, uint64(s.segment.entry.Sequence))
		}
		page.Def[i] = 1
	}
	page.Values, page.Indices, page.Dictionary = &s.inherited, nil, 0
}

// cursor yields a column that is not repeated, a row at a time.
type cursor struct {
	scanner
	entry, values int
}

func (c *cursor) reset(segment segment, b *binding) {
	segment.dropped = nil
	c.scanner.reset(segment, b)
	c.page.Def, c.entry = nil, 0
}

// advance returns the next row's value, and whether it has one.
func (c *cursor) advance() ([]byte, bool, error) {
	for c.entry == len(c.page.Def) {
		page, err := c.next()
		if page == nil {
			if err == nil {
				err = reading(c.segment.path(), io.ErrUnexpectedEOF)
			}
			return nil, false, err
		}
		c.entry, c.values = 0, 0
	}
	c.entry++
	if c.page.Def[c.entry-1] != c.binding.target.leaf.MaxDef {
		return nil, false, nil
	}
	c.values++
	return c.page.Value(c.values - 1), true, nil
}
