// Package task is the native engine's work as a Spark task: what the runner sends, what comes back, and the process that
// does the work on an executor.
//
// Spark may run a task several times, even at once. Every attempt writes under names of its own, Spark returns the report
// of exactly one, and the runner commits only the files in that report. A task never commits.
package task

import (
	"errors"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/outcome"
)

// Kind is what a task does.
type Kind string

// The kinds. Rewrite and Search take any number of groups, and the others one. The last three are the stages of a sort
// that is divided by key range, which native.Division describes.
const (
	Rewrite Kind = "rewrite"
	Search  Kind = "search"
	Screen  Kind = "screen"
	Sample  Kind = "sample"
	Scatter Kind = "scatter"
	Collect Kind = "collect"
)

// Task is one task's work. It holds no secret, because Spark keeps it on disks.
type Task struct {
	// Build is the runner's version. No other build may do the work, so nothing here needs a version of its own.
	Build string
	Kind  Kind
	// Table is the base table's metadata, without its history.
	Table []byte
	// Plan has only this task's groups.
	Plan engine.Plan
	// FirstRow is as in native.Share, and Points is for Sample.
	FirstRow, Points int64
	Division         native.Division
}

// Report is what came of one group of a task, or of all the groups of a search.
type Report struct {
	// Failure is nil after a success. Otherwise the group's files have been removed, and nothing else is set.
	Failure *Failure
	Result  engine.Result
	Sample  []native.SampledRow
	Account native.Account
	// Found has the deleted rows of each input of a search. Faults are those that a search or a screening met.
	Found  []engine.DeletedRows
	Faults []*Failure
}

// Failure is an error as plain data, with all that the runner asks of one.
type Failure struct {
	Text   string
	Ending *outcome.Ending
	Damage bool
	// Fault is set for an engine.FileFault, and Path is then its file.
	Fault bool
	Path  string
}

func failureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Text: err.Error(), Damage: outcome.IsDamage(err)}
	f.Ending, _ = errors.AsType[*outcome.Ending](err)
	if fault, is := errors.AsType[*engine.FileFault](err); is {
		f.Fault, f.Path = true, fault.Path
	}
	return f
}

func failuresOf(faults []*engine.FileFault) (all []*Failure) {
	for _, fault := range faults {
		all = append(all, failureOf(fault))
	}
	return all
}

// Err makes an error of the failure again, and passes its text through redact. It is nil for a nil Failure.
func (f *Failure) Err(redact func(string) string) error {
	if f == nil {
		return nil
	}
	err := errors.New(redact(f.Text))
	if f.Ending != nil {
		ending := *f.Ending
		ending.Text, err = err.Error(), &ending
	}
	if f.Damage {
		err = outcome.Damage{Err: err}
	}
	if f.Fault {
		err = &engine.FileFault{Path: f.Path, Err: err}
	}
	return err
}
