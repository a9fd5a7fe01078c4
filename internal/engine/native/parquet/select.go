package parquet

import (
	"bytes"

	"github.com/parquet-go/bitpack/unsafecast"
)

// Selector takes rows out of pages. Its zero value is ready to use.
type Selector struct{ values Values }

// Rows counts the rows that start in the page.
func (p *Page) Rows() int {
	if len(p.Rep) == 0 {
		return len(p.Def)
	}
	return count(p.Rep, 0)
}

// Keep leaves in the page only the rows whose byte in drop is 0. drop has a byte for each row that starts in
// the page, after one for the row that an earlier page started.
func (s *Selector) Keep(page *Page, maxDef byte, drop []byte) {
	if count(drop, 0) == len(drop) {
		return
	}
	if page.Dictionary == 0 {
		// What is kept moves to the front of the page's own memory.
		s.values = *page.Values
		s.values.Reset(s.values.Width)
	}
	if len(page.Rep) > 0 {
		s.keepNested(page, maxDef, drop)
	} else {
		s.keepFlat(page, maxDef, drop[1:])
	}
	if page.Dictionary == 0 {
		page.Values = &s.values
	}
}

func (s *Selector) keepFlat(page *Page, maxDef byte, drop []byte) {
	dense := count(page.Def, maxDef) == len(page.Def)
	if width := page.Values.Width; dense && (page.Dictionary != 0 || width == 4 || width == 8) {
		var n int
		switch {
		case page.Dictionary != 0:
			n = sift(page.Indices, drop)
			page.Indices = page.Indices[:n]
		case width == 4:
			n = sift(unsafecast.Slice[uint32](page.Values.Data), drop)
			s.values.Data = page.Values.Data[:4*n]
		default:
			n = sift(unsafecast.Slice[uint64](page.Values.Data), drop)
			s.values.Data = page.Values.Data[:8*n]
		}
		page.Def = page.Def[:n]
		return
	}
	var entries, indices, value int
	for at := 0; at < len(drop); at++ {
		run := bytes.IndexByte(drop[at:], 1)
		if run < 0 {
			run = len(drop) - at
		}
		values := run
		if !dense {
			values = count(page.Def[at:at+run], maxDef)
			copy(page.Def[entries:], page.Def[at:at+run])
		}
		if page.Dictionary != 0 {
			indices += copy(page.Indices[indices:], page.Indices[value:value+values])
		} else {
			s.values.addRange(page.Values, value, value+values)
		}
		entries, value, at = entries+run, value+values, at+run
		if at < len(drop) && page.Def[at] == maxDef {
			value++
		}
	}
	page.Def, page.Indices = page.Def[:entries], page.Indices[:indices]
}

// sift moves the values whose byte in drop is 0 to the front, and counts them. It has no branch to mispredict.
func sift[T any](values []T, drop []byte) (n int) {
	for i, dropped := range drop[:len(values)] {
		values[n] = values[i]
		n += int(1 - dropped)
	}
	return n
}

func (s *Selector) keepNested(page *Page, maxDef byte, drop []byte) {
	var row, entries, indices, value int
	for at, def := range page.Def {
		if page.Rep[at] == 0 {
			row++
		}
		if drop[row] == 0 {
			page.Rep[entries], page.Def[entries] = page.Rep[at], def
			entries++
			if def == maxDef && page.Dictionary != 0 {
				page.Indices[indices] = page.Indices[value]
				indices++
			} else if def == maxDef {
				s.values.Add(page.Values.At(value))
			}
		}
		if def == maxDef {
			value++
		}
	}
	page.Rep, page.Def, page.Indices = page.Rep[:entries], page.Def[:entries], page.Indices[:indices]
}
