package undo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/trash"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// readTrash finds the run's bins. It reads the covers of all bins of expiry, because a later run may have expired the
// snapshots that this one's compaction made.
func (p *plan) readTrash(ctx context.Context) (err error) {
	if p.trash, err = trash.Of(ctx, p.table.Loaded); err != nil {
		return err
	}
	p.covers = map[*trash.Bin]trash.Cover{}
	var mu sync.Mutex
	err = maintenance.Each(ctx, p.trash.Bins, gc.InFlight, func(ctx context.Context, at **trash.Bin) error {
		bin := *at
		if bin.Run != p.run && bin.Type != expiry.Name {
			return nil
		}
		cover, err := bin.Cover(ctx)
		if errors.Is(err, fs.ErrNotExist) || bin.Run != p.run && errors.Is(err, trash.ErrBadReceipt) {
			return nil
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if cover.UUID == p.table.Version().UUID {
			p.covers[bin] = cover
		} else if bin.Run == p.run && len(cover.Removed.Snapshots) > 0 {
			p.obstacle("the run expired snapshots of an earlier table in this folder, %s, so only its files can come back; %s was that table's metadata", cover.UUID, cover.MetadataLocation)
		}
		return nil
	})
	for _, bin := range p.trash.Bins {
		if bin.Run == p.run {
			p.bins = append(p.bins, bin)
		}
	}
	return err
}

// planFiles sorts the run's files into those whose paths are free, and the rest.
func (p *plan) planFiles(ctx context.Context) error {
	var copies []trash.Copy
	seen := map[string]bool{}
	for _, bin := range slices.Backward(p.bins) {
		items, err := bin.Items(ctx)
		if err != nil {
			return err
		}
		for _, item := range items {
			if !seen[item.Path] {
				seen[item.Path], copies = true, append(copies, item.Copy())
			}
		}
	}
	var mu sync.Mutex
	var bytes int64
	sizes := verify.NewSizes()
	err := maintenance.Each(ctx, copies, gc.InFlight, func(ctx context.Context, c *trash.Copy) error {
		size, err := sizes.Of(ctx, p.table, c.Path)
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			p.present, p.replaced[c.Path] = append(p.present, *c), size != c.Size
		} else if errors.Is(err, fs.ErrNotExist) {
			p.copies, bytes, err = append(p.copies, *c), bytes+c.Size, nil
		}
		return err
	})
	if len(p.copies) > 0 {
		p.step("put back %s (%s) from the trash", units.Count(len(p.copies), "file"), units.FormatSize(bytes))
	}
	return err
}

// need adds the copies that a finder has had to use, other than the run's own.
func (p *plan) need(finder *trash.Finder, why string) {
	planned := map[string]bool{}
	for _, c := range p.copies {
		planned[c.Path] = true
	}
	more := slices.DeleteFunc(finder.Found(), func(c trash.Copy) bool { return planned[c.Path] })
	if p.copies = append(p.copies, more...); len(more) > 0 {
		p.step("put back %s that %s, such as %s from %s", units.Count(len(more), "other file"), why, more[0].Path, more[0].Source)
	}
}

// finder looks in the run's own bins first, since another run may have deleted other contents from the same path.
func (p *plan) finder() *trash.Finder {
	return trash.NewFinder(p.table.Files, (&trash.Trash{Bins: p.bins}).Source, p.trash.Source)
}

func (p *plan) restoreFiles(ctx context.Context, job maintenance.Job, result *maintenance.Result) (string, error) {
	if len(p.copies) == 0 {
		return "", nil
	}
	r, err := trash.Restore(ctx, p.copies, job)
	if err == nil && len(r.Lost) > 0 {
		err = p.restoreElsewhere(ctx, job, &r)
	}
	result.Figures["filesRestored"], result.Figures["bytesRestored"] = r.Files, r.Bytes
	taken := map[string]bool{}
	for _, path := range r.Taken {
		taken[path] = true
	}
	for _, c := range p.copies {
		if taken[c.Path] {
			p.present = append(p.present, c)
		}
	}
	if len(r.Lost) > 0 {
		p.obstacle("%s no longer in the trash or among the bucket's old versions, such as %s", units.Count(len(r.Lost), "file")+units.Plural(len(r.Lost), " is", " are"), r.Lost[0])
	}
	if r.Unfinished > 0 {
		result.Left = new(outcome.Because(outcome.CodeDeadline, "the run reached its time limit with %s still to put back; run `icetender undo %s` again", units.Count(r.Unfinished, "file"), p.run))
	}
	return fmt.Sprintf("put back %s (%s)", units.Count(r.Files, "file"), units.FormatSize(r.Bytes)), err
}

// restoreElsewhere looks for other copies of the lost files. A run that crashed has a receipt for files that it never
// moved, and a later run then took those.
func (p *plan) restoreElsewhere(ctx context.Context, job maintenance.Job, r *trash.Restored) error {
	finder := p.finder()
	var lost []string
	for _, path := range r.Lost {
		if _, err := finder.Stat(ctx, path); errors.Is(err, fs.ErrNotExist) {
			lost = append(lost, path)
		} else if err != nil {
			return err
		}
	}
	more, err := trash.Restore(ctx, finder.Found(), job)
	r.Files, r.Bytes, r.Unfinished, r.Lost = r.Files+more.Files, r.Bytes+more.Bytes, r.Unfinished+more.Unfinished, append(lost, more.Lost...)
	return err
}

// compare finds the paths that now have another file than the one that was deleted. It comes last, because on a repeat
// it has all the files to read.
func (p *plan) compare(ctx context.Context, yield func() bool) error {
	var mu sync.Mutex
	var others []string
	err := maintenance.Each(ctx, p.present, gc.InFlight, func(ctx context.Context, c *trash.Copy) error {
		if yield() {
			return nil
		}
		differs, err := c.Differs(ctx)
		if mu.Lock(); differs {
			others = append(others, c.Path)
		}
		mu.Unlock()
		return err
	})
	if len(others) > 0 {
		p.obstacle("%s not put back because another file now has the same path, such as %s; move that away and run `icetender undo %s` again",
			units.Count(len(others), "file")+units.Plural(len(others), " was", " were"), slices.Min(others), p.run)
	}
	return err
}
