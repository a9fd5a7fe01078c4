package orphan

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/catalog"
	"icetender/internal/chain"
	"icetender/internal/reach"
	"icetender/internal/run"
	"icetender/internal/storage"
)

const (
	// maxStrays bounds the old metadata files that one run opens.
	maxStrays = 20_000
	// wholesInFlight is how many are read to their end at once. One can take many megabytes.
	wholesInFlight = 4
)

// stray is a metadata file that the table's log does not name. Most are its own past versions and failed commits.
// The rest are the only sign of a table that this catalog does not know.
type stray struct {
	storage.Object
	reach.Head
}

// meetStrays reads whose each stray is.
func (s *survey) meetStrays(ctx context.Context) error {
	t, history := s.table, map[string]bool{}
	oldest := -1
	for i, path := range reach.History(t) {
		history[s.live.Identity(path)] = true
		if version, numbered := reach.Version(path); i == 0 && numbered {
			oldest = version
		}
	}
	strays := s.ration(s.nearStrays(history))
	wholes := make(chan struct{}, wholesInFlight)
	err := reach.Each(ctx, strays, reach.InFlight, func(ctx context.Context, file *stray) (err error) {
		// A version from before the log's first cannot be ahead of the table, so its UUID is all that matters.
		version, numbered := reach.Version(file.Path)
		whole := !numbered || version >= oldest
		if whole {
			wholes <- struct{}{}
			defer func() { <-wholes }()
		}
		if file.Head, err = reach.ReadHead(ctx, t.Files, file.Path, whole); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, file := range strays {
		switch {
		case !file.Valid || s.ignores(file.UUID):
		case file.UUID != t.Metadata.TableUUID():
			err = s.meetForeign(ctx, file)
		default:
			err = s.meetOwn(ctx, file, history)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nearStrays leaves out the strays in a metadata folder further down, which marks another table unread.
func (s *survey) nearStrays(history map[string]bool) (near []stray) {
	own := reach.Folder(reach.MetadataFolder(s.table.Metadata))
	for _, object := range s.strays {
		id := s.identity(object.Path)
		home := reach.HomeOf(id)
		switch {
		case history[id] || s.inOther(id):
		case home != s.home && strings.HasPrefix(id, home+"metadata/") && own != home+"metadata/":
			s.others[home] = true
		default:
			near = append(near, stray{Object: object})
		}
	}
	return near
}

// ration holds a run to maxStrays old strays. Until all have been read, nothing else is known to be an orphan.
func (s *survey) ration(strays []stray) []stray {
	slices.SortFunc(strays, func(a, b stray) int { return a.Modified.Compare(b.Modified) })
	age := s.options.Duration(olderThan)
	old := slices.DeleteFunc(slices.Clone(strays), func(file stray) bool { return !s.isOld(file.Object, age) })
	if len(old) <= maxStrays {
		return strays
	}
	s.left = new(run.Because("more-metadata", "%d old metadata files must each be read before other orphans can go, and one run takes %d; the next run goes on", len(old), maxStrays))
	s.orphans = s.orphans[:0]
	for _, file := range old[:maxStrays] {
		s.orphans = append(s.orphans, chain.File{Path: file.Path, Size: file.Size, Kind: reach.Orphan})
	}
	return old[:maxStrays]
}

func (s *survey) ignores(id uuid.UUID) bool {
	return slices.ContainsFunc(s.options.List(ignoreTables), func(text string) bool {
		ignored, err := uuid.Parse(text)
		return err == nil && ignored == id
	})
}

// meetForeign spares a table that lies wholly below this one, and refuses for any other.
func (s *survey) meetForeign(ctx context.Context, file stray) error {
	if home := reach.HomeOf(s.identity(file.Path)); home != s.home {
		if s.others[home] {
			return nil
		}
		head, err := reach.ReadHead(ctx, s.table.Files, file.Path, true)
		if err != nil {
			return err
		}
		if location := reach.Folder(head.Location); head.Location != "" && location != s.home {
			s.others[home], s.others[location] = true, true
			return nil
		}
	}
	return run.Refuse(codeShared, "%s is the metadata of another table, %s, whose files may be among the %d that %s does not name: 0 files were deleted. If that table was dropped, add its UUID to %s",
		file.Path, file.UUID, len(s.orphans), s.table.Name, ignoreTables)
}

// meetOwn looks for a future that the catalog does not know. A commit that failed, or is in flight, is one step
// off the table's history. Two steps are a writer that commits elsewhere.
func (s *survey) meetOwn(ctx context.Context, file stray, history map[string]bool) error {
	t := s.table
	inHistory := func(entry table.MetadataLogEntry) bool { return history[s.live.Identity(entry.MetadataFile)] }
	parent := ""
	if len(file.Log) > 0 {
		last := file.Log[len(file.Log)-1]
		if parent = s.live.Identity(last.MetadataFile); !inHistory(last) && slices.ContainsFunc(file.Log, inHistory) {
			return run.Refuse(codeAmbiguous, "%s continues the history of %s, but the catalog is at %s, so the table may be written through another catalog too: 0 files were deleted. If that copy was dropped, add %s to %s",
				file.Path, t.Name, t.Location, file.UUID, ignoreTables)
		}
	}
	version, _ := reach.Version(file.Path)
	current, numbered := reach.Version(t.Location)
	if parent != s.live.Identity(t.Location) && (!numbered || version <= current || file.UpdatedMs <= t.Metadata.LastUpdatedMillis()) {
		return nil
	}
	err := s.keepAhead(ctx, file.Path)
	_, worded := errors.AsType[*run.Ending](err)
	if worded || errors.Is(err, fs.ErrNotExist) {
		return run.Refuse(codeAmbiguous, "%s is newer than %s, where the catalog has %s, and what it needs is not known: %v. 0 files were deleted",
			file.Path, t.Location, t.Name, err)
	}
	s.extra = append(s.extra, file.Path+" is newer than the catalog's version, so all that it names is kept")
	return err
}

func (s *survey) keepAhead(ctx context.Context, path string) error {
	s.live.Keep(path)
	version, err := catalog.ReadVersion(ctx, s.table.Files, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return run.Fail(catalog.CodeMetadata, "%v", err)
	}
	metadata := version.Metadata
	for _, file := range reach.StatisticsFiles(metadata) {
		s.live.Keep(file.Path)
	}
	var added []table.Snapshot
	for _, snapshot := range metadata.Snapshots() {
		if s.table.Metadata.SnapshotByID(snapshot.SnapshotID) != nil {
			continue
		}
		// A snapshot without its list is of no use to anyone: its writer gave up, and tidied.
		if _, err := s.table.ManifestsOf(ctx, &snapshot); err == nil {
			added = append(added, snapshot)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := s.live.AddSnapshots(ctx, s.table, added); err != nil {
		return err
	}
	return s.live.AddContents(ctx, s.table)
}
