package native

import (
	"slices"
	"testing"

	"icetender/internal/engine/native/parquet"
)

// SabotageDecoder has spoil change every page after it is decoded, for the length of the test.
func SabotageDecoder(t *testing.T, spoil func(*parquet.Page)) {
	sound := decodePage
	t.Cleanup(func() { decodePage = sound })
	decodePage = func(r *parquet.Reader, page *parquet.Page, skip int64) (int64, error) {
		skipped, err := sound(r, page, skip)
		if err == nil {
			spoil(page)
		}
		return skipped, err
	}
}

// SabotageMasks has spoil change every mask that drops a row, for the length of the test.
func SabotageMasks(t *testing.T, spoil func(dropped []byte)) {
	sound := markDeleted
	t.Cleanup(func() { markDeleted = sound })
	markDeleted = func(j *job, s *segment) {
		if sound(j, s); s.dropped != nil {
			spoil(s.dropped)
		}
	}
}

// SabotageMatches has the join miss the first row that it matches in each batch or, with more set, match one that it should not.
func SabotageMatches(t *testing.T, more bool) {
	sound := matchRows
	t.Cleanup(func() { matchRows = sound })
	matchRows = func(keys keyTable, rows []record) []record {
		if more {
			return rows
		}
		hits := sound(keys, rows)
		return hits[min(1, len(hits)):]
	}
}

// SabotageSort has the rows of one kind of column taken in the wrong order, for the length of the test.
func SabotageSort(t *testing.T, width int) {
	sound := takeRows
	t.Cleanup(func() { takeRows = sound })
	takeRows = func(v *parquet.Vector, rows []int32) *parquet.Page {
		if page := sound(v, rows); page.Values.Width != width {
			return page
		}
		rows = slices.Clone(rows)
		rows[0], rows[1] = rows[1], rows[0]
		return sound(v, rows)
	}
}
