package maintenance

import (
	"context"
	"time"

	"icetender/internal/model/policy"
)

// Pass is what a step that deletes files needs in order to find out which files other tables use. A pass is all the
// steps of one `icetender run` command, or of one firing of a cron. They share one refresh of the ownership index.
type Pass struct {
	// Began is when the pass started, by the state store's clock. A commit-triggered step does not use it.
	Began time.Time
	// Access reaches the table's own catalog. Others returns the access to every other configured catalog.
	Access policy.Access
	Others func(ctx context.Context) ([]policy.Access, error)
	// Yield reports that the deadline is near.
	Yield func() bool
	// Turn takes a lease on some shared work, so that two runs do not both do it. The lease lasts until release is
	// called or the run ends, and release is nil while another run has it. It only saves effort: safety never depends
	// on it.
	Turn func(ctx context.Context, work string) (release func(), err error)
	// Advice is set when nothing will be deleted or stored, as in `icetender inspect`. Checks that take too long may
	// then be left out.
	Advice bool
}
