package table

import (
	"context"
	"fmt"
	"slices"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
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

// conflicts compares the state that each group was planned on with the current one. It reads no history, so it is also
// right after a rollback, and when the snapshots in between have expired.
func (r *replacement) conflicts(ctx context.Context, current *Table, found map[Identity][]*Entry) (map[int]string, error) {
	before, err := r.base.Deletes(ctx)
	if err != nil {
		return nil, err
	}
	now, err := current.Deletes(ctx)
	if err != nil {
		return nil, err
	}
	arrived, left := difference(now, before), difference(before, now)
	conflicts := map[int]string{}
	for i, g := range r.groups {
		if !r.open(i, nil) {
			continue
		}
		why := g.moved(found, now)
		if why == "" && len(g.Inputs) > 0 && g.Inputs[0].Content != manifest.Data && !current.follows(r.base) {
			// A merge leaves out the deletes of files that were gone, and a rollback can bring those back.
			why = "the table was rolled back or upgraded after its deletes were merged"
		}
		if why == "" && len(arrived) > 0 {
			why, err = r.touched(ctx, g, now, arrived, "another writer deleted rows of %s")
		}
		if why == "" && err == nil && len(left) > 0 {
			why, err = r.touched(ctx, g, before, left, "another writer removed deletes that applied to %s")
		}
		if err != nil {
			return nil, err
		}
		if why != "" {
			conflicts[i] = why
		}
	}
	return conflicts, nil
}

// follows reports whether t is known to be base with only more commits on main, in the same format.
func (t *Table) follows(base *Table) bool {
	for s := range t.Ancestry(t.head) {
		if id := base.head.SnapshotID; s.SnapshotID == id || same(s.ParentSnapshotID, &id) {
			return t.Metadata.Version() == base.Metadata.Version()
		}
	}
	return false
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
	for _, f := range g.Outputs {
		if f.IsVector() && slices.ContainsFunc(now.targeted[storage.Bare(f.ReferencedDataFile)], func(e *Entry) bool { return e.IsVector() && listed[IdentityOf(e)] == 0 }) {
			return "another writer deleted rows of " + f.ReferencedDataFile
		}
	}
	return ""
}

func same(a, b *int64) bool { return a == b || a != nil && b != nil && *a == *b }

// touched finds the first of the group's data files to which one of the changed deletes applies, and returns format
// filled in with its path, or "". It ignores an equality delete that is later than the outputs, because that will apply
// to them just as it does to the inputs.
func (r *replacement) touched(ctx context.Context, g Group, index *Deletes, changed map[Identity]bool, format string) (string, error) {
	sequence := r.sequence(g)
	for _, input := range g.Inputs {
		if input.Content != manifest.Data {
			continue
		}
		deletes := slices.DeleteFunc(index.For(input), func(e *Entry) bool {
			return !changed[IdentityOf(e)] || e.Content == manifest.EqualityDeletes && e.Sequence > sequence
		})
		if err := r.reader.load(ctx, slices.DeleteFunc(slices.Clone(deletes), func(e *Entry) bool { return !index.shared(e) })); err != nil {
			return "", err
		}
		if slices.ContainsFunc(deletes, func(e *Entry) bool { return r.reader.mayName(e, input.Path) }) {
			return fmt.Sprintf(format, input.Path), nil
		}
	}
	return "", nil
}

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
	arrived := difference(index, &Deletes{})
	for i, g := range r.groups {
		if !r.open(i, s.conflicts) {
			continue
		}
		why, err := r.touched(ctx, g, index, arrived, "%s")
		if why != "" || err != nil || slices.ContainsFunc(g.Outputs, func(f manifest.File) bool { return f.IsVector() }) {
			return false, err
		}
	}
	return true, nil
}
