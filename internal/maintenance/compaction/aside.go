package compaction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const (
	// maxRetries bounds how often one group is written again without a file. Screening finds all bad data files at once,
	// so only bad delete files use these up.
	maxRetries = 8
	// maxScreened is how many bad files a run finds before it stops looking for the good ones in a failed group. A table
	// of which no file can be rewritten is then not read in full on every run.
	maxScreened = 1000
)

// aside is the data files that a run leaves as they are, because they or their delete files cannot be rewritten.
// It is safe for concurrent use.
type aside struct {
	mu    sync.Mutex
	paths map[string]bool
	// example is the fault that the report names. Damage comes before a refusal, and otherwise the first path.
	example *engine.FileFault
}

func (a *aside) add(path string, fault *engine.FileFault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.paths == nil {
		a.paths = map[string]bool{}
	}
	a.paths[path] = true
	if e := a.example; e == nil || outcome.IsDamage(fault) && !outcome.IsDamage(e) || outcome.IsDamage(fault) == outcome.IsDamage(e) && fault.Path < e.Path {
		a.example = fault
	}
}

func (a *aside) has(path string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.paths[path]
}

func (a *aside) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.paths)
}

// reason names the culprit and the way out, for a run that has compacted the rest.
func (a *aside) reason(t *table.Table) outcome.Reason {
	text := fmt.Sprintf("%s could not be rewritten, and %s in the table: %v", units.Count(len(a.paths), "file"), units.Plural(len(a.paths), "stays", "stay"), a.example)
	if outcome.IsDamage(a.example) {
		text += "; run " + table.RepairCommand(t.Name)
	} else if outcome.IsUnsupported(a.example) {
		text += "; that needs Spark"
	}
	return outcome.Reason{Code: outcome.CodeBadFiles, Text: text}
}

// write rewrites a group or, if some of its files are at fault, the others. It returns nil if too few are left.
func (t *tally) write(ctx context.Context, p *plan, writer engine.Writer, rewrite engine.Plan, i int) (*finished, error) {
	g, inputs := p.groups[i], rewrite.Groups[i]
	for retry := 0; ; retry++ {
		var files, bytes int64
		var err error
		if inputs.Deleted, err = p.found.packed(g.files); err != nil {
			return nil, err
		}
		result, err := writer.Write(ctx, inputs, func(f, b int64) {
			files, bytes = files+f, bytes+b
			t.progress.add(f, b)
		})
		if inputs.Deleted = nil; result.Inflated > 0 {
			t.inflates(g, result.Inflated)
			return nil, nil
		} else if err == nil {
			return &finished{g, inputs, result}, nil
		}
		fault, is := errors.AsType[*engine.FileFault](err)
		if !is || !inputs.Has(fault.Path) && fault.Path != "" || outcome.IsUnsupported(err) && !p.settings.alone {
			return nil, err
		}
		t.progress.add(-files, -bytes)
		faults := []*engine.FileFault{fault}
		giveUp := retry == maxRetries || p.aside.count() >= maxScreened
		if retry == 0 && !giveUp {
			if faults, err = t.screen(ctx, p, rewrite, inputs, fault); err != nil {
				return nil, err
			}
		}
		before := len(g.files)
		g.files = slices.DeleteFunc(slices.Clone(g.files), func(f file) bool {
			at := slices.IndexFunc(faults, func(fault *engine.FileFault) bool {
				return fault.Path == f.Path || slices.ContainsFunc(p.deletes.For(f.Entry), func(d *table.Entry) bool { return d.Path == fault.Path })
			})
			if at >= 0 {
				p.aside.add(f.Path, faults[at])
			} else if giveUp {
				p.aside.add(f.Path, fault)
			}
			return at >= 0 || giveUp
		})
		if len(g.files) == before {
			return nil, fault
		}
		if len(g.files) == 0 || !p.settings.stillPays(g) {
			return nil, nil
		}
		inputs = p.inputs(g)
	}
}

// stillPays reports whether a group is worth rewriting after it has lost files.
func (s settings) stillPays(g group) bool {
	if !s.sorts() {
		return g.moves() || s.gain(g.files) > 0
	}
	return g.moves() || slices.ContainsFunc(g.files, func(f file) bool {
		return f.name.Run == "" || f.name.Run != g.files[0].name.Run || s.deleteHeavy(f)
	})
}

// screen finds all of a group's bad data files, once one fault has shown.
func (t *tally) screen(ctx context.Context, p *plan, rewrite engine.Plan, inputs engine.Group, first *engine.FileFault) ([]*engine.FileFault, error) {
	faults, err := t.searcher().Screen(ctx, p.table, rewrite, inputs, t.job.Access)
	if outcome.IsUnsupported(err) {
		// The native engine cannot judge this table, so Spark's checks have to find each file.
		err = nil
	}
	if !p.settings.alone {
		faults = slices.DeleteFunc(faults, func(fault *engine.FileFault) bool { return outcome.IsUnsupported(fault) })
	}
	return append(faults, first), err
}

// unreadable is the fault of a data file, or of one of its delete files, that only Spark could read.
func (v *survey) unreadable(e *table.Entry) *engine.FileFault {
	files := []*table.Entry{e}
	if v.foreignDeletes {
		files = append(files, v.deletes.For(e)...)
	}
	for _, f := range files {
		if fault, is := errors.AsType[*engine.FileFault](native.Readable(f)); is {
			return fault
		}
	}
	return nil
}
