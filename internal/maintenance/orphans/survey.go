package orphans

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// survey compares a listing of the table's location with what the table reaches.
type survey struct {
	table   *table.Table
	options policy.Options
	now     time.Time
	// folder is the location as the table spells it, and home its identity. Both end in a slash.
	folder, home string
	live         *gc.Set
	disposal     *gc.Disposal
	// visible has the prefixes of partition folders' names. Such a folder is not hidden, even if it starts with _ or a
	// dot.
	visible []string

	listed, young, hidden, nested, namesakes, pending, jobState int
	// orphans starts as every old file that the table does not refer to, and each later check removes some from it.
	orphans []maintenance.File
	// checkpoints are Flink's manifests, of any age.
	checkpoints []storage.Object
	signs       *ownership.Signs
	copies      []*table.Table
	extra       []string
	left        *outcome.Reason
}

func newSurvey(in maintenance.Input[*table.Table]) (*survey, error) {
	t := in.Table
	if err := gc.CheckGC(t); err != nil {
		return nil, err
	}
	s := &survey{table: t, options: in.Options.Options, now: in.Now}
	s.folder, s.home = strings.TrimRight(t.Metadata.Location(), "/")+"/", gc.Folder(t.Metadata.Location())
	if _, place, _ := strings.Cut(s.home, "://"); s.folder == "/" || s.home == "/" || strings.Count(place, "/") == 1 {
		return nil, outcome.Refuse(outcome.CodeSharedLocation, "the location of %s is %q, a whole bucket or disk, which may contain other files: 0 files were deleted. Give the table a folder of its own, or exclude it from this policy", t.Name, t.Metadata.Location())
	}
	s.live, s.signs = gc.NewSet(gc.Folders{s.home}), ownership.NewSigns(t, s.identity)
	for _, spec := range t.Metadata.PartitionSpecs() {
		for _, field := range spec.Fields() {
			s.visible = append(s.visible, field.Name+"=")
		}
	}
	for _, folder := range gc.FoldersOf(t.Metadata)[1:] {
		if !strings.HasPrefix(folder, s.home) {
			s.extra = append(s.extra, folder+" is outside the table's location, and is not cleaned")
		}
	}
	return s, nil
}

func (s *survey) run(ctx context.Context, owners *ownership.Index, in maintenance.Input[*table.Table]) error {
	if err := s.live.Follow(ctx, s.table, true); err != nil {
		return err
	}
	if err := s.list(ctx); err != nil || len(s.orphans) == 0 && !s.disposal.Due() {
		return err
	}
	// The old trash stays too if files are missing, since a slow writer may have committed one that is in it.
	if err := s.checkComplete(ctx); err != nil || len(s.orphans) == 0 {
		return err
	}
	if err := s.keepCheckpoints(ctx); err != nil {
		return err
	}
	// Whatever was committed during the listing is in the catalog by now.
	current, err := s.table.Reload(ctx)
	if err != nil {
		return err
	}
	s.table = current
	if err := s.live.Follow(ctx, current, true); err != nil {
		return err
	}
	in.Table, s.orphans = current, slices.DeleteFunc(s.orphans, func(file maintenance.File) bool { return s.live.Match(s.identity(file.Path)) == gc.Reached })
	ours, err := owners.Ask(ctx, ownership.Question{Input: in, Files: s.orphans, Signs: s.signs})
	if err != nil {
		return err
	}
	s.orphans, s.nested, s.copies, s.left, s.extra = ours.Files, ours.Nested, ours.Namesakes, ours.Left, append(s.extra, ours.Notes...)
	if err := s.sift(); err != nil {
		return err
	}
	return s.checkRatio()
}

// identity returns the drivers.Identity of a listed path. It need not look at a disk, because a listing follows no
// links.
func (s *survey) identity(listed string) string {
	if strings.Contains(s.home, "://") {
		return drivers.Identity(listed)
	}
	return s.home + listed[len(s.folder):]
}

