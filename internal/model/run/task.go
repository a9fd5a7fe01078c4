package run

import (
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"
	"time"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// Trigger is how work was triggered.
type Trigger string

// The paths.
const (
	OnCron   Trigger = "cron"
	OnCommit Trigger = "commit"
	Manual   Trigger = "manual"
)

// Task is all that a job needs. Nothing after enqueue reads a policy again.
type Task struct {
	ID          string        `json:"id"`
	Trigger     Trigger       `json:"path"`
	TriggeredAt time.Time     `json:"triggeredAt"`
	Tables      []name.Table  `json:"tables"`
	Steps       []TaskStep    `json:"steps"`
	Access      policy.Access `json:"access"`
	// PassBegan is when the `icetender run` or the firing of a cron began that the task is part of.
	PassBegan time.Time `json:"passBegan,omitzero"`
	// Others are a manual task's other catalogs, since its configuration need not be the one in force.
	Others []policy.Access `json:"others,omitempty"`
	// JobOptions are the steps' jobOptions, merged.
	JobOptions map[string]string `json:"jobOptions,omitempty"`
	Priority   int               `json:"priority,omitempty"`
}

// TaskStep is one policy as it stood at enqueue.
type TaskStep struct {
	Policy  string         `json:"policy"`
	Type    string         `json:"type"`
	Options policy.Options `json:"options,omitempty"`
	Engine  policy.Engine  `json:"engine"`
	DryRun  bool           `json:"dryRun,omitempty"`
	Group   policy.Group   `json:"group,omitzero"`
	// Fingerprint changes whenever the policy would do something else.
	Fingerprint string `json:"fingerprint"`
}

// Groups are the resource groups of the task's steps, each once.
func (t Task) Groups() []policy.Group {
	var groups []policy.Group
	for _, step := range t.Steps {
		if step.Group.Name != "" && !slices.Contains(groups, step.Group) {
			groups = append(groups, step.Group)
		}
	}
	return groups
}

// PendingKey is what a ledger's pending task is filed under: one for commits, and one for each cron policy.
func PendingKey(trigger Trigger, policyName string) string {
	if trigger == OnCron {
		return string(trigger) + ":" + policyName
	}
	return string(trigger)
}

// Key is the task's own Key.
func (t Task) Key() string { return PendingKey(t.Trigger, t.Steps[0].Policy) }

// MessageGroup orders the task behind others on the same table, or batch, and no others.
func (t Task) MessageGroup() string {
	switch {
	case len(t.Tables) > 1:
		return "batch:" + t.ID + ":" + Digest(8, t.Steps[0].Policy)
	case t.Trigger == OnCron:
		return "table:" + Digest(26, t.Tables[0].String()) + ":" + Digest(8, t.Steps[0].Policy)
	}
	return "table:" + Digest(26, t.Tables[0].String())
}

// Digest is n characters, at most 52, of a hash of parts. They are safe in any id.
func Digest(n int, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return strings.ToLower(base32.HexEncoding.EncodeToString(sum[:])[:n])
}
