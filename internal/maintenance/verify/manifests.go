package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/model/units"
)

// manifestsInFlight is low because each manifest's entries are held until its files have been checked.
const manifestsInFlight = 8

// readManifests checks manifests and their files, and notes those with damage.
func (x *Examiner) readManifests(ctx context.Context, t *table.Table, manifests []*Manifest) error {
	c, err := x.newChecker(t)
	if err != nil {
		return err
	}
	for _, m := range manifests {
		c.files.Total += m.Row.LiveFiles()
	}
	checks, checking := errgroup.WithContext(ctx)
	checks.SetLimit(gc.InFlight)
	err = maintenance.Each(checking, manifests, manifestsInFlight, func(ctx context.Context, m **Manifest) error {
		return x.readManifest(ctx, t, *m, func(e *table.Entry) {
			if c.isNew(e) {
				checks.Go(func() error { return c.check(checking, e) })
			}
		})
	})
	if err := cmp.Or(checks.Wait(), err); err != nil {
		return err
	}
	// Only hashes of the files were kept, so the manifests are read again to see which ones list the damaged files.
	if x.anyFile {
		err = maintenance.Each(ctx, manifests, manifestsInFlight, func(ctx context.Context, at **Manifest) error {
			if m := *at; !m.Lost() {
				return t.Entries(ctx, &m.Row, func(e *table.Entry) {
					if f := x.File(e); f != nil && e.Status != manifest.Deleted {
						m.Files = append(m.Files, f)
					}
				})
			}
			return nil
		})
	}
	for _, m := range manifests {
		if len(m.Damage)+len(m.Files) > 0 {
			x.manifests[x.rowKey(&m.Row)], x.damagedPaths[m.Row.Path] = m, true
		}
	}
	return err
}

// readManifest yields a manifest's live entries, and compares all of them with its row in the list.
func (x *Examiner) readManifest(ctx context.Context, t *table.Table, m *Manifest, yield func(*table.Entry)) error {
	row := &m.Row
	note := func(kind Kind, format string, args ...any) {
		m.Damage = append(m.Damage, Damage{Kind: kind, File: gc.Manifest, Path: row.Path, Text: fmt.Sprintf(format, args...)})
	}
	size, err := x.sizes.Of(ctx, t, row.Path)
	if errors.Is(err, fs.ErrNotExist) {
		m.Damage = []Damage{missing(row.Path, gc.Manifest)}
		return nil
	} else if err != nil {
		return err
	}
	spec, err := t.Spec(row.SpecID)
	if err != nil {
		spec = &manifest.Spec{}
	}
	var files, rows [3]int64
	hidden, last := false, manifest.Partition("")
	err = t.Entries(ctx, row, func(e *table.Entry) {
		files[e.Status]++
		if rows[e.Status] += e.Records; e.Status != manifest.Deleted {
			hidden, last = hidden || e.Partition != last && !spec.Admits(row.Partitions, e.Partition), e.Partition
			yield(e)
		}
	})
	if damaged, is := errors.AsType[*table.Damaged](err); is && size < row.Length {
		note(CutShort, "it has %s of %s bytes", units.Number(size), units.Number(row.Length))
		return nil
	} else if is {
		m.Damage = []Damage{unreadable(damaged, gc.Manifest)}
		return nil
	} else if err != nil {
		return err
	}
	if size != row.Length {
		note(WrongSize, "it has %s, but its manifest list says %s", units.GroupedCount(size, "byte"), units.Number(row.Length))
	}
	// Writers differ on whether an entry that they merge counts as added, and readers go by the sum.
	live := func(counts [3]int64) int64 { return counts[manifest.Added] + counts[manifest.Existing] }
	if row.Counted() && (live(files) != live(row.Files) || live(rows) != live(row.Rows)) {
		note(WrongCounts, "it lists %s with %s, but its manifest list says %s with %s",
			units.Count(live(files), "file"), units.GroupedCount(live(rows), "row"), units.Number(live(row.Files)), units.Number(live(row.Rows)))
	}
	if hidden {
		note(WrongBounds, "it lists a file in a partition that is outside the bounds in its manifest list")
	}
	schema, err := t.HeaderSchema(ctx, row)
	if defaults := document.DefaultsIn(schema); slices.ContainsFunc(defaults, document.Default.LacksPoint) {
		note(BadDefault, "its header has a floating-point default without a decimal point, which Iceberg's Java library cannot parse")
	}
	return err
}
