package maintenance

import (
	"context"
	"time"

	"icetender/internal/model/policy"
)

// Pass is what a step that deletes needs in order to learn of other tables. The steps of one `icetender run`, or of
// one firing of a cron, belong to one pass, and share what is learned in it.
type Pass struct {
	// Began is by the store's clock. A step that a commit triggered has no use for it.
	Began time.Time
	// Access is to the table's own catalog, and Others gives those to the rest of the configuration's.
	Access policy.Access
	Others func(ctx context.Context) ([]policy.Access, error)
	// Yield reports that the deadline is near.
	Yield func() bool
	// Turn gives this run alone the right to do some shared work, until it calls release or ends. Release is nil
	// while another run has it. Only effort depends on it, and never safety.
	Turn func(ctx context.Context, work string) (release func(), err error)
	// Advice is set where nothing will be deleted or stored, so that an answer may leave out what takes too long.
	Advice bool
}
