// Package ownership says who else may be using the files that a table has let go of. Both types that delete ask it.
//
// It knows two things: an index of where the tables of every configured catalog keep files, and the signs in the
// table's own folders. The index only narrows the search: a table that it points to is loaded and read afresh.
package ownership

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Question asks which of some files only their table may have used.
type Question struct {
	maintenance.Input[*table.Table]
	Files []maintenance.File
	// Signs come from a listing of the table's whole location, made before the table was last loaded. Their files
	// were never committed, perhaps, and so may be those of any table that shares the folder. Nil says that the
	// table's own snapshots named the files.
	Signs *Signs
}

// Answer is the files that may go, and why the others stay.
type Answer struct {
	Files []maintenance.File
	// Nested counts the files that stay since they lie in another table's folder.
	Nested int
	Notes  []string
	// Left is set if some files were held back only because one run does not examine more.
	Left *outcome.Reason
	// Namesakes are tables of other catalogs with this one's name and metadata file. Each is the same table, seen
	// through another entry of the configuration, or a copy that has not been written. Only a commit tells which.
	Namesakes []*table.Table
}

// inquiry is one question being answered.
type inquiry struct {
	Answer
	Question
	index *Index
	// current is the table as it was after its folder was listed.
	current *table.Table
	home    string
	ids     drivers.Identities
	// orphans is whether Question.Signs was given.
	orphans bool
	views   []*view
	// relatives are the tables that the index pointed to.
	relatives []*table.Table
}

// Ask takes from the files all that another table uses, or may. It refuses if that cannot be known. The question's
// slice of files is used up.
func (x *Index) Ask(ctx context.Context, q Question) (_ Answer, err error) {
	if len(q.Files) == 0 {
		return Answer{}, nil
	}
	in := &inquiry{index: x, Question: q, Answer: Answer{Files: q.Files}, current: q.Table, home: gc.Folder(q.Table.Metadata.Location()), orphans: q.Signs != nil}
	if in.views, err = x.views(ctx, in, since(q.Input)); err != nil {
		return Answer{}, err
	}
	if !in.orphans {
		if err := in.findSigns(ctx); err != nil {
			return Answer{}, err
		}
	}
	in.findNested()
	gone, err := in.spareRelatives(ctx)
	if err == nil && gone {
		// It may have been renamed.
		if in.views, err = x.views(ctx, in, q.Now); err == nil {
			_, err = in.spareRelatives(ctx)
		}
	}
	if err == nil {
		err = in.spareOtherFormats()
	}
	if err == nil {
		err = in.checkStrays(ctx)
	}
	if err != nil {
		return Answer{}, err
	}
	in.spareNested()
	in.noteUnread()
	return in.Answer, nil
}

// spare takes away the files for which stays is true, and counts them.
func (in *inquiry) spare(keep func(file maintenance.File, id string) bool) int {
	before := len(in.Answer.Files)
	in.Answer.Files = slices.DeleteFunc(in.Answer.Files, func(file maintenance.File) bool { return keep(file, in.Signs.identity(file.Path)) })
	return before - len(in.Answer.Files)
}

func (in *inquiry) note(format string, args ...any) {
	in.Notes = append(in.Notes, fmt.Sprintf(format, args...))
}

// holdsRows reports whether a file may be of use to a table that is not Iceberg.
func holdsRows(file maintenance.File) bool {
	return file.Kind == gc.Data || file.Kind == gc.Deletes || file.Kind == gc.Orphan
}

// spareNested keeps the files in the folders of tables below this one.
func (in *inquiry) spareNested() {
	if len(in.Signs.nested) == 0 {
		return
	}
	example := ""
	spared := in.spare(func(_ maintenance.File, id string) bool {
		folder := in.Signs.nestOf(id)
		if example == "" {
			example = folder
		}
		return folder != ""
	})
	if in.Nested += spared; spared > 0 && !in.orphans {
		in.note("%s in the folders of other tables, such as %s, will stay", units.Count(spared, "expired file"), example)
	}
}

func (in *inquiry) noteUnread() {
	var names []string
	for _, v := range in.views {
		for _, p := range v.problems {
			if p.Placed && !v.unrelated(p) {
				names = append(names, p.Name)
			}
		}
	}
	if len(names) > 0 && len(in.Answer.Files) > 0 {
		in.note("the files of %s elsewhere could not all be read, such as %s; `icetender doctor` says why", units.Count(len(names), "table"), names[0])
	}
}

func (in *inquiry) ignores(id uuid.UUID) bool {
	return slices.ContainsFunc(in.Options.List(IgnoreTables), func(text string) bool {
		ignored, err := uuid.Parse(text)
		return err == nil && ignored == id
	})
}

// refuseShared ends an orphan cleanup whose folder is another table's too.
func (in *inquiry) refuseShared(other, advice string) error {
	return outcome.Refuse(outcome.CodeSharedLocation, "%s shares %s with %s, whose files may be among the %d that it does not name: 0 files were deleted. %s",
		in.Table.Name, strings.TrimRight(in.Table.Metadata.Location(), "/")+"/", other, len(in.Question.Files), advice)
}
