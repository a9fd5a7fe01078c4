package compaction

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"icetender/internal/engine"
	"icetender/internal/iceberg/keyrange"
)

// sorts reports whether the policy orders rows. Bin-packing only keeps the order that a table has.
func (s settings) sorts() bool { return s.strategy != strategyBinpack }

// budget is the most bytes for one group that is sorted. A run that has little room left leaves the work to the next,
// which can do it with fewer rewrites.
func (s settings) budget(room, limit int64) int64 {
	if limit == 0 {
		return s.sortBytes
	}
	return min(s.sortBytes, max(room, limit/2))
}

// chooseSorts plans sorting, as a pure function of its arguments. The partitions with the largest share of new data go first.
func (c *choice) chooseSorts(partitions []*partition, s settings, now time.Time) {
	share := map[*partition]float64{}
	for _, p := range partitions {
		fresh := slices.DeleteFunc(slices.Clone(p.files), func(f file) bool { return f.name.Run != "" })
		share[p] = float64(sizeOf(fresh)) / float64(max(1, sizeOf(p.files)))
	}
	for _, p := range slices.SortedStableFunc(slices.Values(partitions), func(a, b *partition) int { return cmp.Compare(share[b], share[a]) }) {
		m := s.planSort(p, now, s.budget(c.room, c.limit))
		if !m.wake.IsZero() && (c.wake.IsZero() || m.wake.Before(c.wake)) {
			c.wake = m.wake
		}
		if c.isReady(p, len(m.groups) > 0 || m.later > 0, s, now) {
			c.admit(m.groups)
			c.postpone(p, m.later)
		}
	}
}

// chooseMoves plans to rewrite the files of old partition specs into the current one, and returns the other partitions.
func (c *choice) chooseMoves(partitions []*partition, s settings, now time.Time) (others []*partition) {
	for _, p := range partitions {
		if !s.moves(p) {
			others = append(others, p)
		} else if c.isReady(p, len(p.files) > 0, s, now) {
			for _, files := range chunks(p.files, s.order.leadIn(p), s.budget(c.room, c.limit)) {
				c.admit([]group{{p, files, &engine.Sorting{Run: uuid.NewString(), Written: newestIn(files), IntoSpec: s.intoSpec}}})
			}
		}
	}
	return others
}

func (s settings) moves(p *partition) bool { return s.intoSpec != nil && p.spec.ID != *s.intoSpec }

// admit takes those of the groups that fit in the run's limit.
func (c *choice) admit(groups []group) {
	for _, g := range groups {
		if size := sizeOf(g.files); c.limit > 0 && size > c.room {
			c.postpone(g.partition, size)
		} else {
			c.groups, c.room = append(c.groups, g), c.room-size
		}
	}
}

func (c *choice) postpone(p *partition, bytes int64) {
	if c.deferred += bytes; bytes > 0 {
		c.waiting = append(c.waiting, p)
	}
}

// chunks divides files into groups of at most some bytes, or of one file. Each has neighbours in the order's leading field.
func chunks(files []file, lead int, most int64) (all [][]file) {
	for files = arranged(files, lead); len(files) > 0; {
		n, size := 1, files[0].Size
		for n < min(len(files), mostPlanned) && size+files[n].Size <= most {
			n, size = n+1, size+files[n].Size
		}
		all, files = append(all, files[:n:n]), files[n:]
	}
	return all
}

// describe gives a file its ranges and, in a sort, what is known of its run.
func (v *survey) describe(f *file, s settings) {
	o := s.order
	if len(o.keys) > 0 && !o.curved() {
		f.ranges = keyrange.In(&f.File, o.keys[:min(len(o.keys), mostLeads)])
	}
	if !s.sorts() {
		return
	}
	var own bool
	inFolder := strings.Contains(f.Path, v.folder)
	if inFolder {
		f.name, own = engine.ParseSortedFile(f.Path)
	}
	// Another writer's sorted file is a run of its own, unless its size is a reason to rewrite it.
	claims := o.claimedBy(*f) && f.Size >= s.sizes.Min && !s.oversized(*f)
	if f.name.Run == "" && (inFolder || claims) {
		f.name.Run = uuid.NewSHA1(uuid.NameSpaceURL, []byte(f.Path)).String()
	}
	if !own {
		f.name.Written = v.committed[f.SnapshotID]
	}
}

// written is when the file's newest rows were committed, as far as that is known.
func (f file) written() time.Time { return time.Unix(f.name.Written, 0) }
