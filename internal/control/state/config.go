package state

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"icetender/internal/control/store"
	"icetender/internal/model/policy"
)

// ErrNoConfig means that nothing has been applied yet.
var ErrNoConfig = errors.New("no configuration has been applied; run `icetender apply`")

// maxPacked is the most bytes that fit in an item once they are encoded in base 64.
const maxPacked = store.MaxBody*3/4 - 100

// This does not compile if a configuration that passes validation could be too large to publish.
const _ uint = maxPacked - policy.MaxPublishedBytes

var configKey = store.Key{Partition: "config", Sort: "config"}

// Published is the configuration in force.
type Published struct {
	// Version counts the applies that changed something.
	Version   int            `json:"version"`
	AppliedAt time.Time      `json:"appliedAt"`
	Config    *policy.Config `json:"config"`
	// Scheduled is when each policy got its present timeTrigger. Its cron first fires after that time.
	Scheduled map[string]time.Time `json:"scheduled,omitempty"`
	// Changed is when each policy last changed, if it has.
	Changed map[string]time.Time `json:"changed,omitempty"`
}

// packed is a Published as stored: one item, so that it changes atomically, and compressed to fit one.
type packed struct {
	Version int    `json:"version"`
	Gzip    []byte `json:"gzip"`
}

// Config is the configuration in force, or ErrNoConfig.
func (s *State) Config(ctx context.Context) (Published, error) {
	var stored packed
	var p Published
	if _, err := get(ctx, s, configKey, &stored); err != nil {
		return p, err
	}
	if stored.Version == 0 {
		return p, ErrNoConfig
	}
	r, err := gzip.NewReader(bytes.NewReader(stored.Gzip))
	if err == nil {
		err = json.NewDecoder(r).Decode(&p)
	}
	if err != nil {
		return p, fmt.Errorf("reading configuration version %d: %w", stored.Version, err)
	}
	return p, nil
}

// Publish puts p in force. It fails unless the version in force is the one before p's.
func (s *State) Publish(ctx context.Context, p Published) error {
	var body bytes.Buffer
	w := gzip.NewWriter(&body)
	if err := errors.Join(json.NewEncoder(w).Encode(p), w.Close()); err != nil {
		return err
	}
	if body.Len() > maxPacked {
		return fmt.Errorf("the configuration is %d bytes compressed, past the limit of %d", body.Len(), maxPacked)
	}
	return s.Update(ctx, func(tx *Tx) error {
		stored := track(tx, configKey, packed{}, nil)
		if stored.Version != p.Version-1 && !bytes.Equal(stored.Gzip, body.Bytes()) {
			return fmt.Errorf("someone else applied version %d meanwhile; check the differences with `icetender apply --dry-run`, and apply again", stored.Version)
		}
		*stored = packed{Version: p.Version, Gzip: body.Bytes()}
		return nil
	})
}
