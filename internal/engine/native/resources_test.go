package native

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"icetender/internal/iceberg/manifest"
)

func TestDeleteFilesCountTowardsTheMemoryBudget(t *testing.T) {
	files := func(n int, content manifest.Content, size int64) []*manifest.Entry {
		return slices.Repeat([]*manifest.Entry{{File: manifest.File{Content: content, Size: size, Records: size / 10}}}, n)
	}
	// atOnce is how many such groups may run together.
	atOnce := func(g Group) (n int) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			for ; ; n++ {
				release, err := ofProcess.reserve(ctx, ofProcess.footprint(g, 16))
				if err != nil {
					return
				}
				defer release()
			}
		})
		return n
	}
	plain := Group{Inputs: files(589, manifest.Data, 1<<20)}
	heavy := Group{Inputs: plain.Inputs, Deletes: append(files(585, manifest.EqualityDeletes, 1<<30), files(271, manifest.PositionDeletes, 1<<30)...)}
	if a, b := atOnce(plain), atOnce(heavy); a != 2 || b != 1 {
		t.Errorf("%d groups run at once, and %d with huge deletes; want 2 and 1", a, b)
	}
}
