package undo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	icetable "github.com/apache/iceberg-go/table"

	"icetender/internal/engine/native"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/units"
)

// summaryUndone is the key under which a snapshot names the run whose compaction it has wholly undone.
const summaryUndone = "icetender.undone-run"

// swap is the rewrites that can be undone on one version of the table.
type swap struct {
	// in are to be live again, and out no longer.
	in, out []*table.Entry
	// obstacles say why the other rewrites cannot be.
	obstacles []string
	// back, unless nil, is a snapshot to which main can simply be moved.
	back *icetable.Snapshot
}

func (p *plan) planSwap(ctx context.Context) error {
	if err := p.recall(); err != nil {
		return err
	}
	compactions := p.compactions()
	for _, branch := range slices.Sorted(maps.Keys(compactions)) {
		if err := p.planSwapOn(ctx, &branchSwap{branch: branch, first: compactions[branch][0]}, compactions[branch]); err != nil {
			return err
		}
	}
	return nil
}

// branchSwap is what the run's compaction did to one branch.
type branchSwap struct {
	branch   string
	first    *icetable.Snapshot
	rewrites []*rewrite
	// obstacles say why some of the rewrites cannot be undone.
	obstacles []string
}

// where is for messages, and empty for main.
func (b *branchSwap) where() string {
	if b.branch == icetable.MainBranch {
		return ""
	}
	return " on branch " + b.branch
}

func (p *plan) swapObstacles() (all []string) {
	for _, b := range p.swaps {
		all = append(all, b.obstacles...)
	}
	return all
}

func (p *plan) planSwapOn(ctx context.Context, b *branchSwap, compactions []*icetable.Snapshot) (err error) {
	head := p.past.OnBranch(b.branch).Head()
	if head == nil && b.branch != icetable.MainBranch {
		p.obstacle("the run's compaction%s cannot be undone, because that branch is gone", b.where())
		return nil
	}
	for s := range p.past.Ancestry(head) {
		if summaryOf(s, summaryUndone) == p.run {
			return nil
		}
	}
	finder := p.finder()
	var s swap
	if b.rewrites, err = p.readRewrites(ctx, compactions); err == nil {
		s, err = p.swapOn(ctx, p.table.OnBranch(b.branch).Through(finder), b)
	}
	if errors.Is(err, errForgotten) || errors.Is(err, errListedTwice) || table.IsDamaged(err) {
		p.obstacle("the run's compaction%s cannot be undone: %v", b.where(), err)
		return nil
	} else if err != nil {
		return err
	}
	if len(s.in)+len(s.out) == 0 {
		p.obstacles = append(p.obstacles, s.obstacles...)
		return nil
	}
	p.need(finder, "the compaction replaced")
	p.swaps, b.obstacles = append(p.swaps, b), s.obstacles
	p.step("swap %s%s", s, b.where())
	return nil
}

func (s swap) String() string {
	return byContent(s.in, "data file") + " back in for " + byContent(s.out, "compacted file")
}

func byContent(files []*table.Entry, dataNoun string) string {
	data := len(slices.DeleteFunc(slices.Clone(files), func(e *table.Entry) bool { return e.Content != manifest.Data }))
	switch deletes := units.Count(len(files)-data, "delete file"); data {
	case len(files):
		return units.Count(data, dataNoun)
	case 0:
		return deletes
	default:
		return units.Count(data, dataNoun) + " and " + deletes
	}
}

