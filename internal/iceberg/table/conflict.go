package table

import (
	"context"
	"fmt"
	"math"
	"slices"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/units"
)

// find looks up the groups' inputs in the current version, and notes any group whose outputs are there already.
// It reads only the inputs' manifests, and those that are new since the plan.
func (r *replacement) find(ctx context.Context, current *Table) (map[Identity][]*Entry, error) {
	before, err := r.base.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	list, err := current.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	unconcerned := byPath(before)
	found, outputs := map[Identity][]*Entry{}, map[string]int{}
	for i, g := range r.groups {
		for _, input := range g.Inputs {
			found[IdentityOf(input)] = nil
			delete(unconcerned, input.Manifest)
		}
		for _, f := range g.Outputs {
			outputs[f.Path] = i
		}
	}
	err = current.ScanManifests(ctx, where(list, func(m *Manifest) bool { return unconcerned[m.Path] == nil }), func(e *Entry) error {
		if same, wanted := found[IdentityOf(e)]; wanted {
			found[IdentityOf(e)] = append(same, e)
		} else if group, ours := outputs[e.Path]; ours {
			r.adopted[group] = e.SnapshotID
		}
		return nil
	})
	r.looked = r.looked || err == nil
	return found, err
}

func byPath(list []Manifest) map[string]*Manifest {
	index := make(map[string]*Manifest, len(list))
	for i := range list {
		index[list[i].Path] = &list[i]
	}
	return index
}

// judge compares the state that each group was planned on with the current one, and gives the staging its conflicts and
// its carried deletes. It reads no history, so it is also right after a rollback, and when the snapshots in between have
// expired.
func (r *replacement) judge(ctx context.Context, s *staging, found map[Identity][]*Entry) error {
	before, err := r.base.Deletes(ctx)
	if err != nil {
		return err
	}
	now, err := s.on.Deletes(ctx)
	if err != nil {
		return err
	}
	arrived, left := changeOf(now, before, true), changeOf(before, now, false)
	for i, g := range r.groups {
		if !r.open(i, nil) {
			continue
		}
		why := g.moved(found, now)
		if why == "" && g.Restates && s.on.Metadata.Version() != r.base.Metadata.Version() {
			why = "the table was upgraded to another format"
		}
		if why == "" {
			why, s.carried[i], err = r.keepUp(ctx, s.on, g, arrived, left)
		}
		if err != nil {
			return err
		} else if why != "" {
			s.conflicts[i] = why
		}
	}
	return nil
}

// keepUp says how a group conflicts with the deletes that have come and gone, or returns those that carry it over them.
func (r *replacement) keepUp(ctx context.Context, current *Table, g Group, arrived, left change) (why string, carried []manifest.File, err error) {
	const deleted, revived = "another writer deleted rows of ", "another writer removed deletes that applied to "
	if input := left.equalityOn(g.Inputs, math.MaxInt64); input != nil {
		return revived + input.Path, nil, nil
	}
	// A later equality delete will apply to the outputs just as it does to the inputs, unless they are in other partitions.
	most := r.sequence(g)
	if g.Moves {
		most = math.MaxInt64
	}
	if input := arrived.equalityOn(g.Inputs, most); input != nil && !g.Restates {
		return deleted + input.Path, nil, nil
	}
	lessened, err := r.positionsOn(ctx, g, left)
	if err != nil {
		return "", nil, err
	}
	added, err := r.positionsOn(ctx, g, arrived)
	switch {
	case err != nil || len(added)+len(lessened) == 0:
		return "", nil, err
	case len(added) > 0:
		why = deleted + added[0].Path
	default:
		why = revived + lessened[0].Path
	}
	if g.Carry == nil {
		return why, nil, nil
	}
	now := map[*Entry][]*Entry{}
	for _, input := range slices.Concat(added, lessened) {
		now[input] = arrived.index.Positions(input)
	}
	carried, possible, err := g.Carry(ctx, current, now)
	if r.written = append(r.written, Group{Outputs: carried}.paths()...); possible {
		why = ""
	}
	return why, carried, err
}

// change is the deletes of one version that another lacks.
type change struct {
	index *Deletes
	only  map[Identity]bool
	// equality indexes the equality deletes among them.
	equality *Deletes
	// positions is set if there are position deletes among them, and arrivals if the version is the later of the two.
	positions, arrivals bool
}

