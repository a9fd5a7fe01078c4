package table

import (
	"context"
	"errors"
	"hash/maphash"

	"icetender/internal/iceberg/manifest"
)

// Totals sum up the live files of some manifests.
type Totals struct {
	DataFiles, Records, DeleteFiles int64
	// Digest is equal, within one process, for the same files with the same partitions and sequence numbers.
	Digest uint64
}

// ErrExpired says that a snapshot is no longer in the table.
var ErrExpired = errors.New("the snapshot has expired")

// Compare reads, from storage, what a snapshot changed: the totals of the manifests that only its parent has,
// and of those that only it has. It fails with ErrExpired if either snapshot is gone.
func (t *Table) Compare(ctx context.Context, snapshotID int64) (before, after Totals, err error) {
	s := t.Metadata.SnapshotByID(snapshotID)
	if s == nil || s.ParentSnapshotID == nil || t.Metadata.SnapshotByID(*s.ParentSnapshotID) == nil {
		return before, after, ErrExpired
	}
	old, err := t.sharedManifests(ctx, t.Metadata.SnapshotByID(*s.ParentSnapshotID))
	if err != nil {
		return before, after, err
	}
	list, err := t.sharedManifests(ctx, s)
	if err != nil {
		return before, after, err
	}
	if before, err = t.total(ctx, Except(old, list)); err != nil {
		return before, after, err
	}
	after, err = t.total(ctx, Except(list, old))
	return before, after, err
}

var digestSeed = maphash.MakeSeed()

// essence is what a rewrite of a manifest must keep of an entry.
type essence struct {
	Identity
	content       manifest.Content
	records, size int64
	referenced    string
}

func essenceOf(e *Entry) essence {
	return essence{IdentityOf(e), e.Content, e.Records, e.Size, e.ReferencedDataFile}
}

func (t *Table) total(ctx context.Context, list []Manifest) (sum Totals, err error) {
	err = t.ScanManifests(ctx, list, func(e *Entry) error {
		sum.Digest += maphash.Comparable(digestSeed, essenceOf(e))
		if e.Content == manifest.Data {
			sum.DataFiles++
			sum.Records += e.Records
		} else {
			sum.DeleteFiles++
		}
		return nil
	})
	return sum, err
}
