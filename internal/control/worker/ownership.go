package worker

import (
	"context"

	"icetender/internal/control/state"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// otherCatalogs returns the catalogs besides the run's own. A manual run carries them in its task. For any other run
// they come from the configuration in force.
func (j *journal) otherCatalogs(ctx context.Context) ([]policy.Access, error) {
	if t := j.run.Task; t.Trigger == run.Manual && !t.PassBegan.IsZero() {
		return t.Others, nil
	}
	cfg, err := j.configs.Config(ctx)
	if err != nil {
		return nil, err
	}
	return run.OtherCatalogs(cfg, j.run.Table.Catalog), nil
}

// turn implements maintenance.Pass's Turn. A turn is valid only while its run's lease is, so it needs no lease of its
// own.
func (j *journal) turn(ctx context.Context, work string) (release func(), err error) {
	ours, taken := state.Turn{Table: &j.run.Table, Run: j.run.ID, Attempt: j.run.Attempt}, false
	isOurs := func(t *state.Turn) bool { return t.Run == ours.Run && t.Attempt == ours.Attempt }
	err = j.state.Update(ctx, func(tx *state.Tx) error {
		t := tx.Turn(work)
		if taken = true; t.Table != nil && !isOurs(t) {
			o, stale := tx.Ledger(*t.Table).Fenced(t.Fence())
			taken = stale != nil || !o.Check.After(tx.Now())
		}
		if taken {
			*t = ours
		}
		return nil
	})
	if err != nil || !taken {
		return nil, err
	}
	return func() {
		// If this fails, the turn ends with the run.
		_ = j.state.Update(context.WithoutCancel(ctx), func(tx *state.Tx) error {
			if t := tx.Turn(work); isOurs(t) {
				*t = state.Turn{}
			}
			return nil
		})
	}, nil
}
