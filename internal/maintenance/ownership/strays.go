package ownership

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const (
	// maxStrays bounds the old metadata files that one orphan cleanup opens.
	maxStrays = 20_000
	// wholesInFlight is how many metadata files are read to their end at once. One can take many megabytes.
	wholesInFlight = 4
)

// stray is a metadata file that the table's log does not name. Most are its own past versions and failed commits.
// The rest are the only sign of a table that no configured catalog knows.
type stray struct {
	storage.Object
	gc.Head
	id string
	// number is -1 if the name has none.
	number int
	// whole is set on one that is read to its end, and end on one that may be some table's newest version.
	whole, end bool
}

func (in *inquiry) checkStrays(ctx context.Context) error {
	known := in.knownVersions()
	strays := known.choose(in.limitStrays(in.nearStrays(known)), in.orphans)
	wholes := make(chan struct{}, wholesInFlight)
	err := maintenance.Each(ctx, strays, gc.InFlight, func(ctx context.Context, file *stray) (err error) {
		if file.whole {
			wholes <- struct{}{}
			defer func() { <-wholes }()
		}
		if file.Head, err = gc.ReadHead(ctx, in.Table.Files, file.Path, file.whole); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	var own []stray
	newest := map[uuid.UUID]stray{}
	for _, file := range strays {
		switch last, seen := newest[file.UUID]; {
		case !file.Valid || in.ignores(file.UUID):
		case file.UUID == in.Table.Metadata.TableUUID():
			own = append(own, file)
		case in.orphans:
			if err := in.checkForeign(ctx, file); err != nil {
				return err
			}
		case !seen || file.UpdatedMs > last.UpdatedMs:
			newest[file.UUID] = file
		}
	}
	for _, file := range slices.SortedFunc(maps.Values(newest), func(a, b stray) int { return strings.Compare(a.Path, b.Path) }) {
		// Of a table that a catalog knows, the index has told already.
		if !in.isIndexed(file.UUID) {
			if err := in.spareVersion(ctx, file, "is the metadata of another table", false); err != nil {
				return err
			}
		}
	}
	if err := in.spareForNested(ctx); err != nil {
		return err
	}
	return in.checkOwnVersions(ctx, known, own)
}

func (in *inquiry) isIndexed(id uuid.UUID) bool {
	return slices.ContainsFunc(in.views, func(v *view) bool { return len(v.byUUID[id]) > 0 })
}

// spareForNested keeps what the tables below this one use outside their own folders, through write.data.path or by
// importing. Where no catalog knows such a table, its newest metadata file speaks for it.
func (in *inquiry) spareForNested(ctx context.Context) error {
	newest := map[string]storage.Object{}
	for _, object := range in.Signs.strays {
		id := in.Signs.identity(object.Path)
		folder, _ := path.Split(id)
		last, known := newest[folder]
		if in.Signs.nestOf(id) != "" && (!known || cmp.Or(cmp.Compare(numberOf(id), numberOf(last.Path)), object.Modified.Compare(last.Modified)) > 0) {
			newest[folder] = object
		}
	}
	in.spareNested()
	for _, folder := range slices.Sorted(maps.Keys(newest)) {
		if len(in.Answer.Files) == 0 {
			break
		}
		head, err := gc.ReadHead(ctx, in.Table.Files, newest[folder].Path, false)
		if err == nil && head.Valid && !in.ignores(head.UUID) && !in.isIndexed(head.UUID) {
			err = in.spareVersion(ctx, stray{Object: newest[folder], Head: head}, "is the metadata of another table", false)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// nearStrays leaves out the strays in a metadata folder further down, which marks another table unread.
func (in *inquiry) nearStrays(l knownVersions) (near []stray) {
	own := gc.Folder(catalog.MetadataFolder(in.current.Metadata))
	for _, object := range in.Signs.strays {
		id := in.Signs.identity(object.Path)
		_, logged := l.at[id]
		switch home := gc.HomeOf(id); {
		case logged || in.Signs.nestOf(id) != "":
		case in.orphans && home != in.home && strings.HasPrefix(id, home+"metadata/") && own != home+"metadata/":
			in.Signs.nested[home] = true
		default:
			near = append(near, stray{Object: object, id: id, number: numberOf(id)})
		}
	}
	slices.SortFunc(near, func(a, b stray) int { return strings.Compare(a.Path, b.Path) })
	return near
}

// limitStrays holds an orphan cleanup to maxStrays old strays. Until all have been read, nothing else is known to be an orphan.
func (in *inquiry) limitStrays(strays []stray) []stray {
	if !in.orphans || len(strays) <= maxStrays {
		return strays
	}
	old := slices.DeleteFunc(slices.Clone(strays), func(file stray) bool {
		return file.Modified.Unix() <= 0 || in.Now.Sub(file.Modified) <= in.Options.Duration(OlderThan)
	})
	if len(old) <= maxStrays {
		return strays
	}
	in.Left = new(outcome.Because(outcome.CodeMoreMetadata, "%d old metadata files must each be read before other orphans can go, and one run takes %d; the next run continues", len(old), maxStrays))
	slices.SortStableFunc(old, func(a, b stray) int { return a.Modified.Compare(b.Modified) })
	taken := map[string]bool{}
	for _, file := range old[:maxStrays] {
		taken[file.id] = true
	}
	in.spare(func(_ maintenance.File, id string) bool { return !taken[id] })
	return old[:maxStrays]
}

func numberOf(path string) int {
	if number, numbered := gc.Version(path); numbered {
		return number
	}
	return -1
}

// checkForeign spares a table that lies wholly below this one, and refuses for any other.
func (in *inquiry) checkForeign(ctx context.Context, file stray) error {
	if home := gc.HomeOf(file.id); home != in.home {
		if in.Signs.nested[home] {
			return nil
		}
		head, err := gc.ReadHead(ctx, in.Table.Files, file.Path, true)
		if err != nil {
			return err
		}
		if location := gc.Folder(head.Location); head.Location != "" && location != in.home {
			in.Signs.nested[home], in.Signs.nested[location] = true, true
			return nil
		}
	}
	return outcome.Refuse(outcome.CodeSharedLocation, "%s is the metadata of another table, %s, whose files may be among the %d that %s does not name: 0 files were deleted. If that table was dropped, add its UUID to %s",
		file.Path, file.UUID, len(in.Question.Files), in.Table.Name, IgnoreTables)
}

// spareVersion keeps a stray and what it reaches. Whatever of that is missing is of no use to anyone: its writer gave
// up and tidied, or its table was purged. But a version that may yet be committed must have its lists' manifests.
func (in *inquiry) spareVersion(ctx context.Context, file stray, why string, pending bool) error {
	version, err := in.Table.ReadVersion(ctx, file.Path)
	if errors.Is(err, fs.ErrNotExist) || file.UUID == uuid.Nil && err != nil && !troubleOf(err).Passing {
		return nil // It is gone, or it is a view's.
	}
	spared := 0
	if err == nil {
		spared, err = in.spareReached(ctx, version, func(kind string, err error) bool {
			return errors.Is(err, fs.ErrNotExist) && (!pending || kind == gc.ManifestList)
		})
	}
	if err != nil && !troubleOf(err).Passing {
		return outcome.Refuse(outcome.CodeAmbiguousState, "%s %s, and what it needs is not known, so 0 files were deleted: %v. If no table uses it, add %s to %s",
			file.Path, why, err, file.UUID, IgnoreTables)
	} else if spared > 0 && pending {
		in.note("%s %s, so %s that it reaches will stay", file.Path, why, units.Count(spared, "file"))
	} else if spared > 0 {
		in.note("%s %s, so %s that it reaches will stay; if no table uses it, add %s to %s", file.Path, why, units.Count(spared, "file"), file.UUID, IgnoreTables)
	}
	return err
}