// swapOn decides from the table's present state, so it does not matter how the table came to be so.
func (p *plan) swapOn(ctx context.Context, t *table.Table, b *branchSwap) (s swap, err error) {
	live := map[table.Identity]*table.Entry{}
	paths := map[string]bool{}
	for _, r := range b.rewrites {
		for _, entries := range []map[table.Identity]*table.Entry{r.inputs, r.outputs, r.deletes} {
			for _, e := range entries {
				paths[e.Path] = false
			}
		}
	}
	list, err := t.Manifests(ctx)
	if err != nil {
		return s, err
	}
	err = t.ScanManifests(ctx, list, func(e *table.Entry) error {
		if _, concerned := paths[e.Path]; concerned {
			live[table.IdentityOf(e)], paths[e.Path] = e, true
		}
		return nil
	})
	if err != nil {
		return s, err
	}
	j := judge{table: t, live: live, listed: paths, naming: t.Naming(native.ReadPaths), sizes: verify.NewSizes()}
	if s.back = p.justBefore(t, b.first); s.back != nil {
		report, err := verify.NewExaminer(verify.Shallow, nil, nil).Snapshots(ctx, t, []icetable.Snapshot{*s.back})
		if err != nil {
			return s, err
		} else if slices.ContainsFunc(report.Damage(), verify.Damage.Lost) {
			s.back = nil
		}
	}
	j.renames = t.FixedHistory && s.back == nil
	in := map[table.Identity]*table.Entry{}
	for _, r := range b.rewrites {
		if len(except(r.inputs, live)) == 0 && len(except(r.outputs, live)) == len(r.outputs) {
			continue
		}
		why, err := j.obstacleTo(ctx, r)
		if err != nil {
			return s, err
		} else if why != "" {
			s.back, s.obstacles = nil, append(s.obstacles, fmt.Sprintf("the compaction of %s%s cannot be undone, because %s", r.name, b.where(), why))
			continue
		}
		maps.Copy(in, r.inputs)
		maps.Copy(in, r.deletes)
		for _, e := range sorted(r.outputs) {
			s.out = append(s.out, live[table.IdentityOf(e)])
		}
	}
	s.in = except(in, live)
	if t.FixedHistory && s.back == nil && !j.renames {
		// The rewrites were judged for a move of main, which would undo them all.
		s.in, s.out = nil, nil
	}
	return s, nil
}

// justBefore is the snapshot before the run's, if the catalog cannot amend snapshots and main has nothing newer.
func (p *plan) justBefore(t *table.Table, first *icetable.Snapshot) *icetable.Snapshot {
	for s := range t.Ancestry(t.Head()) {
		if !t.FixedHistory || !p.isOwn(s) {
			break
		} else if s.SnapshotID == first.SnapshotID {
			return t.ParentOf(s)
		}
	}
	return nil
}

// judge finds what stands in the way of undoing a rewrite on one version of the table.
type judge struct {
	table *table.Table
	// live has the rewrites' files that main has. listed has their paths, whatever their entries.
	live   map[table.Identity]*table.Entry
	listed map[string]bool
	naming func(context.Context, *table.Deletes, *table.Entry) ([]*table.Entry, error)
	sizes  *verify.Sizes
	// renames is set if the inputs must come back under new names.
	renames bool
}

func (j judge) obstacleTo(ctx context.Context, r *rewrite) (string, error) {
	if r.obstacle != "" {
		return r.obstacle, nil
	}
	deletes, err := j.table.Deletes(ctx)
	if err != nil {
		return "", err
	}
	for _, e := range sorted(r.outputs) {
		if j.live[table.IdentityOf(e)] == nil {
			return "a later commit removed its output " + e.Path + ", which a DELETE or UPDATE can do; if it was another run, undo that one first", nil
		}
		if e.Content != manifest.Data {
			continue
		}
		// A later equality delete applies to the inputs just as it does to the output.
		named, err := j.naming(ctx, deletes, e)
		if err != nil || slices.ContainsFunc(named, func(d *table.Entry) bool { return r.outputs[table.IdentityOf(d)] == nil }) {
			return "rows of its output " + e.Path + " have been deleted since", err
		}
	}
	for _, e := range slices.Concat(sorted(r.inputs), sorted(r.outputs)) {
		if own, _ := deletes.Equality(e); r.moved && e.Content == manifest.Data && slices.ContainsFunc(own, func(d *table.Entry) bool { return r.deletes[table.IdentityOf(d)] == nil }) {
			return "it moved rows into another partition spec, and a later equality delete would apply to them in only one of the two", nil
		}
	}
	for _, e := range slices.Concat(sorted(r.inputs), except(r.deletes, j.live)) {
		_, err := j.sizes.Of(ctx, j.table, e.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return e.Path + " no longer exists", nil
		case err != nil:
			return "", err
		case e.Content == manifest.Data && j.listed[e.Path]:
			return "another commit has added its input " + e.Path + " again", nil
		case e.Content == manifest.Data && e.FirstRowID == nil && j.table.Metadata.Version() > 2 && (!j.table.FixedHistory || j.renames):
			return "its rows have been given ids since, which the inputs lack", nil
		}
	}
	if j.renames && len(r.inputs) > 0 && slices.ContainsFunc(sorted(r.deletes), func(e *table.Entry) bool { return e.Content == manifest.PositionDeletes }) {
		return "its inputs had position deletes, and in a REST catalog such files come back only while the snapshot before the compaction exists and nothing has been committed since", nil
	}
	return "", nil
}
