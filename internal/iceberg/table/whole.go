package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Avro has no end marker, so a manifest list that is cut between two blocks reads as a whole one with fewer files.
// It is held against three witnesses: the snapshot's totals, its parent's list, and the manifests in the metadata folders.
// No one of them is enough, since some writers keep no totals or wrong ones, and parents expire.

// acceptProperty holds the ids of snapshots whose lists the table's owner vouches for.
const acceptProperty = "icetender.unsafe-accept-snapshots"

var kinds = [...]manifest.Kind{DataManifests, DeleteManifests}

// stated is what a snapshot's summary says of one kind of file. What it does not say is manifest.Unknown.
type stated struct {
	total, added manifest.Amount
	removed      int64
}

func statedBy(s *table.Snapshot, kind manifest.Kind) stated {
	summary := orZero(s.Summary).Properties
	figure := func(keys ...string) int64 {
		sum := int64(manifest.Unknown)
		for _, key := range keys {
			if n, err := strconv.ParseInt(summary[key], 10, 64); err == nil && n >= 0 {
				sum = max(sum, 0) + n
			}
		}
		return sum
	}
	if kind == DataManifests {
		return stated{
			total:   manifest.Amount{Files: figure("total-data-files"), Rows: figure("total-records")},
			added:   manifest.Amount{Files: figure("added-data-files"), Rows: figure("added-records")},
			removed: figure("deleted-data-files"),
		}
	}
	return stated{
		total:   manifest.Amount{Files: figure("total-delete-files"), Rows: figure("total-position-deletes", "total-equality-deletes")},
		added:   manifest.Amount{Files: figure("added-delete-files"), Rows: figure("added-position-deletes", "added-equality-deletes")},
		removed: figure("removed-delete-files"),
	}
}

// listing is a snapshot with the tally of its manifest list.
type listing struct {
	*table.Snapshot
	tally manifest.Tally
}

// agrees reports whether a total confirms the list. Losing a manifest would have lowered both. A total of zero
// confirms nothing unless a cure counted it, since some writers put zero everywhere.
func (l listing) agrees(kind manifest.Kind) bool {
	total, live := statedBy(l.Snapshot, kind).total, l.tally.Live[kind]
	if live.Files == 0 {
		summary := orZero(l.Summary).Properties
		ours := summary[SummaryCure]+summary[SummaryDropped] != ""
		return total.Files == 0 && (ours || kind == DeleteManifests && l.agrees(DataManifests))
	}
	return total.Files == live.Files || total.Rows == live.Rows
}

// shortfall is what the totals have and the list lacks, or zero. A figure that is not known is manifest.Unknown.
func (l listing) shortfall(kind manifest.Kind) manifest.Amount {
	return excess(statedBy(l.Snapshot, kind).total, l.tally.Live[kind])
}

// excess is zero unless every figure that is stated is above the one that was found, as a lost manifest would make it.
func excess(stated, found manifest.Amount) manifest.Amount {
	more := stated.Minus(found)
	if stated.Files == manifest.Unknown {
		more.Files = manifest.Unknown
	} else if more.Files <= 0 {
		return manifest.Amount{}
	}
	if stated.Rows <= 0 {
		more.Rows = manifest.Unknown
	} else if more.Rows <= 0 {
		return manifest.Amount{}
	}
	if max(more.Files, more.Rows) <= 0 {
		return manifest.Amount{}
	}
	return more
}

// lost counts the parent's files that the list lacks, where the snapshot's writer would have recorded their removal.
func (l listing) lost(parent listing, kind manifest.Kind) int64 {
	says, own := statedBy(l.Snapshot, kind), l.tally
	added := own.Added[kind].Files
	if says.added.Files != manifest.Unknown {
		// Some writers mark the entries that they merge as added.
		added = min(added, says.added.Files)
	}
	removed := max(own.Deleted[kind].Files, says.removed)
	lost := parent.tally.Live[kind].Files + added - removed - own.Live[kind].Files

	operation := orZero(l.Snapshot.Summary).Operation
	counts := max(statedBy(l.Snapshot, DataManifests).added.Files, statedBy(l.Snapshot, DeleteManifests).added.Files) > 0
	keepsSome := own.Live != own.Added
	grown := l.shortfall(kind).Files - max(parent.shortfall(kind).Files, 0)
	switch {
	case operation == table.OpAppend, removed > 0, counts && keepsSome, grown >= lost && grown > 0, own.EndsOnFullBlock:
	case operation == table.OpReplace && kind == DataManifests && parent.tally.Live[DeleteManifests].Files == 0 &&
		own.Live[kind].Rows < parent.tally.Live[kind].Rows:
	default:
		// An overwrite may drop manifests and say nothing.
		return 0
	}
	return max(lost, 0)
}

// CheckList fails if a snapshot's manifest list has lost some of its manifests. A loss that the snapshot only
// inherited is found by checking the ancestor that had it first.
func (t *Table) CheckList(ctx context.Context, s *table.Snapshot) error {
	if s == nil || s.ManifestList == "" || t.accepts(s) {
		return nil
	}
	if _, checked := t.catalog.whole.Load(s.ManifestList); checked {
		return nil
	}
	l, err := t.listingOf(ctx, s)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		if l.agrees(kind) || kind == DeleteManifests && t.Metadata.Version() == 1 {
			continue
		}
		evidence, err := t.evidenceOfCut(ctx, l, kind)
		if err != nil {
			return err
		}
		if evidence != "" {
			cause := fmt.Errorf("it has %s, and %s", units.Count(l.tally.Live[kind].Files, [...]string{"data file", "delete file"}[kind]), evidence)
			return &Damaged{s.ManifestList, cause, outcome.Fail(outcome.CodeManifestUnreadable, "the manifest list %s is cut short: %v. Run %s or, if you know the list to be whole, add the id of its snapshot, %d, to the table property %s",
				s.ManifestList, cause, RepairCommand(t.Name), s.SnapshotID, acceptProperty)}
		}
	}
	t.catalog.whole.Store(s.ManifestList, true)
	return nil
}