// isOld is false for a file whose time is not known, so that such a file is kept.
func (s *survey) isOld(object storage.Object, age time.Duration) bool {
	return object.Modified.Unix() > 0 && s.now.Sub(object.Modified) > age
}

// list keeps only the files that the table does not reach, so memory grows with the orphans alone.
func (s *survey) list(ctx context.Context) error {
	age := s.options.Duration(olderThan)
	for object, err := range s.table.Files.List(ctx, s.folder) {
		if err != nil {
			return fmt.Errorf("listing %s: %w", s.folder, err)
		}
		if !strings.HasPrefix(object.Path, s.folder) {
			return outcome.Refuse(outcome.CodePathMismatch, "a listing of %s returned %s, which is outside that folder: 0 files were deleted", s.folder, object.Path)
		}
		id := s.identity(object.Path)
		if s.live.MarkListed(id); strings.HasPrefix(id, s.home+trash.Folder) {
			continue
		}
		if s.listed++; s.live.Match(id) == gc.Reached {
			continue
		}
		if !strings.HasPrefix(id, s.home) {
			// The store may take its name for one outside the table.
			s.hidden++
			continue
		}
		hidden := s.isHidden(object.Path[len(s.folder):])
		switch s.signs.Note(object, hidden); {
		case hidden:
			s.hidden++
			continue
		case path.Base(id) == "version-hint.text" || path.Base(id) == "version-hint.txt":
			continue
		case jobState.MatchString(object.Path[len(s.folder):]):
			s.jobState++
			continue
		case isCheckpoint(path.Base(id)):
			s.checkpoints = append(s.checkpoints, object)
		}
		if s.isOld(object, age) {
			s.orphans = append(s.orphans, maintenance.File{Path: object.Path, Size: object.Size, Kind: gc.Orphan})
		} else {
			s.young++
		}
	}
	return nil
}

// isHidden is Hadoop's rule, as Spark applies it: a name that starts with _ or a dot, unless it is a partition's folder.
func (s *survey) isHidden(relative string) bool {
	for part := range strings.SplitSeq(relative, "/") {
		if part != "" && (part[0] == '_' || part[0] == '.') && !slices.ContainsFunc(s.visible, func(p string) bool { return strings.HasPrefix(part, p) }) {
			return true
		}
	}
	return false
}

// sift drops the files that may be the table's own under another path.
func (s *survey) sift() error {
	var misplaced []string
	s.orphans = slices.DeleteFunc(s.orphans, func(file maintenance.File) bool {
		match := s.live.Match(s.identity(file.Path))
		switch match {
		case gc.Elsewhere:
			misplaced = append(misplaced, file.Path)
		case gc.Namesake:
			s.namesakes++
		}
		return match != gc.Unreached
	})
	if len(misplaced) > 0 {
		return outcome.Refuse(outcome.CodePathMismatch, "%s, such as %s, %s the path of a file that %s names under another scheme, host or bucket, and may be that same file: 0 files were deleted",
			units.Count(len(misplaced), "listed file"), slices.Min(misplaced), units.Plural(len(misplaced), "has", "have"), s.table.Name)
	}
	slices.SortFunc(s.orphans, func(a, b maintenance.File) int { return strings.Compare(a.Path, b.Path) })
	return nil
}

func (s *survey) notes() (notes []string) {
	for _, kept := range []struct {
		count int
		what  string
	}{
		{s.young, "too recent"}, {s.hidden, "hidden"}, {s.nested, "in other tables' folders"},
		{s.pending, "for Flink's checkpoints"}, {s.jobState, "in streaming jobs' checkpoint folders"},
		{s.namesakes, "that may be in use under another path"},
	} {
		if kept.count > 0 {
			notes = append(notes, fmt.Sprintf("%d %s", kept.count, kept.what))
		}
	}
	if len(notes) > 0 {
		notes = []string{"unreferenced files that are kept: " + strings.Join(notes, ", ")}
	}
	return append(notes, s.extra...)
}
