package verify

import (
	"cmp"
	"context"

	"icetender/internal/iceberg/table"
	"icetender/internal/model/run"
)

// rechecks bounds how often a table that keeps changing is looked at again.
const rechecks = 3

// Current checks a table as it is now. Expiry may delete the files of a snapshot while they are being checked, so damage
// counts only once it has been found in the version that the catalog has afterwards too.
func Current(ctx context.Context, t *table.Table, depth Depth, report func(phase string, files, bytes run.Figure)) (*Report, error) {
	x := NewExaminer(depth, nil, report)
	for try := 0; ; try++ {
		r, err := x.Table(ctx, t)
		if err == nil && len(r.Snapshots)+len(r.Flaws) == 0 || try == rechecks {
			return r, err
		}
		next, unloaded := t.Reload(ctx)
		if unloaded != nil || next == t {
			return r, cmp.Or(err, unloaded)
		}
		t = next
	}
}
