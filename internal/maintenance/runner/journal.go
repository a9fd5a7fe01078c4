package runner

import (
	"context"
	"time"

	"icetender/internal/model/run"
	"icetender/internal/model/sample"
)

// Journal is a run's durable record, as its job sees it. Every write is refused once the job's fence is stale.
type Journal interface {
	// Begin takes the step's mark. It fails as Fence does.
	Begin(ctx context.Context, step int) (StepStart, error)
	// Record stores a step that is about to work, and End one that has ended.
	Record(ctx context.Context, step int, entry Entry) error
	End(ctx context.Context, step int, entry Entry) error
	// Fence fails with run.ErrStale, with run.ErrCancelled or, under a pause, with a outcome.Ending.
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
	// Marked is set if a trigger has come since the job began, so that what it has read may be out of date.
	Marked bool
}

// Entry is what a step has to store.
type Entry struct {
	Step   run.Step
	Memory run.Memory
	// Sample is the step's latest. It is nil if the step read no table.
	Sample *sample.Sample
	// Revisit, if set, is when the step should have another turn.
	Revisit time.Time
}
