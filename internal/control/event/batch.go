package event

import (
	"context"
	"errors"
	"fmt"

	"icetender/internal/control"
	"icetender/internal/model/name"
)

// ErrUnreadable marks an event that no retry would record.
var ErrUnreadable = errors.New("the event cannot be read")

// ReceiveBatch records a batch of EventBridge's events, and returns an error or nil for each. A table is recorded once
// however many of them name it, which is enough because they have all happened by then.
func (r *Receiver) ReceiveBatch(ctx context.Context, parallel int, bodies []string) ([]error, error) {
	config, err := r.Config(ctx)
	if err != nil {
		return nil, err
	}
	errs := make([]error, len(bodies))
	var tables []name.Table
	eventsOf := map[string][]int{}
	for i, body := range bodies {
		named, err := FromEventBridge([]byte(body), config, r.Home)
		if err != nil {
			errs[i] = fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		for _, table := range named {
			if eventsOf[table.String()] == nil {
				tables = append(tables, table)
			}
			eventsOf[table.String()] = append(eventsOf[table.String()], i)
		}
	}
	failures := make([]error, len(tables))
	_ = control.Each(parallel, tables, func(n int, table name.Table) error {
		failures[n] = r.Commit(ctx, table)
		return nil
	})
	for n, table := range tables {
		for _, i := range eventsOf[table.String()] {
			errs[i] = errors.Join(errs[i], failures[n])
		}
	}
	return errs, nil
}
