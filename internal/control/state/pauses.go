package state

import (
	"context"
	"time"

	"icetender/internal/control/store"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

var pausesKey = store.Key{Partition: "pauses", Sort: "pauses"}

// Target is what a pause stops: a table, a policy, a policy on a table or, when both are empty, everything.
type Target struct {
	Table  string `json:"table,omitempty"`
	Policy string `json:"policy,omitempty"`
}

func (t Target) String() string {
	switch {
	case t.Table != "" && t.Policy != "":
		return "policy " + t.Policy + " on " + t.Table
	case t.Table != "":
		return "table " + t.Table
	case t.Policy != "":
		return "policy " + t.Policy
	}
	return "everything"
}

// Pause stops work on its target until it is resumed.
type Pause struct {
	Target
	At   time.Time `json:"at"`
	Note string    `json:"note,omitempty"`
}

// Pauses are those in force.
type Pauses []Pause

// Stopping returns a pause that stops a policy on a table, or nil if there is none.
func (pauses Pauses) Stopping(table name.Table, policy string) *Pause {
	for _, p := range pauses {
		if (p.Table == "" || p.Table == table.String()) && (p.Policy == "" || p.Policy == policy) {
			return &p
		}
	}
	return nil
}

// Pauses are those in force.
func (s *State) Pauses(ctx context.Context) (pauses Pauses, err error) {
	_, err = get(ctx, s, pausesKey, &pauses)
	return pauses, err
}

// Pauses are those in force.
func (tx *Tx) Pauses() *Pauses { return track(tx, pausesKey, Pauses(nil), nil) }

// Reason says that the pause is why work did not go on.
func (p Pause) Reason() outcome.Reason {
	note := ""
	if p.Note != "" {
		note = " (" + p.Note + ")"
	}
	return outcome.Because(outcome.CodePaused, "%s has been paused since %s%s; `icetender resume` lifts it", p.Target, ledger.Stamp(p.At), note)
}
