package expiry

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/table"
)

// lastAsHead is, for each snapshot that the snapshot log names, the time at which main last moved away from it.
// After a rollback or a fast-forward that is later than any snapshot's own time.
func lastAsHead(metadata icetable.Metadata) map[int64]int64 {
	times := map[int64]int64{}
	log := slices.Collect(metadata.SnapshotLogs())
	for i := 1; i < len(log); i++ {
		times[log[i-1].SnapshotID] = log[i].TimestampMs
	}
	return times
}

// formerHeads returns the snapshots that were the heads of branches other than main at the retention cut-off, each with
// the last time at which it is known to have been one. No log records when such a branch was dropped or reset, so they
// are read from the metadata file that was current then, or else from the oldest one that still exists.
func formerHeads(ctx context.Context, t *table.Table, r rules, now int64) (map[int64]int64, error) {
	versions := slices.Collect(t.Metadata.PreviousFiles())
	for i, version := range versions {
		end := t.Metadata.LastUpdatedMillis()
		if i+1 < len(versions) {
			end = versions[i+1].TimestampMs
		}
		if now-end > r.maxAge {
			continue
		}
		then, err := catalog.ReadVersion(ctx, t.Files, version.MetadataFile)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, icetable.ErrInvalidMetadata) {
			continue
		} else if err != nil {
			return nil, err
		}
		heads := map[int64]int64{}
		for name, ref := range then.Metadata.Refs() {
			if name != icetable.MainBranch && ref.SnapshotRefType == icetable.BranchRef && now-end <= or(ref.MaxSnapshotAgeMs, r.maxAge) &&
				!agedOut(then.Metadata.SnapshotByID(ref.SnapshotID), ref, r, now) {
				heads[ref.SnapshotID] = end
			}
		}
		return heads, nil
	}
	return nil, nil
}

// agedOut reports whether a ref is past the age at which its owner has said that it may go.
func agedOut(head *icetable.Snapshot, ref icetable.SnapshotRef, r rules, now int64) bool {
	return now-head.TimestampMs > or(ref.MaxRefAgeMs, r.maxRefAge)
}
