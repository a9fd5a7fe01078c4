package runner

import (
	"context"
	"time"

	"icetender/internal/model/run"
	"icetender/internal/model/sample"
)

// Journal is a run's durable record, as its job sees it. Every write is refused once the job has lost the run's lock.
// To save writes, a journal may keep a Small entry, and the end of a step that did not fail, for its next one.
type Journal interface {
	// Begin clears the pending trigger that the step acts on. It fails in the same cases as Fence.
	Begin(ctx context.Context, step int) (StepStart, error)
	// Record stores a step that is about to work, and End one that has ended.
	Record(ctx context.Context, step int, entry Entry) error
	End(ctx context.Context, step int, entry Entry) error
	// Fence checks that the job may still change the table. It fails with run.ErrStale if the lock is lost, with
	// run.ErrCancelled after a cancel, and with an *outcome.Ending under a pause.
	Fence(ctx context.Context, step int) error
	// Report cannot fail.
	Report(progress run.Progress)
}

// StepStart is what a step starts from.
type StepStart struct {
	Memory run.Memory
	// FileSizes are those that an earlier run measured the table against.
	FileSizes sample.FileSizes
	// Now is the store's time.
	Now time.Time
	// Resumed is when a person last resumed the table.
	Resumed time.Time
	// Marked is set if a trigger has arrived since the job began, in which case the loaded table may be out of date.
	Marked bool
}

// Entry is what a step has to store.
type Entry struct {
	Step   run.Step
	Memory run.Memory
	// Sample is the latest measurement of the table. It is nil if the step read no table.
	Sample *sample.Sample
	// Revisit, if set, is when the step should run again.
	Revisit time.Time
	// Small is set for work that deletes nothing, and is too small to be split if its worker dies.
	Small bool
}
