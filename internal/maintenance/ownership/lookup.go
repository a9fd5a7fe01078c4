package ownership

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"icetender/internal/model/name"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Problem is a table, a namespace or a catalog that could not be examined.
type Problem struct {
	// Name is whole, and can be listed under unrelated as it is.
	Name string
	Text string
	// Placed is set for a table whose folders are known, and whose files could not all be read. Any other problem stops all deleting.
	Placed bool

	parts   []string
	isTable bool
	passing bool
	checked time.Time
}

// lookup is an index arranged for questions, each of which then costs the same however many tables there are.
type lookup struct {
	// oldest and newest are the times at which its parts were checked. The table left out is not among them.
	oldest, newest time.Time
	leftOut        *entry
	problems       []Problem
	// hiding are the namespaces whose children are not known, and roots those that were listed all the same.
	hiding, roots map[string]bool

	// places are the folders of Iceberg tables, in order.
	places  []place
	byUUID  map[uuid.UUID][]*entry
	byStem  map[string][]*entry
	foreign map[string]*entry
}

type place struct {
	folder string
	*entry
}

func newLookup(s *stored, n need) *lookup {
	l := &lookup{
		oldest: n.now.Add(commitAge), hiding: map[string]bool{}, roots: map[string]bool{},
		byUUID: map[uuid.UUID][]*entry{}, byStem: map[string][]*entry{}, foreign: map[string]*entry{},
	}
	checked := func(parts []string, isTable bool, at time.Time, t *trouble) {
		if at.Before(l.oldest) {
			l.oldest = at
		}
		if l.newest = latest(l.newest, at); t != nil {
			parts = append([]string{n.access.Catalog.Name}, parts...)
			l.problems = append(l.problems, Problem{name.Join(parts), t.Text, t.Placed, parts, isTable, t.Passing, at})
		}
	}
	for _, root := range s.Roots {
		l.roots[name.Join(root)] = true
	}
	_ = s.walk(func(level []*namespace) error {
		for _, ns := range level {
			checked(ns.Path, false, ns.Checked, cmp.Or(ns.TablesTrouble, ns.ChildrenTrouble))
			if ns.ChildrenTrouble != nil {
				l.hiding[name.Join(ns.Path)] = true
			}
			for _, e := range ns.Tables {
				if ns.TablesTrouble != nil {
					break
				} else if n.isAsker(e) && n.stale(e.Checked, e.Trouble) {
					l.leftOut = e
					continue
				}
				if checked(e.Parts, true, e.Checked, e.Trouble); e.Trouble == nil || e.Trouble.Placed {
					l.add(e)
				}
			}
		}
		return nil
	})
	slices.SortStableFunc(l.places, func(a, b place) int { return strings.Compare(a.folder, b.folder) })
	return l
}

func (l *lookup) add(e *entry) {
	for _, folder := range e.Homes {
		if e.Foreign {
			l.foreign[folder] = e
		} else {
			l.places = append(l.places, place{folder, e})
		}
	}
	if e.MetadataHome != "" && !slices.Contains(e.Homes, e.MetadataHome) {
		l.places = append(l.places, place{e.MetadataHome, e})
	}
	if e.UUID != uuid.Nil {
		l.byUUID[e.UUID] = append(l.byUUID[e.UUID], e)
	}
	for _, stem := range e.Refers {
		l.byStem[stem] = append(l.byStem[stem], e)
	}
}

// from is the places whose folders begin with a prefix or, if exact, are it.
func (l *lookup) from(prefix string, exact bool) []place {
	start, _ := slices.BinarySearchFunc(l.places, prefix, func(p place, prefix string) int { return strings.Compare(p.folder, prefix) })
	end := start
	for end < len(l.places) && (l.places[end].folder == prefix || !exact && strings.HasPrefix(l.places[end].folder, prefix)) {
		end++
	}
	return l.places[start:end]
}

// sharing are the tables whose writers put files in the same place as those of a table at the folder.
func (l *lookup) sharing(folder string) (entries []*entry) {
	for _, p := range slices.Concat(l.from(folder, true), l.from(folder+"data/", true), l.from(folder+"metadata/", true)) {
		entries = append(entries, p.entry)
	}
	for parent := range parents(folder) {
		if rest := folder[len(parent):]; strings.HasPrefix(rest, "data/") || strings.HasPrefix(rest, "metadata/") {
			for _, p := range l.from(parent, true) {
				if p.Homes[0] == parent {
					entries = append(entries, p.entry)
				}
			}
		}
	}
	return entries
}

// view is a lookup as one step uses it.
type view struct {
	*lookup
	need
	waivers []name.Pattern
}

func newView(l *lookup, n need) *view {
	v := &view{lookup: l, need: n}
	for _, written := range n.access.Catalog.Unrelated {
		if pattern, err := name.ParseSubtree(written); err == nil {
			v.waivers = append(v.waivers, pattern)
		}
	}
	return v
}

// serves reports whether the lookup is recent and whole enough.
func (v *view) serves(n need) bool {
	if n.stale(v.oldest, nil) || n.stale(v.newest, nil) || v.leftOut != nil && !n.isAsker(v.leftOut) {
		return false
	}
	for i := range n.asker.Namespace {
		if v.hiding[name.Join(n.asker.Namespace[:i])] && !v.roots[name.Join(n.asker.Namespace)] {
			return false
		}
	}
	return !slices.ContainsFunc(v.problems, func(p Problem) bool { return p.passing && n.stale(p.checked, &trouble{Passing: true}) && v.blocks(p) })
}

func (v *view) unrelated(p Problem) bool {
	return slices.ContainsFunc(v.waivers, func(w name.Pattern) bool { return w.Covers(p.parts) })
}

func (v *view) blocks(p Problem) bool {
	return !p.Placed && !v.unrelated(p) && (!p.isTable || !v.isAsker(&entry{Parts: p.parts[1:]}))
}

// checkPlaced refuses while any table might live anywhere.
func (v *view) checkPlaced() error {
	var first Problem
	count := 0
	for _, p := range v.problems {
		if !v.blocks(p) {
			continue
		} else if count++; count == 1 {
			first = p
		}
	}
	if count == 0 {
		return nil
	}
	what, more := "the tables of "+first.Name+" keep their", ""
	if first.isTable {
		what = first.Name + " keeps its"
	}
	if count > 1 {
		more = "; `icetender doctor` names the " + units.Count(count-1, "other")
	}
	return outcome.Refuse(outcome.CodeUnplacedTable, "it is not known where %s files, so 0 files were deleted: %s. Let icetender read it or, if it shares no file with a maintained table, list %s under unrelated in catalog %s%s",
		what, first.Text, first.Name, first.parts[0], more)
}
