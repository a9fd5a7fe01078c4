package table

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/manifest"
)

// unlistedManifests finds, in the folder of a snapshot's list, the manifests that the list may have lost: those that
// it does not name, that no later snapshot added, and that hold none of its files. It returns what each one holds.
func (t *Table) unlistedManifests(ctx context.Context, s *table.Snapshot, kind manifest.Kind) (amounts []manifest.Amount, example string, err error) {
	explained, live, err := t.explainedManifests(ctx, s)
	if err != nil {
		return nil, "", err
	}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readAhead)
	folder, _ := path.Split(s.ManifestList)
	for object, err := range t.Files.List(ctx, folder) {
		if err != nil {
			return nil, "", errors.Join(reads.Wait(), fmt.Errorf("listing %s: %w", folder, err))
		}
		name := path.Base(object.Path)
		if !strings.HasSuffix(name, ".avro") || strings.HasPrefix(name, "snap-") || explained[name] {
			continue
		}
		reads.Go(func() error {
			amount, err := t.holdsOthers(ctx, object.Path, kind, live)
			mu.Lock()
			defer mu.Unlock()
			if amount.Files > 0 {
				amounts, example = append(amounts, amount), max(example, object.Path)
			}
			return err
		})
	}
	err = reads.Wait()
	return amounts, example, err
}

// explainedManifests are the names of a snapshot's own manifests and of later ones. Live has a hash of each of its files.
func (t *Table) explainedManifests(ctx context.Context, s *table.Snapshot) (names map[string]bool, live map[uint64]bool, err error) {
	names, live = map[string]bool{}, map[uint64]bool{}
	var own []Manifest
	if err := t.WalkManifests(ctx, s, func([]byte) bool { return true }, func(m Manifest) { own = append(own, m) }); err != nil {
		return nil, nil, err
	}
	for _, m := range own {
		names[path.Base(m.Path)] = true
	}
	for _, later := range t.Metadata.Snapshots() {
		if later.SnapshotID == s.SnapshotID || later.TimestampMs < s.TimestampMs {
			continue
		}
		err := t.WalkManifests(ctx, &later, func(p []byte) bool { return !names[path.Base(string(p))] }, func(m Manifest) {
			if m.SnapshotID == later.SnapshotID || m.Sequence > s.SequenceNumber {
				names[path.Base(m.Path)] = true
			}
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
	}
	return names, live, t.ScanManifests(ctx, own, func(e *Entry) error {
		live[maphash.String(digestSeed, e.Path)] = true
		return nil
	})
}

// holdsOthers is what a file lists as live, if it is a manifest of the kind and none of that is in live.
func (t *Table) holdsOthers(ctx context.Context, file string, kind manifest.Kind, live map[uint64]bool) (amount manifest.Amount, err error) {
	data, err := t.Files.Read(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return amount, nil
	} else if err != nil {
		return amount, reading(file, err)
	}
	superseded := false
	unreadable := manifest.Read(data, manifest.Unlisted(kind), &manifest.Spec{}, func(e *Entry) {
		if e.Status != manifest.Deleted {
			amount = amount.Plus(manifest.Amount{Files: 1, Rows: e.Records})
			superseded = superseded || live[maphash.String(digestSeed, e.Path)]
		}
	})
	if superseded || unreadable != nil {
		amount = manifest.Amount{}
	}
	return amount, nil
}

// maxSums bounds the search for manifests that add up to a shortfall. Past it, some are taken to.
const maxSums = 1 << 18

// addsUpTo reports whether some of the amounts make exactly the wanted one, in those of its figures that are known.
// Failed commits leave manifests too, but only by chance ones that add up so.
func addsUpTo(amounts []manifest.Amount, wanted manifest.Amount) bool {
	known := func(a manifest.Amount) manifest.Amount {
		if wanted.Files == manifest.Unknown {
			a.Files = 0
		}
		if wanted.Rows == manifest.Unknown {
			a.Rows = 0
		}
		return a
	}
	target, sums, seen := known(wanted), []manifest.Amount{{}}, map[manifest.Amount]bool{}
	for _, amount := range amounts {
		for _, sum := range sums {
			sum = sum.Plus(known(amount))
			if sum == target || len(sums) > maxSums {
				return true
			}
			if sum.Files <= target.Files && sum.Rows <= target.Rows && !seen[sum] {
				sums, seen[sum] = append(sums, sum), true
			}
		}
	}
	return false
}
