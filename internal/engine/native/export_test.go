package native

import (
	"context"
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
	markDeleted = func(ctx context.Context, j *job, segments []segment) error {
		err := sound(ctx, j, segments)
		for _, s := range segments {
			if s.dropped != nil {
				spoil(s.dropped)
			}
		}
		return err
	}
}
