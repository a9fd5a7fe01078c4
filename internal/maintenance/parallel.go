package maintenance

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls do with every item, some at a time, and stops at the first error.
func Each[T any](ctx context.Context, items []T, limit int, do func(context.Context, *T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := 0; i < len(items) && running.Err() == nil; i++ {
		group.Go(func() error { return do(running, &items[i]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
