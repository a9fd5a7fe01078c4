package ownership

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
)

const (
	// raceTime is the most that may lie between a commit that lost a race and the one that won it. Writers load the
	// table again just before they commit, so the two are moments apart, and the rest allows for their clocks.
	raceTime = clockSkew
	// clockSkew is how far writers' clocks may differ, as Iceberg's Java library has it.
	clockSkew = time.Minute
	// landingTime is how long a metadata file that has just been written is given to become the table's.
	landingTime = 2 * time.Second
)

// knownVersions is the versions that catalogs vouch for: those in the table's log, and in those of its indexed twins.
type knownVersions struct {
	// at is keyed by identity.
	at map[string]logged
	// numbers counts them by the numbers in their names.
	numbers map[int]int
	// first is the least number in the table's own log, and firstMs the time of its oldest version.
	first   int
	firstMs int64
}

type logged struct {
	// nextMs is the time of the version after it, or 0 for a table's current one.
	nextMs int64
	own    bool
}

func (in *inquiry) knownVersions() knownVersions {
	l := knownVersions{at: map[string]logged{}, numbers: map[int]int{}, first: math.MaxInt}
	// The table itself comes last, so that its own times stand.
	for _, t := range append(slices.Clone(in.relatives), in.current) {
		if t.Metadata.TableUUID() != in.Table.Metadata.TableUUID() {
			continue
		}
		log := append(slices.Collect(t.Metadata.PreviousFiles()), icetable.MetadataLogEntry{MetadataFile: t.Location, TimestampMs: t.Metadata.LastUpdatedMillis()})
		for i, version := range log {
			id, number, entry := in.ids.Of(version.MetadataFile), numberOf(version.MetadataFile), logged{own: t == in.current}
			if _, again := l.at[id]; !again {
				l.numbers[number]++
			}
			if i+1 < len(log) {
				entry.nextMs = log[i+1].TimestampMs
			}
			if l.at[id] = entry; entry.own {
				l.first, l.firstMs = min(l.first, number), log[0].TimestampMs
			}
		}
	}
	return l
}

// choose picks the strays to read in full: each that may be the newest version of some table, and those with the next
// number, which show whether it is. Before the log's first version, a stray can be a newest one only where its number is
// more common than the next. With all set, the other strays are returned too, so that their UUIDs can be read.
func (l knownVersions) choose(strays []stray, all bool) []stray {
	byNumber, last := map[int][]*stray{}, -1
	for i := range strays {
		file := &strays[i]
		if byNumber[file.number] = append(byNumber[file.number], file); file.number < l.first {
			last = max(last, file.number)
		}
	}
	count := func(number int) int { return len(byNumber[number]) + l.numbers[number] }
	for number, files := range byNumber {
		old := 0 <= number && number < l.first
		lostRace := len(files) == 2 && count(number-1) <= 1 && count(number+1) == 1 && files[0].Modified.Sub(files[1].Modified).Abs() < raceTime
		if old && number != last && (count(number) <= count(number+1) || lostRace) {
			continue
		}
		for _, file := range files {
			file.whole, file.end = true, true
		}
		for _, witness := range byNumber[number+1] {
			witness.whole = true
		}
	}
	return slices.DeleteFunc(strays, func(file stray) bool { return !file.whole && !all })
}

// checkOwnVersions examines the strays that have the table's UUID. A stray that is one commit away from a known version
// is a commit that failed or is in flight, or a copy that was written once. Two commits away, another catalog is writing.
func (in *inquiry) checkOwnVersions(ctx context.Context, l knownVersions, strays []stray) error {
	// heirs has, for each version in a stray's log, the highest number of such a stray.
	heirs := map[string]int{}
	for _, file := range strays {
		for _, version := range file.Log {
			id := in.ids.Of(version.MetadataFile)
			heirs[id] = max(heirs[id], file.number)
		}
	}
	t := in.current
	for _, file := range strays {
		if _, continued := heirs[file.id]; continued || !file.end {
			continue
		}
		ours := func(version icetable.MetadataLogEntry) bool {
			id := in.ids.Of(version.MetadataFile)
			return l.at[id].own || file.number >= 0 && heirs[id] > file.number
		}
		var parent icetable.MetadataLogEntry
		if len(file.Log) > 0 {
			parent = file.Log[len(file.Log)-1]
		}
		from, isKnown := l.at[in.ids.Of(parent.MetadataFile)]
		// Every version since the log's first is known, so an unknown parent from that time belongs to another catalog.
		if len(file.Log) > 0 && !isKnown && !ours(parent) && (slices.ContainsFunc(file.Log, ours) || parent.TimestampMs > l.firstMs+clockSkew.Milliseconds()) {
			return outcome.Refuse(outcome.CodeAmbiguousState, "%s continues the history of %s, but the catalog is at %s, so the table may be written through another catalog too: 0 files were deleted. Add that catalog to the configuration or, if the copy was dropped, add %s to %s",
				file.Path, t.Name, t.Location, file.UUID, IgnoreTables)
		}
		var err error
		switch {
		case file.UpdatedMs < l.firstMs && !from.own:
		case isKnown && from.nextMs == 0, file.number > numberOf(t.Location) && file.UpdatedMs > t.Metadata.LastUpdatedMillis():
			err = in.sparePending(ctx, file, parent)
		case len(file.Log) > 0 && time.UnixMilli(file.UpdatedMs).Sub(time.UnixMilli(cmp.Or(from.nextMs, l.firstMs))).Abs() > raceTime:
			if !in.isFailedCommit(ctx, file, parent) {
				err = in.spareVersion(ctx, file, "is a version that this catalog never had, and may belong to a copy of the table in another catalog", false)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sparePending keeps what a version ahead of the catalog reaches. For expiry that is every file, so it first gives a
// commit in flight a moment to land, and passes over one of our own, which expiry's commit is about to make void.
func (in *inquiry) sparePending(ctx context.Context, file stray, parent icetable.MetadataLogEntry) error {
	if !in.orphans && in.isFailedCommit(ctx, file, parent) {
		return nil
	}
	if !in.orphans && in.Now.Sub(file.Modified) < clockSkew {
		select {
		case <-time.After(landingTime):
		case <-ctx.Done():
		}
		if current, err := in.current.Reload(ctx); err != nil || current != in.current {
			return err // It has landed, or lost.
		}
	}
	return in.spareVersion(ctx, file, "is newer than the catalog's version", true)
}

// isFailedCommit reports whether a version is known to be no copy. Either it is a rewrite that icetender failed to
// commit, or its writer tried again and the table now has its snapshot.
func (in *inquiry) isFailedCommit(ctx context.Context, file stray, parent icetable.MetadataLogEntry) bool {
	version, err := in.Table.ReadVersion(ctx, file.Path)
	if err != nil {
		return false
	}
	head := version.Metadata.CurrentSnapshot()
	if head == nil || head.TimestampMs < parent.TimestampMs {
		return false
	}
	if landed := in.current.Metadata.SnapshotByID(head.SnapshotID); landed != nil {
		// Each try writes a manifest list of its own, and keeps the snapshot's id.
		return landed.ManifestList != head.ManifestList && landed.SequenceNumber > head.SequenceNumber
	}
	return head.Summary != nil && head.Summary.Properties[table.SummaryRun] != ""
}
