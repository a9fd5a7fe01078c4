package ops

import (
	"context"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/model/policy"
)

// Apply publishes cfg as the version after base. Base is the version that the caller compared cfg with, or the zero
// value if there is none. Tasks that are already queued keep the policies that they were built with.
func (op *Operator) Apply(ctx context.Context, cfg *policy.Config, base state.Published) (state.Published, error) {
	now, err := op.state.Now(ctx)
	if err != nil {
		return base, err
	}
	next := state.Published{Version: base.Version + 1, AppliedAt: now, Config: cfg, Scheduled: map[string]time.Time{}, Changed: map[string]time.Time{}}
	for _, p := range cfg.Policies {
		var old policy.Policy
		if base.Config != nil {
			old, _ = base.Config.Policy(p.Name)
		}
		if p.TimeTrigger != "" {
			next.Scheduled[p.Name] = now
			if old.Enabled && old.TimeTrigger == p.TimeTrigger && old.TimeZone == p.TimeZone {
				next.Scheduled[p.Name] = base.Scheduled[p.Name]
			}
		}
		if old.Name != "" && old.Fingerprint() != p.Fingerprint() {
			next.Changed[p.Name] = now
		} else if at, ok := base.Changed[p.Name]; ok {
			next.Changed[p.Name] = at
		}
	}
	if err := op.configs.Publish(ctx, next); err != nil {
		return base, err
	}
	return next, nil
}
