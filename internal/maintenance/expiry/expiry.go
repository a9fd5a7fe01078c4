// Package expiry is the type snapshot-expiry. It removes old snapshots and refs by Iceberg's rules, and then
// deletes the files that only those snapshots reached.
package expiry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const (
	olderThan         = ownership.OlderThan
	retainLast        = "retain-last"
	pinSnapshots      = "pin-snapshots"
	removeOldMetadata = "remove-old-metadata"
	deleteOutside     = "unsafe-delete-outside"
)

type expiry struct{ owners *ownership.Index }

// New is the type.
func New(owners *ownership.Index) maintenance.Type[*table.Table] { return expiry{owners} }

func (expiry) Spec() policy.Spec {
	options := []policy.Option{
		{Key: olderThan, Kind: policy.Duration, Default: (5 * units.Day).String(), Property: maxAgeProperty,
			Doc: "A snapshot is kept for this long after it stopped being its branch's head. The table's own setting wins where it keeps more."},
		{Key: retainLast, Kind: policy.Count, Min: 1, Default: "1", Property: minKeepProperty,
			Doc: "Each branch keeps this many snapshots, however old. The table's own setting wins where it keeps more."},
		{Key: pinSnapshots, Kind: policy.List, Check: checkPins,
			Doc: "Snapshot ids, or names of tags with * as a wildcard. Every snapshot from each of them on is kept, for a slow reader."},
		{Key: removeOldMetadata, Kind: policy.Bool, Default: "false", Property: "write.metadata.delete-after-commit.enabled",
			Doc: "Also delete the metadata.json files that have dropped out of the table's metadata log."},
		{Key: deleteOutside, Kind: policy.Bool, Default: "false",
			Doc: "Also delete expired files outside the table's own folders, such as imported ones, which other tables may use."},
		ownership.IgnoreOption(),
	}
	return policy.Spec{
		Name: "snapshot-expiry", Doc: "Removes old snapshots, and deletes the files that only they reached.",
		Order: 30, CommitTrigger: true, Batches: true,
		Options:  append(options, gc.CheckpointOptions()...),
		Conflict: func(_, _ policy.Options) string { return "with two expiries, the one that keeps less would always win" },
	}
}

func (e expiry) Recommend(ctx context.Context, in maintenance.Input[*table.Table]) (rec maintenance.Recommendation[*table.Table], err error) {
	p := &plan{table: in.Table, options: in.Options, now: in.Now}
	if err := p.judge(ctx); err != nil {
		return rec, err
	}
	found, err := p.gather(ctx, in.Leftover)
	if err != nil {
		return rec, err
	}
	ours, err := e.owners.Ask(ctx, ownership.Question{Input: in, Files: p.Files})
	if err != nil {
		return rec, err
	}
	p.Files, p.Namesakes = ours.Files, ours.Namesakes
	v, files := p.verdict, len(p.Files)
	p.notes = slices.Concat(v.notes, found.notes(), ours.Notes)
	for _, other := range ours.Namesakes {
		p.notes = append(p.notes, fmt.Sprintf("%s has the same metadata file, and keeps its files if it is a copy and not this table", other.Name))
	}
	deleting := amount(int64(files), p.Bytes())
	switch {
	case len(v.snapshots) > 0 || len(v.refs) > 0:
		text := fmt.Sprintf("%d of %s past retention (%s), freeing %s", len(v.snapshots), units.Count(v.total, "snapshot"), v.rule, deleting)
		if len(v.refs) > 0 {
			text += fmt.Sprintf("; %s past max-ref-age: %s", units.Count(len(v.refs), "ref"), strings.Join(v.refs, ", "))
		}
		rec.Reason = outcome.Because(outcome.CodeOldSnapshots, "%s", p.noted(text))
	case found.resumed > 0 && files > 0:
		rec.Reason = outcome.Because(outcome.CodeUnfinishedDeletes, "%s", p.noted("an earlier run left "+deleting+" to delete"))
	case files > 0:
		rec.Reason = outcome.Because(outcome.CodeOldMetadata, "%s", p.noted("the metadata log no longer names "+deleting))
	default:
		rec.Reason = outcome.Because(outcome.CodeNothingExpired, "%s", p.noted(fmt.Sprintf("0 of %s past retention (%s)", units.Count(v.total, "snapshot"), v.rule)))
		if len(ours.Notes) == 0 {
			rec.ValidUntil = v.holds
		}
		return rec, nil
	}
	rec.Action, rec.Files, rec.Bytes = p, int64(files), p.Bytes()
	return rec, nil
}

// amount leaves out a size of 0, since no metadata records the size of a manifest list.
func amount(files, bytes int64) string {
	if bytes == 0 {
		return units.Count(files, "file")
	}
	return fmt.Sprintf("%s (%s)", units.Count(files, "file"), units.FormatSize(bytes))
}
