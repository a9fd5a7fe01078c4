package parquet

import (
	"math"

	"github.com/parquet-go/parquet-go/format"
)

// Compressing is most of the work of merging small files, and gains little on a page of plain values that is
// not tiny. Such a page is still decoded, for its statistics and the checks, and then keeps its stored bytes.

const (
	// leastKeptRows is the smallest page that can be kept; keptLoss says whether it is. A page of fewer than 1,000
	// values is merged with others, since readers pay for each page.
	leastKeptRows = 1000
	// pageOverhead is about what a page takes in its header and in the page indexes.
	pageOverhead = 64
)

func (w *Writer) keepable(page *Page) bool {
	return !w.Recompress && page.Stored.Body != nil && page.Stored.Codec == w.Codec.ID && len(page.Def) >= leastKeptRows
}

func (w *Writer) keptSize(page *Page) float64 {
	if !w.keepable(page) {
		return math.Inf(1)
	}
	return float64(len(page.Stored.Body) + pageOverhead)
}

// keep ends the open page, and adds this one after it.
func (w *Writer) keep(page *Page) error {
	if len(w.def) > 0 {
		if err := w.flush(false); err != nil {
			return err
		}
	}
	data, err := w.frame(page.Stored.Body, page.Stored.RawSize, dataPage(len(page.Def), format.Plain))
	if err != nil {
		return err
	}
	w.countPlain(page.Values)
	w.addPage(data, w.measure(page), len(page.Def))
	return nil
}
