// Package manifestrewrite merges a table's small manifests, splits its huge ones, and clusters their entries by
// partition, so that a query plans from few of them.
package manifestrewrite

import (
	"context"
	"errors"
	"fmt"

	"icetender/internal/chain"
	"icetender/internal/lake"
	"icetender/internal/policy"
	"icetender/internal/run"
)

const (
	keyMinManifests = "min-manifests"
	keyTarget       = "target-manifest-size-bytes"
	// maxPasses bounds the plans of one run, when other writers keep replacing the same manifests.
	maxPasses = 3
)

// Type is manifest-rewrite, as the chain registers it.
type Type struct{}

// New returns the type.
func New() chain.Type[*lake.Table] { return Type{} }

// Spec implements chain.Type.
func (Type) Spec() policy.Spec {
	return policy.Spec{
		Name: "manifest-rewrite", Order: 20, CommitTrigger: true,
		Doc: "Merges small manifests, and clusters their entries by partition.",
		Options: []policy.Option{
			{Key: keyMinManifests, Kind: policy.Count, Default: "5", Min: 1, Doc: "How many small or overlapping manifests make a rewrite worthwhile."},
			{Key: keyTarget, Kind: policy.Size, Default: fmt.Sprint(lake.DefaultManifestBytes), Min: 1, Property: "commit.manifest.target-size-bytes", Doc: "The size of a new manifest."},
		},
	}
}

// Recommend implements chain.Type. It reads only the manifest list.
func (Type) Recommend(ctx context.Context, in chain.Input[*lake.Table]) (r chain.Recommendation[*lake.Table], err error) {
	s := settings{minManifests: max(2, int(in.Options.Int(keyMinManifests))), target: in.Options.Int(keyTarget)}
	p, err := newPlan(ctx, in.Table, s)
	if err != nil {
		return r, err
	}
	if r.Reason = p.reason; len(p.picked) == 0 {
		r.Holds = chain.Forever
		return r, nil
	}
	if why, until := in.Table.Unpublished(in.Now); !until.IsZero() {
		return chain.Postpone[*lake.Table](why, until), nil
	}
	r.Plan, r.Files, r.SparkCan = p, int64(len(p.picked)), p.sparkCan()
	for _, m := range p.picked {
		r.Bytes += m.Length
	}
	return r, nil
}

// plan is the manifests to rewrite in one version of a table.
type plan struct {
	table    *lake.Table
	settings settings
	choice
}

func newPlan(ctx context.Context, t *lake.Table, s settings) (*plan, error) {
	list, err := t.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	c, err := s.choose(list, t.Spec)
	return &plan{t, s, c}, err
}

// Work implements chain.Plan.
func (p *plan) Work(ctx context.Context, job chain.Job) (chain.Result, error) {
	for pass, n := p, 1; ; n++ {
		fresh, err := pass.writeOn(ctx, job)
		if err != nil {
			return chain.Result{}, err
		}
		latest, id, err := pass.table.ReplaceManifests(ctx, job, pass.picked, fresh)
		if id != 0 {
			return pass.result(id, fresh), err
		}
		if run.CodeOf(err) != lake.CodeConflict {
			return chain.Result{}, err
		}
		lost := chain.Result{Summary: "rewrote 0 manifests", Left: new(run.Because(lake.CodeConflict, "%v, so %d manifests were left as they are", err, len(pass.picked)))}
		if n == maxPasses || job.Yield() {
			return lost, nil
		}
		if pass, err = newPlan(ctx, latest, p.settings); err != nil {
			return chain.Result{}, err
		}
		if len(pass.picked) == 0 {
			return chain.Result{Summary: "rewrote 0 manifests, as another writer merged them first"}, nil
		}
	}
}

func (p *plan) result(snapshotID int64, fresh []lake.Manifest) chain.Result {
	figures := map[string]int64{"manifestsRewritten": int64(len(p.picked)), "manifestsWritten": int64(len(fresh))}
	for _, m := range p.picked {
		figures["bytesRewritten"] += m.Length
	}
	for _, m := range fresh {
		figures["bytesWritten"] += m.Length
	}
	return chain.Result{
		Summary: fmt.Sprintf("rewrote %d manifests (%s) into %d (%s)",
			len(p.picked), policy.FormatSize(figures["bytesRewritten"]), len(fresh), policy.FormatSize(figures["bytesWritten"])),
		Snapshots: []int64{snapshotID}, Figures: figures,
	}
}

// Validate implements chain.Plan: each of our snapshots lists exactly its parent's files.
func (p *plan) Validate(ctx context.Context, after *lake.Table, result chain.Result) error {
	for _, id := range result.Snapshots {
		was, is, err := after.Compare(ctx, id)
		switch {
		case errors.Is(err, lake.ErrExpired):
		case err != nil:
			return err
		case was != is:
			return run.Fail(run.CodeRecordsMissing, "snapshot %d lists %d records in %d rewritten entries where its parent lists %d in %d, or not the same files: roll the table back to its parent",
				id, is.Records, is.DataFiles+is.DeleteFiles, was.Records, was.DataFiles+was.DeleteFiles)
		}
	}
	return nil
}