func (t *Table) accepts(s *table.Snapshot) bool {
	ids := strings.FieldsFunc(t.Properties()[acceptProperty], func(r rune) bool { return r == ',' || r == ' ' })
	return slices.Contains(ids, strconv.FormatInt(s.SnapshotID, 10))
}

// evidenceOfCut asks the other witnesses about a list that the totals do not confirm. It returns "" if the list is whole.
func (t *Table) evidenceOfCut(ctx context.Context, l listing, kind manifest.Kind) (string, error) {
	says := statedBy(l.Snapshot, kind)
	if l.tally.Manifests == 0 && says.added.Files > 0 {
		return fmt.Sprintf("the snapshot added %d", says.added.Files), nil
	}
	parent, known, err := t.witness(ctx, t.ParentOf(l.Snapshot))
	if err != nil {
		return "", err
	}
	missing := excess(says.added, l.tally.Added[kind])
	if known {
		if lost := l.lost(parent, kind); lost > 0 {
			return fmt.Sprintf("lacks %d of its parent's that the snapshot did not remove", lost), nil
		}
	} else if short := l.shortfall(kind); short != (manifest.Amount{}) {
		missing = short
	}
	anyAmount := !known && l.tally.EndsOnFullBlock
	if missing == (manifest.Amount{}) && !anyAmount {
		return "", nil
	}
	unlisted, example, err := t.unlistedManifests(ctx, l.Snapshot, kind)
	if err != nil || len(unlisted) == 0 || !anyAmount && !addsUpTo(unlisted, missing) {
		return "", err
	}
	return "the rest are in manifests that it does not name, such as " + example, nil
}

// CheckLineage checks a snapshot's list, and the one in which its shortfall against the totals first appeared: a writer
// that appends to a cut list carries the loss on, and the totals too.
func (t *Table) CheckLineage(ctx context.Context, s *table.Snapshot) error {
	if err := t.CheckList(ctx, s); err != nil || s == nil || s.ManifestList == "" || t.accepts(s) {
		return err
	}
	own, err := t.listingOf(ctx, s)
	for _, kind := range kinds {
		if err != nil || own.shortfall(kind) == (manifest.Amount{}) {
			continue
		}
		ancestors := slices.Collect(t.Ancestry(s))
		since := sort.Search(len(ancestors), func(i int) bool {
			ancestor, known, unread := t.witness(ctx, ancestors[i])
			err = errors.Join(err, unread)
			return !known || ancestor.shortfall(kind) != own.shortfall(kind)
		})
		if err == nil {
			err = t.CheckList(ctx, ancestors[since-1])
		}
	}
	return err
}

// witness is an ancestor's listing. One that is gone or damaged has nothing to tell of its descendants.
func (t *Table) witness(ctx context.Context, s *table.Snapshot) (l listing, known bool, err error) {
	if s == nil {
		return l, false, nil
	}
	l, err = t.listingOf(ctx, s)
	if errors.Is(err, fs.ErrNotExist) || outcome.CodeOf(err) == outcome.CodeManifestUnreadable {
		return l, false, nil
	}
	return l, err == nil, err
}

// listingOf reads a snapshot's list only if this run has not, or if the list has no counts.
func (t *Table) listingOf(ctx context.Context, s *table.Snapshot) (listing, error) {
	if tally, known := t.catalog.tallies.Load(s.ManifestList); known {
		return listing{s, tally.(manifest.Tally)}, nil
	}
	list, err := t.ListOf(ctx, s)
	if err != nil {
		return listing{}, err
	}
	if tally, known := t.catalog.tallies.Load(s.ManifestList); known {
		return listing{s, tally.(manifest.Tally)}, nil
	}
	tally := manifest.Tally{SnapshotID: s.SnapshotID}
	for i := range list {
		if err := t.count(ctx, &list[i]); err != nil {
			return listing{}, err
		}
		tally.Add(&list[i])
	}
	if s.ManifestList != "" {
		t.catalog.tallies.Store(s.ManifestList, tally)
	}
	return listing{s, tally}, nil
}

// count fills in the counts that a list of format 1 may leave out.
func (t *Table) count(ctx context.Context, m *Manifest) error {
	if m.Counted() {
		return nil
	}
	var counts [2][3]int64
	if known, ok := t.catalog.counts.Load(m.Path); ok {
		counts = known.([2][3]int64)
	} else if err := t.Entries(ctx, m, func(e *Entry) { counts[0][e.Status]++; counts[1][e.Status] += e.Records }); err != nil {
		return err
	}
	t.catalog.counts.Store(m.Path, counts)
	m.Files, m.Rows = counts[0], counts[1]
	return nil
}

// counted is a copy of a list in which every manifest has its counts.
func (t *Table) counted(ctx context.Context, list []Manifest) ([]Manifest, error) {
	list = slices.Clone(list)
	for i := range list {
		if err := t.count(ctx, &list[i]); err != nil {
			return nil, err
		}
	}
	return list, nil
}
