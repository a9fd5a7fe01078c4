// Package manifests implements manifest-rewrite. It merges a table's small manifests, splits its huge ones, and
// clusters their entries by partition, so that a filtered query opens few of them.
package manifests

import (
	"context"
	"errors"
	"fmt"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

const (
	keyMinManifests = "min-manifests"
	keyTarget       = "target-manifest-size-bytes"
	keyForget       = "forget-removed-files"
	// maxRounds bounds the plans of one run, when other writers keep replacing the same manifests.
	maxRounds = 3
)

// Type implements maintenance.Type for manifest rewrite.
type Type struct{}

// New returns the type.
func New() maintenance.Type[*table.Table] { return Type{} }

// Spec implements maintenance.Type.
func (Type) Spec() policy.Spec {
	return policy.Spec{
		Name: "manifest-rewrite", Order: 20, CommitTrigger: true,
		Doc: "Merges small manifests, and clusters their entries by partition.",
		Options: []policy.Option{
			{Key: keyMinManifests, Kind: policy.Count, Default: "5", Min: 1, Doc: "The number of small or overlapping manifests at which a rewrite starts."},
			{Key: keyTarget, Kind: policy.Size, Default: fmt.Sprint(table.DefaultManifestBytes), Min: 1, Property: "commit.manifest.target-size-bytes", Doc: "The target size of new manifests."},
			{Key: keyForget, Kind: policy.Bool, Default: "false", Doc: "Also rewrite each manifest that still describes a removed file, with its bounds and its partition. This is for erasing data."},
		},
	}
}

// Recommend implements maintenance.Type. It reads only the manifest list.
func (Type) Recommend(ctx context.Context, in maintenance.Input[*table.Table]) (r maintenance.Recommendation[*table.Table], err error) {
	s := settings{minManifests: max(2, int(in.Options.Int(keyMinManifests))), target: in.Options.Int(keyTarget), forget: in.Options.Bool(keyForget)}
	p, err := newPlan(ctx, in.Table, s)
	if err != nil {
		return r, err
	}
	if r.Reason = p.reason; len(p.picked) == 0 {
		r.ValidUntil = maintenance.Forever
		return r, nil
	}
	if why, until := in.Table.Unpublished(in.Now); !until.IsZero() {
		return maintenance.Postpone[*table.Table](why, until), nil
	}
	r.Action, r.Files, r.Check = p, int64(len(p.picked)), p.check
	for _, m := range p.picked {
		r.Bytes += m.Length
	}
	return r, nil
}

// plan is the manifests to rewrite in one version of a table.
type plan struct {
	table    *table.Table
	settings settings
	choice
}

func newPlan(ctx context.Context, t *table.Table, s settings) (*plan, error) {
	list, err := t.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	c, err := s.choose(list, t.Spec)
	return &plan{t, s, c}, err
}

// Work implements maintenance.Action.
func (p *plan) Work(ctx context.Context, job maintenance.Job) (maintenance.Result, error) {
	for round, n := p, 1; ; n++ {
		fresh, err := round.write(ctx, job)
		if err != nil {
			return maintenance.Result{}, err
		}
		latest, id, err := round.table.ReplaceManifests(ctx, job.CommitOptions(), round.picked, fresh)
		if id != 0 {
			return round.result(latest, id, fresh), err
		}
		if outcome.CodeOf(err) != outcome.CodeConflict {
			return maintenance.Result{}, err
		}
		lost := maintenance.Result{Summary: "rewrote 0 manifests", Left: new(outcome.Because(outcome.CodeConflict, "%v, so the rewrite of %s was not committed", err, units.Count(len(round.picked), "manifest")))}
		if n == maxRounds || job.Yield() {
			return lost, nil
		}
		if round, err = newPlan(ctx, latest, p.settings); err != nil {
			return maintenance.Result{}, err
		}
		if len(round.picked) == 0 {
			return maintenance.Result{Summary: "rewrote 0 manifests, because another writer changed them first and left nothing to merge"}, nil
		}
	}
}

func (p *plan) result(latest *table.Table, snapshotID int64, fresh []table.Manifest) maintenance.Result {
	figures := map[string]int64{"manifestsRewritten": int64(len(p.picked)), "manifestsWritten": int64(len(fresh))}
	for _, m := range p.picked {
		figures["bytesRewritten"] += m.Length
	}
	for _, m := range fresh {
		figures["bytesWritten"] += m.Length
	}
	return maintenance.Result{
		Summary: fmt.Sprintf("rewrote %s (%s) into %d (%s)",
			units.Count(len(p.picked), "manifest"), units.FormatSize(figures["bytesRewritten"]), len(fresh), units.FormatSize(figures["bytesWritten"])),
		Snapshots: []int64{snapshotID}, Latest: latest, Figures: figures,
	}
}

// Validate implements maintenance.Action: each of our snapshots lists exactly its parent's files.
func (p *plan) Validate(ctx context.Context, after *table.Table, result maintenance.Result) error {
	for _, id := range result.Snapshots {
		was, is, err := after.Compare(ctx, id)
		switch {
		case errors.Is(err, table.ErrExpired):
		case err != nil:
			return err
		case was != is:
			return outcome.Fail(outcome.CodeRecordsMissing, "snapshot %d does not list the same files as its parent: its new manifests have %s in %s, and the old ones have %s in %s; %s",
				id, units.Count(is.Records, "record"), units.Count(is.DataFiles+is.DeleteFiles, "file"),
				units.Count(was.Records, "record"), units.Count(was.DataFiles+was.DeleteFiles, "file"), maintenance.RollBackAdvice(after, id))
		}
	}
	return nil
}
