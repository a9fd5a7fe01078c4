package run

import (
	"time"

	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// Memory is what a policy's last step on a table tells its next one.
type Memory struct {
	UUID        string `json:"uuid,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Drifts counts the samples in a row that did not hold still.
	Drifts int `json:"drifts,omitempty"`
	// Settled is the snapshot at which the policy last had nothing left to do.
	Settled int64 `json:"settled,string,omitempty"`
	Idle    *Idle `json:"idle,omitempty"`
	// MaxBytes is set before native work and lifted after it, so only a silent death leaves it in force.
	MaxBytes int64 `json:"maxBytes,omitempty"`
	// Leftover is the key of a deletion plan that has not been carried out to its end.
	Leftover string `json:"leftover,omitempty"`
	// FileSizes are those that the policy aims for, so that the runs of other policies measure the table alike.
	FileSizes sample.FileSizes `json:"fileSizes,omitzero"`
}

// Idle is a not-needed answer that stands while the table's metadata location does.
type Idle struct {
	sample.Version
	Counts sample.Counts `json:"counts"`
	outcome.Reason
	Trigger Trigger   `json:"path"`
	Until   time.Time `json:"until"`
}

// Under is what still holds of m for a policy as it is now: a changed policy starts afresh.
func (m Memory) Under(fingerprint string) Memory {
	if m.Fingerprint == fingerprint {
		return m
	}
	return Memory{UUID: m.UUID, Fingerprint: fingerprint, Leftover: m.Leftover}
}

// On is what still holds of m for the table that now has the name.
func (m Memory) On(uuid string) Memory {
	if m.UUID == uuid {
		return m
	}
	return Memory{UUID: uuid, Fingerprint: m.Fingerprint}
}

// Answers reports whether i can stand in for a step on path. A commit asks less of a table than a cron does.
func (i *Idle) Answers(trigger Trigger, now time.Time) bool {
	return i != nil && now.Before(i.Until) && (i.Trigger != OnCommit || trigger == OnCommit)
}