func changeOf(a, b *Deletes, arrivals bool) change {
	c := change{index: a, arrivals: arrivals, only: difference(a, b), equality: &Deletes{equality: map[scope][]*Entry{}}}
	same := func(e *Entry) bool { return !c.only[IdentityOf(e)] }
	c.equality.global = slices.DeleteFunc(slices.Clone(a.global), same)
	for key, deletes := range a.equality {
		c.equality.equality[key] = slices.DeleteFunc(slices.Clone(deletes), same)
	}
	c.positions = slices.ContainsFunc(a.all, func(e *Entry) bool { return e.Content == manifest.PositionDeletes && !same(e) })
	return c
}

// equalityOn is the first input to which a changed equality delete applies whose sequence number is at most the given one.
func (c change) equalityOn(inputs []*Entry, most int64) *Entry {
	for _, input := range inputs {
		if own, global := c.equality.Equality(input); len(own) > 0 && own[0].Sequence <= most || len(global) > 0 && global[0].Sequence <= most {
			return input
		}
	}
	return nil
}

// positionsOn returns the inputs that a changed position delete names. Position delete files add up, so one that comes
// for a file which stays is left out.
func (r *replacement) positionsOn(ctx context.Context, g Group, c change) (inputs []*Entry, err error) {
	for i := 0; c.positions && i < len(g.Inputs); i++ {
		input := g.Inputs[i]
		deletes := slices.DeleteFunc(slices.Clone(c.index.Positions(input)), func(e *Entry) bool {
			return !c.only[IdentityOf(e)] || g.Restates && c.arrivals && !e.IsVector()
		})
		if deletes, err = r.reader.naming(ctx, c.index, deletes, input); err != nil {
			return nil, err
		}
		if len(deletes) > 0 {
			inputs = append(inputs, input)
		}
	}
	return inputs, nil
}

// difference is the deletes of a that b lacks.
func difference(a, b *Deletes) map[Identity]bool {
	only := map[Identity]bool{}
	for _, e := range a.all {
		only[IdentityOf(e)] = true
	}
	for _, e := range b.all {
		delete(only, IdentityOf(e))
	}
	return only
}

// moved says how the group's own files have changed, or returns "".
func (g Group) moved(found map[Identity][]*Entry, now *Deletes) string {
	listed := map[Identity]int{}
	for _, input := range g.Inputs {
		listed[IdentityOf(input)]++
	}
	for _, input := range g.Inputs {
		switch live := found[IdentityOf(input)]; {
		case len(live) == 0:
			return "another writer removed " + input.Path
		case len(live) != listed[IdentityOf(input)]:
			return fmt.Sprintf("the table now lists %s %s", input.Path, units.Count(len(live), "time"))
		case !slices.ContainsFunc(live, func(e *Entry) bool { return same(e.FirstRowID, input.FirstRowID) }):
			return "another commit gave row ids to " + input.Path
		}
	}
	for _, e := range g.Revived {
		if slices.ContainsFunc(now.all, func(live *Entry) bool { return IdentityOf(live) == IdentityOf(e) }) {
			return "another writer has added " + e.Path + " again"
		}
	}
	return ""
}

func same(a, b *int64) bool { return a == b || a != nil && b != nil && *a == *b }

// stillValid reports whether the last staging can be committed on the current version too. It can if other writers have
// only added later files, and no deletes of our inputs. It reads just the new delete manifests, so that a retry is
// quick enough to fit between a streaming writer's commits.
func (r *replacement) stillValid(ctx context.Context, current *Table) (bool, error) {
	s := r.last
	before, err := s.on.Manifests(ctx)
	if err != nil {
		return false, err
	}
	list, err := current.Manifests(ctx)
	if err != nil {
		return false, err
	}
	was, is := byPath(before), byPath(list)
	for _, m := range before {
		if now := is[m.Path]; !m.Empty() && (now == nil || !same(now.FirstRowID, m.FirstRowID)) {
			return false, nil
		}
	}
	version := current.Metadata.Version()
	arrivals := where(list, func(m *Manifest) bool { return was[m.Path] == nil && !m.Empty() })
	if version != s.on.Metadata.Version() || slices.ContainsFunc(arrivals, func(m Manifest) bool {
		return version > 1 && m.MinSequence <= s.on.Metadata.LastSequenceNumber()
	}) {
		return false, nil
	}
	index, err := current.indexDeletes(ctx, arrivals)
	if err != nil || len(index.all) == 0 {
		return err == nil, err
	}
	arrived := changeOf(index, &Deletes{}, true)
	for i, g := range r.groups {
		if !r.open(i, s.conflicts) {
			continue
		}
		if g.Moves && slices.ContainsFunc(index.all, func(e *Entry) bool { return e.Content == manifest.EqualityDeletes }) {
			return false, nil
		}
		if touched, err := r.positionsOn(ctx, g, arrived); len(touched) > 0 || err != nil {
			return false, err
		}
	}
	return true, nil
}
