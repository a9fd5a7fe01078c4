package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"icetender/internal/control"
	"icetender/internal/control/queue"
	"icetender/internal/control/state"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// expandPage is how many tables an expansion holds at once, and handles between two saves of its cursor.
const expandPage = 100

// errSuperseded means that another invocation has finished the expansion.
var errSuperseded = errors.New("the expansion is closed")

// expansion is one invocation's work on a state.Expansion.
type expansion struct {
	*Scheduler
	lister Lister
	cfg    *policy.Config
	timer  state.Timer
	// policy is the timer's. For a poll it is the zero policy.
	policy policy.Policy
}

// Expand lists a fired timer's tables and triggers each, from the stored cursor, until it is done or the deadline is
// near. If a catalog cannot be listed, the error is stored and the next tick tries again.
func (s *Scheduler) Expand(ctx context.Context, lister Lister, body string) error {
	id, err := queue.Decode(body, func(id state.TimerID) bool { return id.Kind != "" && id.Name != "" })
	if err != nil {
		return err
	}
	published, err := s.configs.Applied(ctx)
	if err != nil {
		return err
	}
	e := expansion{Scheduler: s, lister: lister, cfg: published.Config}
	err = s.state.Update(ctx, func(tx *state.Tx) error {
		e.timer = *tx.Timer(id)
		return nil
	})
	if err != nil || e.timer.Expansion == nil {
		return err
	}
	var scopes []policy.Scope
	if slices.Contains(timers(published), id) {
		scopes = e.scopes()
	}
	if err := e.walk(ctx, scopes); !errors.Is(err, errSuperseded) {
		return err
	}
	return nil
}

// scopes returns the places to look for the timer's tables. It also sets e.policy.
func (e *expansion) scopes() []policy.Scope {
	if e.timer.Kind != state.PollTimer {
		e.policy, _ = e.cfg.Policy(e.timer.Name)
		return e.cfg.Scopes(e.policy)
	}
	var patterns []string
	for _, p := range e.cfg.Policies {
		if p.Enabled && p.CommitTrigger {
			patterns = append(patterns, p.Attach...)
		}
	}
	return slices.DeleteFunc(e.cfg.ScopesOf(patterns...), func(scope policy.Scope) bool { return scope.Catalog != e.timer.Name })
}

func (e *expansion) walk(ctx context.Context, scopes []policy.Scope) error {
	at := *e.timer.Expansion
	if hash := run.Digest(10, fmt.Sprint(scopes)); at.Scopes != hash {
		at = state.Expansion{Scopes: hash}
	}
	at.Error = ""
	nearDeadline := control.NearDeadline(ctx, 30*time.Second)
	for ; at.Scope < len(scopes); at.Scope, at.Cursor = at.Scope+1, "" {
		scope := scopes[at.Scope]
		var page []name.Listed
		var unlisted error
		for listed, err := range List(ctx, e.lister, run.AccessFor(e.cfg, scope.Catalog, e.policy), scope, at.Cursor) {
			if unlisted = err; err != nil {
				break
			}
			if page = append(page, listed); len(page) < expandPage {
				continue
			}
			if err := e.handle(ctx, page); err != nil {
				return err
			}
			at.Cursor, page = listed.Cursor, page[:0]
			if err := e.save(ctx, &at); err != nil || nearDeadline() {
				return err
			}
		}
		if err := e.handle(ctx, page); err != nil {
			return err
		}
		if unlisted != nil {
			e.log.ErrorContext(ctx, "listing tables failed", "timer", e.timer.Name, "scope", scope.String(), "error", unlisted)
			if at.Scope == len(scopes)-1 || scopes[at.Scope+1].Catalog == scope.Catalog {
				at.Error = unlisted.Error()
				return e.save(ctx, &at)
			}
			// The remaining scopes are in other catalogs, which must not wait for this one. Its tables are triggered
			// when the timer next fires.
			continue
		}
		if nearDeadline() && at.Scope+1 < len(scopes) {
			at.Scope, at.Cursor = at.Scope+1, ""
			return e.save(ctx, &at)
		}
	}
	return e.save(ctx, nil)
}

// save stores how far the expansion has come. Nil closes it.
func (e *expansion) save(ctx context.Context, at *state.Expansion) error {
	return e.state.Update(ctx, func(tx *state.Tx) error {
		timer := tx.Timer(e.timer.TimerID)
		if timer.Expansion == nil || !timer.Fired.Equal(e.timer.Fired) {
			return errSuperseded
		}
		timer.Expansion = at
		return nil
	})
}
