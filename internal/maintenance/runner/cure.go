package runner

import (
	"context"
	"fmt"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// A step keeps this much of a cure's plan, so that the run fits in one item of the state store.
const (
	maxPlanLines = 50
	maxPlanLine  = 1000
)

// cure carries out an undo, a rollback or a repair. Unlike a policy's step, it must work on a table that cannot be
// measured, and it goes ahead however often the table changes.
func (s *step[T]) cure(ctx context.Context, kind maintenance.Type[T]) error {
	if err := s.current(ctx); err != nil {
		return err
	}
	s.Step.Engine, s.Step.BeforeSnapshotID = policy.Native, s.table.Version().SnapshotID
	s.measure(ctx)
	s.Step.Before = s.Step.After
	in, err := s.input(kind)
	if err != nil {
		return err
	}
	s.report("planning", run.Figure{}, run.Figure{})
	rec, err := kind.Recommend(ctx, in)
	s.Step.Plan, s.Step.Reason = shortened(rec.Plan), rec.Reason
	switch {
	case err != nil:
		return err
	case rec.Action == nil:
		s.end(outcome.NotNeeded, rec.Reason)
		return nil
	case s.planned.DryRun:
		s.end(outcome.Planned, rec.Reason)
		return nil
	}
	if err := s.Journal.Record(ctx, s.index, s.Entry); err != nil {
		return err
	}
	job := s.job(policy.Native)
	job.Summary[table.SummaryCure] = s.planned.Type
	result, err := rec.Action.Work(ctx, job)
	if s.Step.Result, s.Step.Figures = result.Summary, result.Figures; result.Plan != nil {
		s.Step.Plan = shortened(result.Plan)
	}
	if err != nil {
		return err
	}
	s.report("validating", run.Figure{}, run.Figure{})
	if err := s.load(ctx); err != nil {
		return fmt.Errorf("reloading the table to check the result: %w", err)
	}
	s.measure(ctx)
	switch err := rec.Action.Validate(ctx, s.table, result); {
	case err != nil:
		return err
	case result.Left != nil:
		s.end(outcome.Partial, *result.Left)
	default:
		s.end(outcome.Done, rec.Reason)
	}
	return nil
}

// measure records the table's state as that after the step, as far as it can be read.
func (s *step[T]) measure(ctx context.Context) {
	s.Step.AfterSnapshotID, s.Step.After = s.table.Version().SnapshotID, nil
	if health, err := s.table.Sample(ctx, s.sizes); err == nil {
		s.Sample, s.Step.After = &health, &health.Counts
	}
}

func shortened(plan []string) (lines []string) {
	for _, line := range plan[:min(len(plan), maxPlanLines)] {
		lines = append(lines, cutOff(line, maxPlanLine))
	}
	if len(plan) > maxPlanLines {
		lines = append(lines, "and "+units.Number(len(plan)-maxPlanLines)+" more")
	}
	return lines
}
