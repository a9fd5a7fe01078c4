package compaction

import (
	"context"
	"errors"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Validate implements maintenance.Action. It reads our snapshots back, and counts them against their parents.
func (p *plan) Validate(ctx context.Context, after *table.Table, result maintenance.Result) error {
	var odd error
	for _, id := range result.Snapshots {
		parent, ours, err := after.Compare(ctx, id)
		if errors.Is(err, table.ErrExpired) {
			continue
		} else if err != nil {
			return err
		}
		if lost := parent.Records - ours.Records; lost != p.removed[id] {
			return outcome.Fail(outcome.CodeRecordsMissing, "snapshot %d has %s than its parent, but the rewrite left out %s; %s",
				id, fewerOrMore(lost, "record"), units.Count(p.removed[id], "deleted row"), maintenance.RollBackAdvice(after, id))
		}
		if fewer := parent.DataFiles - ours.DataFiles; fewer != p.fewer[id] {
			odd = outcome.Fail(outcome.CodeRewriteCheckFailed, "snapshot %d has %s than its parent, but should have %s; its record count is right",
				id, fewerOrMore(fewer, "data file"), fewerOrMore(p.fewer[id], "data file"))
		}
	}
	return odd
}

// fewerOrMore words a decrease, as in "3 fewer records". A negative one reads "3 more records".
func fewerOrMore(decrease int64, noun string) string {
	if decrease < 0 {
		return units.Count(-decrease, "more "+noun)
	}
	return units.Count(decrease, "fewer "+noun)
}
