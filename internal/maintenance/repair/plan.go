package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/trash"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// stage is how a mend takes effect.
type stage int

const (
	restores stage = iota
	listInPlace
	committed
)

// mend is one line of a plan.
type mend struct {
	stage   stage
	path    string
	text    string
	figures map[string]int64
}

// plan is what can be done for one version of a table, and what cannot. Making it writes nothing.
type plan struct {
	*session
	// view is the table as it would be with the copies put back.
	view   *table.Table
	report *verify.Report
	// damaged has the report's snapshots by id.
	damaged  map[int64]*verify.Snapshot
	children map[int64][]*icetable.Snapshot
	// inHead has the damage that affects main's head.
	inHead map[verify.Damage]bool

	copies []trash.Copy
	// rebuilt has the entries of lost manifests, and of those that rebuilt lists call for, by path.
	rebuilt map[string][]*table.Entry
	// lists are the rebuilt manifest lists, by snapshot.
	lists map[int64][]table.Manifest
	// amended are the snapshots that get a new list, and edit is the rest of the commit.
	amended []*verify.Snapshot
	edit    document.Edit

	mends   []mend
	remains []string
	// said has the lines of both, so that damage that many snapshots share is told once.
	said map[string]bool
}

func (s *session) planFor(ctx context.Context, t *table.Table) (p *plan, err error) {
	p = &plan{
		session: s, damaged: map[int64]*verify.Snapshot{}, inHead: map[verify.Damage]bool{}, said: map[string]bool{},
		rebuilt: map[string][]*table.Entry{}, lists: map[int64][]table.Manifest{},
	}
	for again := true; again; {
		p.view = t.Through(s.finder)
		if p.report, err = s.examiner.Table(ctx, p.view); err != nil {
			return nil, err
		}
		again = p.rejectBadCopies()
	}
	if err := p.doubtReplaced(ctx); err != nil {
		return nil, err
	}
	for _, c := range s.finder.Found() {
		if !s.restored[c.Path] {
			p.copies = append(p.copies, c)
			p.mend(restores, c.Path, map[string]int64{filesRestored: 1}, "put %s back from %s", c.Path, c.Source)
		}
	}
	for _, snapshot := range p.report.Snapshots {
		p.damaged[snapshot.SnapshotID] = snapshot
	}
	if head := p.damaged[t.Version().SnapshotID]; head != nil {
		for _, d := range head.All() {
			p.inHead[d] = true
		}
	}
	if err := p.rebuild(ctx); err != nil {
		return nil, err
	}
	for _, snapshot := range p.report.Snapshots {
		if err := p.judge(ctx, snapshot); err != nil {
			return nil, err
		}
	}
	p.judgeFlaws()
	return p, p.checkSearch()
}

func (p *plan) mend(when stage, path string, figures map[string]int64, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !p.said[text] {
		p.said[text], p.mends = true, append(p.mends, mend{when, path, text, figures})
	}
}

func (p *plan) remain(d verify.Damage, format string, args ...any) {
	if text := "cannot mend " + d.String() + "; " + fmt.Sprintf(format, args...); !p.said[text] {
		p.said[text], p.remains = true, append(p.remains, text)
	}
}

func (p *plan) of(when stage) []mend {
	return slices.DeleteFunc(slices.Clone(p.mends), func(m mend) bool { return m.stage != when })
}

func (p *plan) has(when stage) bool { return len(p.of(when)) > 0 }

func (p *plan) hasWork() bool { return len(p.mends) > 0 }

// describe puts what remains first, because a long plan is cut off.
func (p *plan) describe() []string {
	lines := slices.Clone(p.remains)
	for _, m := range p.mends {
		lines = append(lines, m.text)
	}
	return lines
}

// left says why the table will not be known to be sound afterwards, or is nil.
func (p *plan) left() *outcome.Reason {
	switch undecoded := p.report.Checked.Undecoded; {
	case len(p.remains) > 0:
		return new(outcome.Because(outcome.CodeDamageRemains, "%s %s; `icetender verify %s --deep` lists all damage",
			units.Count(len(p.remains), "problem"), units.Plural(len(p.remains), "remains", "remain"), p.view.Name.Argument()))
	case undecoded > 0 && p.yield():
		return new(outcome.Because(outcome.CodeDeadline, "the run reached its time limit with %s still to read; run the repair without --stack, or with --deep=false",
			units.Count(undecoded, "file")))
	}
	return nil
}

// checkSearch keeps rows from being dropped while a place that may hold their files cannot be reached.
func (p *plan) checkSearch() error {
	troubles := p.finder.Troubles()
	drops := slices.ContainsFunc(p.mends, func(m mend) bool { return m.figures[filesDropped]+m.figures[snapshotsRemoved] > 0 })
	if err := passing(troubles); err != nil && drops {
		return fmt.Errorf("nothing was dropped, because the search for the missing files is not complete: %w", err)
	}
	if len(troubles) > 0 && len(p.remains) > 0 {
		p.remains[0] += fmt.Sprintf("; the search for copies failed in %s, such as: %v", units.Count(len(troubles), "place"), troubles[0])
	}
	return nil
}

func (p *plan) command(flags ...string) string {
	return "`icetender repair " + p.view.Name.Argument() + " --" + strings.Join(flags, " --") + "`"
}
